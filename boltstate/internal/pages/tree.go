package pages

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// A Visitor is called once for each top-level bucket with a nil entry, then
// for each of its entries, loaded with all that is in them. It must copy what
// it keeps.
type Visitor func(top, entry *Item) error

// A Tree is one pass over the pages of a snapshot. No page is entered twice,
// so a pass takes time in proportion to the file whatever its pointers say.
type Tree struct {
	Snapshot *Snapshot
	used     pageSet
	// free is nil unless the freelist was checked and can be believed.
	free pageSet
	// refuse, if set, tells which pages not to enter.
	refuse func(page uint64) bool

	mu sync.Mutex
	// Damage and Lost are what the pass has found so far, in no order.
	Damage []Damage
	Lost   []Loss
	// shared has the pages found to have two parents.
	shared map[uint64]bool
}

// NewTree starts a pass over the snapshot.
func NewTree(s *Snapshot) *Tree {
	return &Tree{Snapshot: s, used: newPageSet(s.pages()), shared: map[uint64]bool{}}
}

// HasShared reports whether the pass met a page that has two parents.
func (t *Tree) HasShared() bool { return len(t.shared) > 0 }

// UsedBytes is the size of the pages that the pass has reached.
func (t *Tree) UsedBytes() int64 {
	return min(t.Snapshot.Size, (t.used.count()+firstDataPage)*t.Snapshot.pageSize)
}

// Again returns a new pass that enters no page which this one found to have
// two parents: either may be the wrong one, and the first to arrive is chance.
func (t *Tree) Again() *Tree {
	next := NewTree(t.Snapshot)
	next.refuse = func(page uint64) bool { return t.shared[page] }
	return next
}

// A Walker is one goroutine's place in a tree.
type Walker struct {
	*Tree
	mem arena
	// trail has the pages above the current one, and path the buckets.
	trail []uint64
	path  [][]byte
	// spare has the lists of children of entries that have been visited, to fill again.
	spare [][]Item
}

// NewWalker returns a walker at the top of the tree.
func (t *Tree) NewWalker() *Walker { return &Walker{Tree: t, mem: newArena()} }

// Scan visits the whole tree, from the given top-level bucket and entry on.
func (t *Tree) Scan(from Position, visit Visitor) error {
	w := t.NewWalker()
	return w.eachTop(from.Top, func(top *Item) error {
		start := from.Entry
		if !bytes.Equal(top.Key, from.Top) || start == nil {
			start = nil
			if err := visit(top, nil); err != nil {
				return err
			}
		}
		return w.each(top, start, func(entry *Item) error { return w.visit(top, entry, visit) })
	})
}

// A Bookmark is a bucket that ScanAround has left for a walker to read.
type Bookmark struct {
	top    *Item
	bucket Item
	trail  []uint64
}

// ScanAround is a scan of the whole tree that leaves out the buckets inside one
// top-level bucket. It returns them, so that several walkers can share them.
func (t *Tree) ScanAround(name string, visit Visitor) (left []*Bookmark, err error) {
	w, parent := t.NewWalker(), &Item{Key: []byte(name), IsBucket: true}
	err = w.eachTop(nil, func(top *Item) error {
		if err := visit(top, nil); err != nil {
			return err
		}
		return w.each(top, nil, func(entry *Item) error {
			if string(top.Key) != name || !entry.IsBucket {
				return w.visit(top, entry, visit)
			}
			mark := &Bookmark{parent, *entry, slices.Clone(w.trail)}
			mark.bucket.Key, mark.bucket.Value = slices.Clone(entry.Key), slices.Clone(entry.Value)
			left = append(left, mark)
			return nil
		})
	})
	return left, err
}

// Resume visits a bucket that ScanAround left out.
func (w *Walker) Resume(mark *Bookmark, visit Visitor) error {
	w.path, w.trail = append(w.path[:0], mark.top.Key), append(w.trail[:0], mark.trail...)
	return w.visit(mark.top, &mark.bucket, visit)
}

// A Position is where a scan starts. A nil entry means at the bucket itself.
type Position struct{ Top, Entry []byte }

func (w *Walker) eachTop(from []byte, fn func(top *Item) error) error {
	if w.Snapshot.newest == nil {
		w.Lost = append(w.Lost, Loss{})
		return nil
	}
	root := w.Snapshot.newest.root()
	if w.Snapshot.staleRoot {
		// Left unused, it would pass for an orphan, whose records are the newest.
		w.used.add(root)
		w.lose(root, faultStale, keyRange{})
		return nil
	}
	return w.descend(root, keyRange{skipTo: from}, func(top *Item) error {
		if !top.IsBucket {
			w.lose(top.page, faultTopKeys, keyRange{from: top.Key, to: After(top.Key)})
			return nil
		}
		return fn(top)
	})
}

