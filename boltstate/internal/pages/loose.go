package pages

import (
	"errors"
	"slices"
)

// A Fragment is some part of a bucket whose name is not known.
type Fragment struct {
	Trust Trust
	// Each calls fn for the fragment's items, without loading them.
	Each func(fn func(*Item) error) error
	w    *Walker
}

// Load loads one of the fragment's items for as long as fn runs.
func (f Fragment) Load(it *Item, fn func(*Item)) error {
	return f.w.visit(nil, it, func(_, it *Item) error {
		fn(it)
		return nil
	})
}

// EachEntry loads the items of one of the fragment's buckets, one at a time.
func (f Fragment) EachEntry(bucket *Item, fn func(*Item)) error {
	return f.w.each(bucket, nil, func(entry *Item) error { return f.Load(entry, fn) })
}

// SearchLoosePages goes through the pages that the newest tree does not reach.
//
// A page does not say which bucket it belongs to, so its records must. The
// pointers in a free page are not followed, since what they point to may have
// been reused. Those among orphans are, since orphans are all of one transaction.
func (s *Salvager) SearchLoosePages(search func(Fragment) error) error {
	snap, used, free := s.damaged.Snapshot, s.damaged.used, s.damaged.free
	isOrphan := func(page uint64) bool { return free != nil && !free.has(page) && !used.has(page) }

	var orphans []uint64
	pointedTo := newPageSet(snap.pages())
	alone := NewTree(snap)
	alone.refuse = func(uint64) bool { return true }
	w := alone.NewWalker()
	empty := w.mem
	for page := uint64(firstDataPage); page < snap.pages(); page++ {
		if used.has(page) {
			continue
		}
		w.mem, alone.Damage, alone.Lost = empty, nil, nil
		n, err := snap.node(page, &w.mem)
		if _, isFault := errors.AsType[*fault](err); !isFault && ignoreLimits(err) != nil {
			return err
		}
		if n.pages == 0 || err != nil && !errors.Is(err, faultCut) {
			continue
		}
		rank := TrustFreed
		if isOrphan(page) {
			rank = TrustOrphan
			orphans = append(orphans, page)
			n.eachPointer(func(to uint64) { pointedTo.add(to) })
		}
		// Taken alone, even a leaf that lost an overflow page gives what is whole.
		if n.leaf {
			each := func(fn func(*Item) error) error { return n.eachItem(nil, fn) }
			if err := ignoreLimits(search(Fragment{rank, each, w})); err != nil {
				return err
			}
		}
	}

	linked := NewTree(snap)
	linked.refuse = func(page uint64) bool { return !isOrphan(page) }
	w = linked.NewWalker()
	for _, page := range slices.DeleteFunc(orphans, pointedTo.has) {
		each := func(fn func(*Item) error) error { return w.each(bucketAt(page), nil, fn) }
		if err := ignoreLimits(search(Fragment{TrustOrphan, each, w})); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) eachPointer(fn func(page uint64)) {
	for i := range n.count {
		if !n.leaf {
			fn(n.child(i))
		} else if it := n.item(i); it.IsBucket {
			fn(le.Uint64(it.Value))
		}
	}
}
