package pages

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"sync/atomic"
)

// bbolt's layout. Its files are in the byte order of the machine that wrote
// them, which is little-endian wherever Nomad is released.
const (
	pageHeaderSize   = 16 // id u64, flags u16, count u16, overflow u32
	elementSize      = 16
	bucketHeaderSize = 16 // root u64, sequence u64

	flagBranch   = 0x01
	flagLeaf     = 0x02
	flagMeta     = 0x04
	flagFreelist = 0x10

	firstDataPage = 2
	maxKeySize    = 32768
)

var le = binary.LittleEndian

// The limits that keep memory and time bounded whatever a file claims.
const (
	// MaxEntryBytes is the most that one entry of a top-level bucket, such as
	// an allocation with all its tasks, may take in the file.
	MaxEntryBytes = 64 << 20
	// maxTreeDepth counts the pages and inline buckets on the way to a record.
	maxTreeDepth = 64
)

// The errors for a file that exceeds those limits.
var (
	ErrTooLarge = fmt.Errorf("an entry is larger than the limit of %d MiB", MaxEntryBytes>>20)
	ErrTooDeep  = fmt.Errorf("buckets and pages nest deeper than the limit of %d", maxTreeDepth)
)

// A fault is damage found in one page. Any other error ends the read.
type fault struct {
	kind DamageKind
	text string
}

func (f *fault) Error() string { return f.text }

var (
	faultWild    = &fault{DamagePointer, "is pointed to but is not a data page of this file"}
	faultCycle   = &fault{DamagePointer, "is pointed to from below itself"}
	faultShared  = &fault{DamagePointer, "is pointed to from two places"}
	faultCut     = &fault{DamageTruncated, "is cut off by the end of the file"}
	faultZeroed  = &fault{DamagePage, "is zeroed"}
	faultHeader  = &fault{DamagePage, "does not have the header of a tree page"}
	faultLayout  = &fault{DamagePage, "has entries that do not fit it"}
	faultOrder   = &fault{DamagePage, "has keys out of order"}
	faultInline  = &fault{DamagePage, "holds a bucket that is scrambled"}
	faultStale   = &fault{DamagePage, "should be the top of the tree, but holds what an older page held"}
	faultTopKeys = &fault{DamagePage, "has a record where only buckets can be"}
)

// A node is a branch or leaf whose element table has been checked, so that
// its accessors stay in bounds.
type node struct {
	data  []byte
	count int
	leaf  bool
	// page is where the node is, or where the leaf that holds it inline is.
	page, pages uint64
	// offset is the position of data in the file.
	offset int64
}

// element returns where the i'th key starts and how long it and its value are.
func (n *node) element(i int) (start, keySize, valueSize int64) {
	at := pageHeaderSize + i*elementSize
	e := n.data[at : at+elementSize]
	if n.leaf {
		return int64(at) + int64(le.Uint32(e[4:])), int64(le.Uint32(e[8:])), int64(le.Uint32(e[12:]))
	}
	return int64(at) + int64(le.Uint32(e)), int64(le.Uint32(e[4:])), 0
}

func (n *node) key(i int) []byte {
	start, size, _ := n.element(i)
	return n.data[start : start+size]
}

func (n *node) child(i int) uint64 { return le.Uint64(n.data[pageHeaderSize+i*elementSize+8:]) }

func (n *node) leafFlags(i int) uint32 { return le.Uint32(n.data[pageHeaderSize+i*elementSize:]) }

// item returns a leaf's i'th entry, without what is inside it.
func (n *node) item(i int) Item {
	start, keySize, valueSize := n.element(i)
	start += keySize
	it := Item{
		Key: n.data[start-keySize : start], Value: n.data[start : start+valueSize],
		IsBucket: n.leafFlags(i) == 1, page: n.page, Offset: n.offset + start,
	}
	if it.IsBucket {
		it.Sequence = le.Uint64(it.Value[8:])
	}
	return it
}

// parseHeader sets the node's kind and count from the start of data.
func (n *node) parseHeader() bool {
	if len(n.data) < pageHeaderSize {
		return false
	}
	flags := le.Uint16(n.data[8:])
	n.leaf, n.count = flags == flagLeaf, int(le.Uint16(n.data[10:]))
	return n.leaf || flags == flagBranch && n.count > 0
}

func (n *node) tableEnd() int64 { return pageHeaderSize + int64(n.count)*elementSize }

// measure checks the element table and returns the size of the node. bbolt
// packs keys and values back to back, so a change to almost any field shows.
func (n *node) measure() (size int64, ok bool) {
	size = n.tableEnd()
	if size > int64(len(n.data)) {
		return 0, false
	}
	for i := range n.count {
		start, keySize, valueSize := n.element(i)
		if start != size || keySize == 0 || keySize > maxKeySize {
			return 0, false
		}
		if n.leaf && (n.leafFlags(i) > 1 || n.leafFlags(i) == 1 && valueSize < bucketHeaderSize) {
			return 0, false
		}
		size += keySize + valueSize
	}
	return size, true
}