// After returns the first key that sorts after this one.
func After(key []byte) []byte { return append(slices.Clone(key), 0) }

// visit loads an entry for as long as the visitor runs.
func (w *Walker) visit(top, entry *Item, visit Visitor) error {
	defer func(mem arena) {
		w.mem = mem
		w.unload(entry)
	}(w.mem)
	if err := w.load(entry); err != nil {
		return err
	}
	return visit(top, entry)
}

// load reads all that is in a bucket. The caller releases the memory.
func (w *Walker) load(it *Item) error {
	if !it.IsBucket {
		return nil
	}
	return w.enter(it, keyRange{keep: true}, func(child *Item) error {
		if last := len(w.spare) - 1; it.Children == nil && last >= 0 {
			it.Children, w.spare = w.spare[last], w.spare[:last]
		}
		it.Children = append(it.Children, *child)
		return w.load(&it.Children[len(it.Children)-1])
	})
}

func (w *Walker) unload(it *Item) {
	if it.Children == nil {
		return
	}
	for i := range it.Children {
		w.unload(&it.Children[i])
	}
	clear(it.Children)
	w.spare, it.Children = append(w.spare, it.Children[:0]), nil
}

// each calls fn for the bucket's items from a key on, without loading them.
func (w *Walker) each(bucket *Item, from []byte, fn func(*Item) error) error {
	return w.enter(bucket, keyRange{skipTo: from}, fn)
}

// A keyRange is the keys that a page may hold, and how to go through them.
type keyRange struct {
	from, to []byte
	skipTo   []byte
	// keep leaves the pages in the arena afterwards.
	keep bool
}

func (w *Walker) enter(bucket *Item, keys keyRange, fn func(*Item) error) error {
	w.path = append(w.path, bucket.Key)
	defer func() { w.path = w.path[:len(w.path)-1] }()
	if root := le.Uint64(bucket.Value); root != 0 {
		return w.descend(root, keys, fn)
	}
	if len(w.path) > maxTreeDepth {
		return ErrTooDeep
	}
	n, ok := inlineNode(bucket)
	if !ok {
		w.lose(bucket.page, faultInline, keys)
		return nil
	}
	return n.eachItem(keys.skipTo, fn)
}

func (n *node) eachItem(skipTo []byte, fn func(*Item) error) error {
	var it Item
	for i := range n.count {
		if it = n.item(i); bytes.Compare(it.Key, skipTo) < 0 {
			continue
		}
		if err := fn(&it); err != nil {
			return err
		}
	}
	return nil
}

func (w *Walker) descend(page uint64, keys keyRange, fn func(*Item) error) error {
	if len(w.trail) >= maxTreeDepth {
		return ErrTooDeep
	}
	before := w.mem
	n, err := w.claim(page, keys)
	if err != nil {
		w.mem = before
		if f, ok := errors.AsType[*fault](err); ok {
			w.lose(page, f, keys)
			return nil
		}
		return err
	}
	w.trail = append(w.trail, page)
	defer func() {
		w.trail = w.trail[:len(w.trail)-1]
		if !keys.keep {
			w.mem = before
		}
	}()
	if n.leaf {
		return n.eachItem(keys.skipTo, fn)
	}
	for i := range n.count {
		below := keys
		below.from = n.key(i)
		if i+1 < n.count {
			if below.to = n.key(i + 1); bytes.Compare(below.to, keys.skipTo) <= 0 {
				continue
			}
		}
		if err := w.descend(n.child(i), below, fn); err != nil {
			return err
		}
	}
	return nil
}

// claim reads a page, checks that it belongs here and marks it as used.
func (w *Walker) claim(page uint64, keys keyRange) (node, error) {
	if slices.Contains(w.trail, page) {
		return node{}, faultCycle
	}
	if w.refuse != nil && w.refuse(page) {
		return node{}, faultShared
	}
	n, err := w.Snapshot.node(page, &w.mem)
	if err != nil {
		return n, err
	}
	if !n.ordered(keys.from, keys.to) {
		return n, faultOrder
	}
	for id := page; id < page+n.pages; id++ {
		if !w.used.add(id) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.shared[page] = true
			return n, faultShared
		}
	}
	return n, nil
}

// lose notes that a fault has cost the current bucket a range of keys.
func (w *Walker) lose(page uint64, f *fault, keys keyRange) {
	loss := Loss{From: string(keys.from), To: string(keys.to)}
	for _, name := range w.path {
		loss.Bucket = append(loss.Bucket, string(name))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.Lost = append(w.Lost, loss)
	w.Damage = append(w.Damage, Damage{f.kind, page, fmt.Sprintf("page %d %s", page, f.text), true})
}
