package damage

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// A Site is one key or value of a record: a scalar, or the header of a list or a map.
type Site struct {
	// Path is the keys that lead to it, each after a slash. The elements of a list have none.
	Path  string
	IsKey bool
	// Empty says that the value, or the key's value, is nil, zero, false or empty.
	Empty bool

	start, end int
}

func (s Site) String() string {
	if s.IsKey {
		return "key " + s.Path
	}
	return "value " + s.Path
}

// Flip returns a copy of the record with one of the site's bits flipped.
func (s Site) Flip(record []byte, random *rand.Rand) []byte {
	flipped := slices.Clone(record)
	flipped[s.start+random.IntN(s.end-s.start)] ^= 1 << random.IntN(8)
	return flipped
}

// Sites lists every key and value of a record that Nomad wrote, those inside a driver's state included.
func Sites(record []byte) []Site {
	w := walk{record: record}
	w.value("")
	return w.sites
}

// FlipAt commits a record with the lowest bit flipped in the last byte of one site, which
// leaves it well formed. site is as Site.String gives it.
func (db *DB) FlipAt(site string, path ...string) {
	db.t.Helper()
	record, s := db.siteOf(site, path)
	record[s.end-1] ^= 1
	db.Put(record, path...)
}

// RaiseIndex commits an allocation with one of its Raft indexes far beyond any cluster's.
func (db *DB) RaiseIndex(allocID, index string) {
	db.t.Helper()
	path := []string{allocations, allocID, "alloc"}
	record, s := db.siteOf("value /Alloc/"+index, path)
	db.Put(slices.Replace(record, s.start, s.end, 0xce, 0x40, 0, 0, 0), path...)
}

func (db *DB) siteOf(site string, path []string) ([]byte, Site) {
	db.t.Helper()
	record := []byte(db.Records()[strings.Join(path, "/")])
	sites := Sites(record)
	i := slices.IndexFunc(sites, func(s Site) bool { return s.String() == site })
	if i < 0 {
		db.t.Fatalf("damage %s: %q has no %s", db.path, path, site)
	}
	return record, sites[i]
}

type walk struct {
	record []byte
	at     int
	sites  []Site
}

func (w *walk) number(size int) (n int) {
	for _, b := range w.record[w.at : w.at+size] {
		n = n<<8 | int(b)
	}
	w.at += size
	return n
}

// header reads as much of a value as tells what follows it: bytes of text, elements or members.
func (w *walk) header() (text, elements, members int) {
	switch b := w.number(1); {
	case b < 0x80, b >= 0xe0, b == 0xc0, b == 0xc2, b == 0xc3:
	case b < 0x90:
		members = b & 0x0f
	case b < 0xa0:
		elements = b & 0x0f
	case b < 0xc0:
		text = b & 0x1f
	case b >= 0xca && b <= 0xd3:
		w.at += []int{4, 8, 1, 2, 4, 8, 1, 2, 4, 8}[b-0xca]
	case b == 0xda, b == 0xdb:
		text = w.number(2 << (b - 0xda))
	case b == 0xdc, b == 0xdd:
		elements = w.number(2 << (b - 0xdc))
	case b == 0xde, b == 0xdf:
		members = w.number(2 << (b - 0xde))
	default:
		panic(fmt.Sprintf("Nomad writes no value that starts with %#x", b))
	}
	return text, elements, members
}

func (w *walk) atEmpty() bool {
	return slices.Contains([]byte{0, 0x80, 0x90, 0xa0, 0xc0, 0xc2}, w.record[w.at])
}

func (w *walk) value(path string) {
	site := Site{Path: path, Empty: w.atEmpty(), start: w.at}
	text, elements, members := w.header()
	nested := text > 0 && strings.HasSuffix(path, "/DriverState")
	if !nested {
		w.at += text
	}
	site.end = w.at
	w.sites = append(w.sites, site)
	if nested {
		w.value(path)
	}
	for range elements {
		w.value(path)
	}
	for range members {
		start := w.at
		size, _, _ := w.header()
		below := path + "/" + string(w.record[w.at:w.at+size])
		w.at += size
		w.sites = append(w.sites, Site{Path: below, IsKey: true, Empty: w.atEmpty(), start: start, end: w.at})
		w.value(below)
	}
}

// WildTime sets one bit of the first time that has this name in a record, which moves it on by some 35,000 years.
func (db *DB) WildTime(field string, path ...string) {
	db.t.Helper()
	record := []byte(db.Records()[strings.Join(path, "/")])
	// Go's binary form of a time has 15 bytes: a version, and then the seconds with their high byte first.
	before := field + "\xaf\x01"
	at := bytes.Index(record, []byte(before))
	if at < 0 {
		db.t.Fatalf("%s has no time named %s", path, field)
	}
	record[at+len(before)+2] |= 1
	db.Put(record, path...)
}
