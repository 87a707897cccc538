package boltstate

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
)

// An item is a record or a bucket. Its bytes are on loan from a walker.
type item struct {
	key []byte
	// value is a record's value, or a bucket's header and inline leaf.
	value    []byte
	isBucket bool
	sequence uint64
	// children has a bucket's items in key order, once it is loaded.
	children []item
	// page and offset say where value is in the file.
	page   uint64
	offset int64
}

func (it *item) child(key string) *item {
	for i := range it.children {
		if string(it.children[i].key) == key {
			return &it.children[i]
		}
	}
	return nil
}

// record returns the child of this name unless it is a bucket.
func (it *item) record(key string) *item {
	if c := it.child(key); c != nil && !c.isBucket {
		return c
	}
	return nil
}

// bucketAt returns a bucket whose root is the page.
func bucketAt(page uint64) *item {
	return &item{isBucket: true, value: le.AppendUint64(le.AppendUint64(nil, page), 0)}
}

// A visitor is called once for each top-level bucket with a nil entry, then
// for each of its entries, loaded with all that is in them. It must copy what
// it keeps.
type visitor func(top, entry *item) error

// A tree is one pass over the pages of a snapshot. No page is entered twice,
// so a pass takes time in proportion to the file whatever its pointers say.
type tree struct {
	snapshot *snapshot
	used     pageSet
	// free is nil unless the freelist was checked and can be believed.
	free pageSet
	// refuse, if set, tells which pages not to enter.
	refuse func(page uint64) bool
	// abandon, if set, is asked now and then whether tally should give up.
	abandon func() bool

	mu     sync.Mutex
	damage []Damage
	lost   []Loss
	// shared has the pages found to have two parents.
	shared map[uint64]bool
}

func newTree(s *snapshot) *tree {
	return &tree{snapshot: s, used: newPageSet(s.pages()), shared: map[uint64]bool{}}
}

// again returns a new pass that enters no page which this one found to have
// two parents: either may be the wrong one, and the first to arrive is chance.
func (t *tree) again() *tree {
	next := newTree(t.snapshot)
	next.refuse = func(page uint64) bool { return t.shared[page] }
	return next
}

// A walker is one goroutine's place in a tree.
type walker struct {
	*tree
	mem arena
	// trail has the pages above the current one, and path the buckets.
	trail []uint64
	path  [][]byte
	// spare has the lists of children of entries that have been visited, to fill again.
	spare [][]item
}

func (t *tree) walker() *walker { return &walker{tree: t, mem: newArena()} }

// scan visits the whole tree, from the given top-level bucket and entry on.
func (t *tree) scan(from position, visit visitor) error {
	w := t.walker()
	return w.eachTop(from.top, func(top *item) error {
		start := from.entry
		if !bytes.Equal(top.key, from.top) || start == nil {
			start = nil
			if err := visit(top, nil); err != nil {
				return err
			}
		}
		return w.each(top, start, func(entry *item) error { return w.visit(top, entry, visit) })
	})
}

// A position is where a scan starts. A nil entry means at the bucket itself.
type position struct{ top, entry []byte }

func (w *walker) eachTop(from []byte, fn func(top *item) error) error {
	if w.snapshot.newest == nil {
		w.lost = append(w.lost, Loss{})
		return nil
	}
	return w.descend(w.snapshot.newest.root(), keyRange{skipTo: from}, func(top *item) error {
		if !top.isBucket {
			w.lose(top.page, faultTopKeys, keyRange{from: top.key, to: after(top.key)})
			return nil
		}
		return fn(top)
	})
}

// after returns the first key that sorts after this one.
func after(key []byte) []byte { return append(slices.Clone(key), 0) }

// visit loads an entry for as long as the visitor runs.
func (w *walker) visit(top, entry *item, visit visitor) error {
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
func (w *walker) load(it *item) error {
	if !it.isBucket {
		return nil
	}
	return w.enter(it, keyRange{keep: true}, func(child *item) error {
		if last := len(w.spare) - 1; it.children == nil && last >= 0 {
			it.children, w.spare = w.spare[last], w.spare[:last]
		}
		it.children = append(it.children, *child)
		return w.load(&it.children[len(it.children)-1])
	})
}

func (w *walker) unload(it *item) {
	if it.children == nil {
		return
	}
	for i := range it.children {
		w.unload(&it.children[i])
	}
	clear(it.children)
	w.spare, it.children = append(w.spare, it.children[:0]), nil
}

// each calls fn for the bucket's items from a key on, without loading them.
func (w *walker) each(bucket *item, from []byte, fn func(*item) error) error {
	return w.enter(bucket, keyRange{skipTo: from}, fn)
}

// A keyRange is the keys that a page may hold, and how to go through them.
type keyRange struct {
	from, to []byte
	skipTo   []byte
	// keep leaves the pages in the arena afterwards.
	keep bool
}

func (w *walker) enter(bucket *item, keys keyRange, fn func(*item) error) error {
	w.path = append(w.path, bucket.key)
	defer func() { w.path = w.path[:len(w.path)-1] }()
	if root := le.Uint64(bucket.value); root != 0 {
		return w.descend(root, keys, fn)
	}
	if len(w.path) > maxTreeDepth {
		return errTooDeep
	}
	n, ok := inlineNode(bucket)
	if !ok {
		w.lose(bucket.page, faultInline, keys)
		return nil
	}
	return n.eachItem(keys.skipTo, fn)
}

func (n *node) eachItem(skipTo []byte, fn func(*item) error) error {
	var it item
	for i := range n.count {
		if it = n.item(i); bytes.Compare(it.key, skipTo) < 0 {
			continue
		}
		if err := fn(&it); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) descend(page uint64, keys keyRange, fn func(*item) error) error {
	if len(w.trail) >= maxTreeDepth {
		return errTooDeep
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
func (w *walker) claim(page uint64, keys keyRange) (node, error) {
	if slices.Contains(w.trail, page) {
		return node{}, faultCycle
	}
	if w.refuse != nil && w.refuse(page) {
		return node{}, faultShared
	}
	n, err := w.snapshot.node(page, &w.mem)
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
func (w *walker) lose(page uint64, f *fault, keys keyRange) {
	loss := Loss{From: string(keys.from), To: string(keys.to)}
	for _, name := range w.path {
		loss.Bucket = append(loss.Bucket, string(name))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lost = append(w.lost, loss)
	w.damage = append(w.damage, Damage{f.kind, page, fmt.Sprintf("page %d %s", page, f.text), true})
}

// eachRecord calls fn for the records in and below an item, which is at path.
func (it *item) eachRecord(path Path, fn func(Path, *item)) {
	if !it.isBucket {
		fn(path, it)
	}
	for i := range it.children {
		child := &it.children[i]
		child.eachRecord(path.child(string(child.key)), fn)
	}
}