// ordered reports whether the keys ascend within [from, to); a nil end is open.
func (n *node) ordered(from, to []byte) bool {
	if n.count == 0 {
		return true
	}
	last := n.key(0)
	if bytes.Compare(last, from) < 0 {
		return false
	}
	for i := 1; i < n.count; i++ {
		key := n.key(i)
		if bytes.Compare(last, key) >= 0 {
			return false
		}
		last = key
	}
	return to == nil || bytes.Compare(last, to) < 0
}

// inlineNode parses the leaf that a small bucket keeps in its own value.
func inlineNode(bucket *Item) (node, bool) {
	n := node{data: bucket.Value[bucketHeaderSize:], page: bucket.page, offset: bucket.Offset + bucketHeaderSize}
	if !n.parseHeader() || !n.leaf {
		return n, false
	}
	size, ok := n.measure()
	return n, ok && size == int64(len(n.data)) && n.ordered(nil, nil)
}

// A pager reads pages with plain reads, so no pointer can make it fault.
type pager struct {
	r        io.ReaderAt
	Size     int64
	pageSize int64
	// highWater is the number of pages that the file should have.
	highWater uint64
}

// pages returns the number of pages below the high-water mark that the file
// has at least part of.
func (p *pager) pages() uint64 {
	return min(p.highWater, uint64((p.Size+p.pageSize-1)/p.pageSize))
}

func (p *pager) readAt(buf []byte, offset int64) error {
	_, err := p.r.ReadAt(buf, offset)
	if errors.Is(err, io.EOF) {
		return faultCut
	}
	return err
}

// node reads the tree page id into mem. With faultCut it may return a node
// whose table is sound and whose missing bytes are zero.
func (p *pager) node(id uint64, mem *arena) (node, error) {
	switch {
	case id < firstDataPage || id >= p.highWater:
		return node{}, faultWild
	case id >= p.pages():
		return node{}, faultCut
	}
	n := node{page: id, offset: int64(id) * p.pageSize}
	if err := p.extend(&n, min(p.pageSize, max(p.Size-n.offset, pageHeaderSize)), mem); err != nil {
		return node{}, err
	}
	if le.Uint64(n.data) == 0 && le.Uint64(n.data[8:]) == 0 {
		return node{}, faultZeroed
	}
	n.pages = uint64(le.Uint32(n.data[12:])) + 1
	if le.Uint64(n.data) != id || !n.parseHeader() || n.pages > p.highWater-id {
		return node{}, faultHeader
	}
	if err := p.extend(&n, n.tableEnd(), mem); err != nil {
		return node{}, err
	}
	// Older releases of bbolt add a page to a node that fills its last exactly.
	size, ok := n.measure()
	if room := int64(n.pages) * p.pageSize; !ok || size > room || size < room-p.pageSize {
		return node{}, faultLayout
	}
	if size > MaxEntryBytes && n.offset+size > p.Size {
		return node{}, faultCut
	}
	err := p.extend(&n, size, mem)
	return n, err
}

// extend reads on until the node has size bytes.
func (p *pager) extend(n *node, size int64, mem *arena) error {
	have := int64(len(n.data))
	if size <= have {
		return nil
	}
	if mem.held+size-have > MaxEntryBytes {
		return ErrTooLarge
	}
	n.data = mem.grow(n.data, int(size))
	if n.offset+size > p.Size {
		clear(n.data[have:])
	}
	return p.readAt(n.data[have:], n.offset+have)
}

// An arena lends out buffers in the manner of a stack, so that reading a page
// allocates nothing. To release what was lent since some point, assign back a
// copy of the arena made then.
type arena struct {
	free []byte
	held int64
}

func newArena() arena { return arena{free: make([]byte, 256<<10)} }

// grow extends the last buffer lent, or lends a new one if buf is nil.
func (a *arena) grow(buf []byte, size int) []byte {
	more := size - len(buf)
	a.held += int64(more)
	switch {
	case more > len(a.free), buf != nil && size > cap(buf):
		a.free = nil
		return append(make([]byte, 0, size), buf...)[:size]
	case buf == nil:
		buf = a.free
	}
	a.free = a.free[more:]
	return buf[:size]
}

// A pageSet is a set of page numbers that several goroutines may add to.
type pageSet []atomic.Uint64

func newPageSet(pages uint64) pageSet { return make(pageSet, (pages+63)/64) }

func (s pageSet) has(id uint64) bool {
	return id/64 < uint64(len(s)) && s[id/64].Load()&(1<<(id%64)) != 0
}

// add reports whether the page is new to the set. Pages out of range are.
func (s pageSet) add(id uint64) bool {
	return id/64 >= uint64(len(s)) || s[id/64].Or(1<<(id%64))&(1<<(id%64)) == 0
}

func (s pageSet) count() (n int64) {
	for i := range s {
		n += int64(bits.OnesCount64(s[i].Load()))
	}
	return n
}
