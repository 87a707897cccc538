package boltstate

import (
	"errors"
	"regexp"
	"slices"
	"time"
)

var (
	allocIDPattern  = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
	checkKeyPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}_`)
)

// searchLoosePages goes through the pages that the newest tree does not reach.
//
// A page does not say which bucket it belongs to, so its records must. The
// pointers in a free page are not followed, since what they point to may have
// been reused. Those among orphans are, since orphans are all of one transaction.
func (s *salvager) searchLoosePages() error {
	snap, used, free := s.damaged.snapshot, s.damaged.used, s.damaged.free
	isOrphan := func(page uint64) bool { return free != nil && !free.has(page) && !used.has(page) }

	var orphans []uint64
	pointedTo := newPageSet(snap.pages())
	alone := newTree(snap)
	alone.refuse = func(uint64) bool { return true }
	w := alone.walker()
	empty := w.mem
	for page := uint64(firstDataPage); page < snap.pages(); page++ {
		if used.has(page) {
			continue
		}
		w.mem, alone.damage, alone.lost = empty, nil, nil
		n, err := snap.node(page, &w.mem)
		if _, isFault := errors.AsType[*fault](err); !isFault && ignoreLimits(err) != nil {
			return err
		}
		if n.pages == 0 || err != nil && !errors.Is(err, faultCut) {
			continue
		}
		rank := trustFreed
		if isOrphan(page) {
			rank = trustOrphan
			orphans = append(orphans, page)
			n.eachPointer(func(to uint64) { pointedTo.add(to) })
		}
		// Taken alone, even a leaf that lost an overflow page gives what is whole.
		if n.leaf {
			if err := s.searchFragment(w, rank, func(fn func(*item) error) error { return n.eachItem(nil, fn) }); err != nil {
				return err
			}
		}
	}

	linked := newTree(snap)
	linked.refuse = func(page uint64) bool { return !isOrphan(page) }
	w = linked.walker()
	for _, page := range slices.DeleteFunc(orphans, pointedTo.has) {
		err := s.searchFragment(w, trustOrphan, func(fn func(*item) error) error {
			return w.each(bucketAt(page), nil, fn)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (n *node) eachPointer(fn func(page uint64)) {
	for i := range n.count {
		if !n.leaf {
			fn(n.child(i))
		} else if it := n.item(i); it.isBucket {
			fn(le.Uint64(it.value))
		}
	}
}

// searchFragment tells from the keys of some part of a bucket which bucket it
// is, and offers its records.
func (s *salvager) searchFragment(w *walker, rank trust, each func(func(*item) error) error) error {
	var ofAlloc, ofTask clues
	err := each(func(it *item) error {
		key := string(it.key)
		_, isTop := nodeRecords[key]
		if isTop && it.isBucket {
			return w.each(it, nil, func(entry *item) error {
				return w.visit(it, entry, func(_, entry *item) error {
					s.offerEntry(Path{key, string(entry.key)}, entry, rank)
					return nil
				})
			})
		}
		return w.visit(nil, it, func(_, it *item) error {
			switch {
			case it.isBucket && allocIDPattern.MatchString(key):
				s.offerEntry(AllocPath(key), it, rank)
			case !it.isBucket && checkKeyPattern.MatchString(key):
				s.offerEntry(Path{bucketChecks, key}, it, rank)
			case key == keyTaskState, key == keyLocalState:
				ofTask.gather(Path{bucketAllocs, "", taskPrefix, key}, it, w.snapshot.size)
			default:
				ofAlloc.gather(Path{bucketAllocs, "", key}, it, w.snapshot.size)
			}
			return nil
		})
	})
	for _, c := range []*clues{&ofAlloc, &ofTask} {
		if len(c.allocIDs) != 1 || !allocIDPattern.MatchString(c.allocIDs[0]) {
			continue
		}
		for _, f := range c.finds {
			f.path[1], f.trust, f.stamp = c.allocIDs[0], rank, c.stamp
			if c == &ofTask {
				f.path[2] += c.task
			}
			s.offer(f)
		}
	}
	return ignoreLimits(err)
}

// offerEntry offers the records of an entry whose path is known.
func (s *salvager) offerEntry(path Path, entry *item, rank trust) {
	if len(s.lost[entryName(path)]) == 0 && !covered(s.lost[entryName{}], path) {
		return
	}
	c := clues{keepUnknown: rank != trustFreed}
	c.gather(path, entry, s.damaged.snapshot.size)
	// A record that names another owner is on a page that has been reused.
	if slices.ContainsFunc(c.allocIDs, func(id string) bool { return id != path[1] }) {
		return
	}
	for _, f := range c.finds {
		f.trust, f.stamp = rank, c.stamp
		s.offer(f)
	}
}

// clues are the sound records of a fragment, and what they tell of its owner
// and age.
type clues struct {
	// keepUnknown admits records whose soundness cannot be checked.
	keepUnknown bool

	finds    []find
	allocIDs []string
	task     string
	stamp    int64
}

func (c *clues) gather(path Path, it *item, fileSize int64) {
	it.eachRecord(path, func(path Path, record *item) {
		typ, known := typeAt(path)
		sound := c.keepUnknown
		switch {
		case record.offset+int64(len(record.value)) > fileSize, len(path) == 2 && path[0] == bucketAllocs:
			return
		case slices.Equal(path, Path{bucketMeta, keyVersion}):
			if sound = len(record.value) == 1; sound {
				c.stamp = int64(record.value[0])
			}
		case known:
			sound = c.read(path, record.value, typ)
		}
		if sound {
			c.finds = append(c.finds, find{path: path, offset: record.offset, size: len(record.value)})
		}
	})
}

// read notes the clues in a record, and reports whether it is sound.
func (c *clues) read(path Path, value []byte, typ recordType) bool {
	// Nomad would accept bytes after the end, but it never writes any.
	d := newDecoder(value, typ.shape)
	if d.check(d.want); d.err != nil || d.pos != len(value) {
		return false
	}
	if path[0] != bucketAllocs {
		return true
	}
	d = newDecoder(value, typ.shape)
	switch path[len(path)-1] {
	case keyAlloc:
		var a Alloc
		stored := d.allocRecord(&a)
		if !stored.hasJob {
			return false
		}
		c.owner(stored.id)
		c.seen(a.ModifyTime)
	case keyIdentities:
		for _, identity := range elementsOf(lookup(value, "Identities")) {
			c.owner(stringOf(lookup(identity, "AllocID")))
		}
	case keyAcknowledged:
		for _, task := range membersOf(lookup(value, "State", "TaskStates")) {
			c.seenEvents(task.value)
		}
	case keyTaskState:
		c.seenEvents(value)
	case keyLocalState:
		local := d.localState()
		if local.handle == nil {
			break
		}
		if path[2] != taskPrefix && path[2] != taskPrefix+string(local.task) {
			return false
		}
		c.owner(string(local.allocID))
		c.task = string(local.task)
	}
	return true
}

func (c *clues) owner(allocID string) {
	if !slices.Contains(c.allocIDs, allocID) {
		c.allocIDs = append(c.allocIDs, allocID)
	}
}

func (c *clues) seen(t time.Time) {
	if !t.IsZero() {
		c.stamp = max(c.stamp, t.UnixNano())
	}
}

func (c *clues) seenEvents(taskState []byte) {
	var t Task
	newDecoder(taskState, taskRecords[keyTaskState].shape).taskState(&t)
	for _, e := range t.Events {
		c.seen(e.Time)
	}
	c.seen(t.FinishedAt)
}
