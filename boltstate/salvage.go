package boltstate

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
)

// A trust ranks the places where a lost record can turn up.
type trust int

const (
	// trustFreed is a page that is or may be free: a copy of any age.
	trustFreed trust = iota
	// trustOlder is the tree of the transaction before the newest.
	trustOlder
	// trustOrphan is a page that is not free, so the newest transaction had it.
	trustOrphan
)

// A find is a copy of a lost record. Its bytes stay in the file.
type find struct {
	path   Path
	offset int64
	size   int
	trust  trust
	// stamp is the latest time in the records found with this one.
	stamp int64
}

func (f find) compare(g find) int {
	// Among copies of one age, the longer has had more added to it.
	return cmp.Or(cmp.Compare(f.trust, g.trust), cmp.Compare(f.stamp, g.stamp), cmp.Compare(f.size, g.size))
}

func (f find) read(p *pager) ([]byte, error) {
	value := make([]byte, f.size)
	return value, p.readAt(value, f.offset)
}

// An entryName is a top-level bucket and a key in it.
type entryName [2]string

// salvage has the best copy of each lost record, by the entry that held it.
type salvage map[entryName][]find

func (s salvage) names() []entryName {
	return slices.SortedFunc(maps.Keys(s), func(a, b entryName) int { return slices.Compare(a[:], b[:]) })
}

// A salvager searches a damaged file for the records in its lost ranges.
type salvager struct {
	damaged *tree
	// lost has the losses by the entry they are in, to keep offer quick. Those
	// of whole entries are under the zero name.
	lost  map[entryName][]Loss
	found salvage
}

func findSalvage(damaged *tree) (salvage, error) {
	s := &salvager{damaged: damaged, lost: map[entryName][]Loss{}, found: salvage{}}
	for _, loss := range damaged.lost {
		var name entryName
		if len(loss.Bucket) >= len(name) {
			name = entryName(loss.Bucket)
		}
		s.lost[name] = append(s.lost[name], loss)
	}
	if err := s.searchOlderTree(); err != nil {
		return nil, err
	}
	if err := s.searchLoosePages(); err != nil {
		return nil, err
	}
	for _, finds := range s.found {
		slices.SortFunc(finds, func(a, b find) int { return slices.Compare(a.path, b.path) })
	}
	return s.found, nil
}

// offer keeps a copy if its record is lost and no better one is known.
func (s *salvager) offer(f find) {
	name := entryName(f.path)
	if !covered(s.lost[name], f.path) && !covered(s.lost[entryName{}], f.path) {
		return
	}
	// Nothing can confirm an old copy of the node's own records, and a deleted
	// host volume would be created again. The version only ever goes up.
	if f.trust == trustFreed && name[0] != bucketAllocs && name != (entryName{bucketMeta, keyVersion}) {
		return
	}
	finds := s.found[name]
	switch i := slices.IndexFunc(finds, func(g find) bool { return slices.Equal(g.path, f.path) }); {
	case i < 0:
		s.found[name] = append(finds, f)
	case f.compare(finds[i]) > 0:
		finds[i] = f
	}
}

// searchOlderTree reads the previous transaction. It shares with the newest
// every page that the last commit did not touch.
func (s *salvager) searchOlderTree() error {
	older := *s.damaged.snapshot
	if older.older == nil || older.older.txID()+1 != older.txID() {
		return nil
	}
	older.newest = older.older
	err := newTree(&older).scan(position{}, func(top, entry *item) error {
		if entry == nil {
			return nil
		}
		s.offerEntry(Path{string(top.key), string(entry.key)}, entry, trustOlder)
		return nil
	})
	return ignoreLimits(err)
}

// ignoreLimits lets a search go on past leftovers that exceed a limit.
func ignoreLimits(err error) error {
	if errors.Is(err, errTooLarge) || errors.Is(err, errTooDeep) {
		return nil
	}
	return err
}

// tally reads the file with the salvage in place.
func (s salvage) tally(t *tree) (*tally, error) {
	total := &tally{}
	merged := map[entryName]bool{}
	add := func(top, entry *item, reachable bool) error {
		if entry == nil {
			return total.add(top, nil)
		}
		name := entryName{string(top.key), string(entry.key)}
		merged[name] = true
		var paths []Path
		origin := OriginOlder
		for _, f := range s[name] {
			value, err := f.read(&t.snapshot.pager)
			if err != nil {
				return err
			}
			entry.graft(f.path[len(name):], value)
			paths = append(paths, f.path)
			if f.trust != trustOlder {
				origin = OriginUnreferenced
			}
		}
		err := total.add(top, entry)
		if name[0] != bucketAllocs {
			total.state.Salvaged = append(total.state.Salvaged, paths...)
		} else if len(paths) > 0 {
			a := total.state.Allocs[len(total.state.Allocs)-1]
			a.Origin, a.Reachable, a.Salvaged = origin, reachable, paths
		}
		return err
	}
	if err := t.scan(position{}, func(top, entry *item) error { return add(top, entry, true) }); err != nil {
		return nil, err
	}
	for _, name := range s.names() {
		if merged[name] {
			continue
		}
		if !slices.Contains(total.buckets, name[0]) {
			total.buckets = append(total.buckets, name[0])
		}
		if err := add(&item{key: []byte(name[0])}, &item{key: []byte(name[1])}, false); err != nil {
			return nil, err
		}
	}
	slices.SortFunc(total.state.CheckResults, func(a, b CheckResult) int {
		return strings.Compare(a.Path()[1], b.Path()[1])
	})
	return total, nil
}

// graft puts a record at the path below the item, adding buckets on the way.
func (it *item) graft(below Path, value []byte) {
	if it.isBucket = len(below) > 0; !it.isBucket {
		it.value = value
		return
	}
	key := []byte(below[0])
	i, found := slices.BinarySearchFunc(it.children, key, func(c item, key []byte) int {
		return bytes.Compare(c.key, key)
	})
	if !found {
		it.children = slices.Insert(it.children, i, item{key: key})
	}
	it.children[i].graft(below[1:], value)
}
