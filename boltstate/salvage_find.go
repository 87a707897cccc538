package boltstate

import (
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// A recordFinder recognizes Nomad's records in the pages that a salvager finds.
type recordFinder struct {
	*pages.Salvager
	fileSize int64
}

// findSalvage looks for the records in the key ranges that damage has cut off. It searches, best first:
//   - pages that are neither reachable nor free, which the last transaction still had;
//   - the tree of the older meta page, which is at most one transaction old;
//   - free pages, of any age. Among those, the copy with the latest time in it wins.
//
// A page does not say which bucket it belongs to. So a loose record is used only if it decodes and its owner is
// certain: it names its allocation, or a surviving parent does. Free pages also hold deleted allocations, so the caller
// decides which to keep. A record whose bucket's name is scrambled too is not found.
func findSalvage(damaged *pages.Tree) (pages.Salvage, error) {
	s := recordFinder{pages.NewSalvager(damaged), damaged.Snapshot.Size}
	err := s.SearchOlderTree(func(name pages.EntryName, entry *pages.Item) { s.offerEntry(name[:], entry, pages.TrustOlder) })
	if err != nil {
		return nil, err
	}
	if err := s.SearchLoosePages(s.searchFragment); err != nil {
		return nil, err
	}
	return s.Best(), nil
}

// offerRecord offers a copy unless it is one that must not be trusted.
func (s recordFinder) offerRecord(f pages.Find) {
	name := pages.EntryName(f.Path)
	// Nothing can confirm an old copy of the node's own records, and a deleted
	// host volume would be created again. The version only ever goes up.
	if f.Trust == pages.TrustFreed && name[0] != bucketAllocs && name != (pages.EntryName{bucketMeta, keyVersion}) {
		return
	}
	// An older tree can point to a page that another bucket has since taken over.
	for depth := range f.Path {
		if Misplaced(f.Path[:depth+1]) {
			return
		}
	}
	s.Offer(f)
}

// searchFragment tells from the keys of some part of a bucket which bucket it
// is, and offers its records.
func (s recordFinder) searchFragment(part pages.Fragment) error {
	var ofAlloc, ofTask clues
	rank := part.Trust
	err := part.Each(func(it *pages.Item) error {
		key := string(it.Key)
		_, isTop := nodeRecords[key]
		if isTop && it.IsBucket {
			return part.EachEntry(it, func(entry *pages.Item) { s.offerEntry(Path{key, string(entry.Key)}, entry, rank) })
		}
		return part.Load(it, func(it *pages.Item) {
			switch {
			case it.IsBucket && uuid.Is(key):
				s.offerEntry(AllocPath(key), it, rank)
			case !it.IsBucket && isCheckKey(key):
				s.offerEntry(Path{bucketChecks, key}, it, rank)
			case key == keyTaskState, key == keyLocalState:
				ofTask.gather(Path{bucketAllocs, "", taskPrefix, key}, it, s.fileSize)
			default:
				ofAlloc.gather(Path{bucketAllocs, "", key}, it, s.fileSize)
			}
		})
	})
	for _, c := range []*clues{&ofAlloc, &ofTask} {
		if len(c.allocIDs) != 1 || !uuid.Is(c.allocIDs[0]) {
			continue
		}
		for _, f := range c.finds {
			f.Path[1], f.Trust, f.Stamp = c.allocIDs[0], rank, c.stamp
			if c == &ofTask {
				f.Path[2] += c.task
			}
			s.offerRecord(f)
		}
	}
	return err
}

// isCheckKey reports whether the key is one of check_results: an allocation's ID, "_" and the check's.
func isCheckKey(key string) bool {
	_, rest, ok := uuid.Cut(key)
	return ok && strings.HasPrefix(rest, "_")
}

// offerEntry offers the records of an entry whose path is known.
func (s recordFinder) offerEntry(path Path, entry *pages.Item, rank pages.Trust) {
	if !s.Misses(pages.EntryName(path)) {
		return
	}
	c := clues{keepUnknown: rank != pages.TrustFreed}
	c.gather(path, entry, s.fileSize)
	// A record that names another owner is on a page that has been reused.
	if slices.ContainsFunc(c.allocIDs, func(id string) bool { return id != path[1] }) {
		return
	}
	for _, f := range c.finds {
		f.Trust, f.Stamp = rank, c.stamp
		s.offerRecord(f)
	}
}

// clues are the sound records of a fragment, and what they tell of its owner
// and age.
type clues struct {
	// keepUnknown admits records whose soundness cannot be checked.
	keepUnknown bool

	finds    []pages.Find
	allocIDs []string
	task     string
	stamp    int64
}

func (c *clues) gather(path Path, it *pages.Item, fileSize int64) {
	it.EachRecord(path, func(path []string, record *pages.Item) {
		typ, known := typeAt(path)
		sound := c.keepUnknown
		switch {
		case record.Offset+int64(len(record.Value)) > fileSize, len(path) == 2 && path[0] == bucketAllocs:
			return
		case slices.Equal(path, Path{bucketMeta, keyVersion}):
			if sound = len(record.Value) == 1; sound {
				c.stamp = int64(record.Value[0])
			}
		case known:
			sound = c.read(path, record.Value, typ)
		}
		if sound {
			c.finds = append(c.finds, pages.Find{Path: path, Offset: record.Offset, Size: len(record.Value)})
		}
	})
}

// read notes the clues in a record, and reports whether it is sound.
func (c *clues) read(path Path, value []byte, typ recordType) bool {
	// Nomad would accept bytes after the end, but it never writes any.
	d := newDecoder(value, typ.shape)
	if d.Check(d.Want); !d.AtEnd() {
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
		for _, identity := range msgpack.ElementsOf(msgpack.Lookup(value, "Identities")) {
			c.owner(msgpack.StringOf(msgpack.Lookup(identity, "AllocID")))
		}
	case keyAcknowledged:
		for _, task := range msgpack.MembersOf(msgpack.Lookup(value, "State", "TaskStates")) {
			c.seenEvents(task.Value)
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
