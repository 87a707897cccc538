package pages

import (
	"cmp"
	"errors"
	"maps"
	"slices"
)

// A Trust ranks the places where a lost record can turn up.
type Trust int

// The ranks, from least to most trustworthy.
const (
	// TrustFreed is a page that is or may be free: a copy of any age.
	TrustFreed Trust = iota
	// TrustOlder is the tree of the transaction before the newest.
	TrustOlder
	// TrustOrphan is a page that is not free, so the newest transaction had it.
	TrustOrphan
)

// A Find is a copy of a lost record. Its bytes stay in the file.
type Find struct {
	Path   []string
	Offset int64
	Size   int
	Trust  Trust
	// Stamp is the latest time in the records found with this one.
	Stamp int64
}

func (f Find) compare(g Find) int {
	// Among copies of one age, the longer has had more added to it.
	return cmp.Or(cmp.Compare(f.Trust, g.Trust), cmp.Compare(f.Stamp, g.Stamp), cmp.Compare(f.Size, g.Size))
}

// Read fetches the record from the file.
func (f Find) Read(s *Snapshot) ([]byte, error) {
	value := make([]byte, f.Size)
	return value, s.readAt(value, f.Offset)
}

// An EntryName is a top-level bucket and a key in it.
type EntryName [2]string

// Salvage has the best copy of each lost record, by the entry that held it.
type Salvage map[EntryName][]Find

// Names returns the entries in key order.
func (s Salvage) Names() []EntryName {
	return slices.SortedFunc(maps.Keys(s), func(a, b EntryName) int { return slices.Compare(a[:], b[:]) })
}

// A Salvager searches a damaged file for the records in its lost ranges. It knows
// where to look, and its caller knows what the records are and offers them.
type Salvager struct {
	damaged *Tree
	// lost has the losses by the entry they are in, to keep offer quick. Those
	// of whole entries are under the zero name.
	lost  map[EntryName][]Loss
	found Salvage
}

// NewSalvager starts a search for what a finished pass has lost.
func NewSalvager(damaged *Tree) *Salvager {
	s := &Salvager{damaged: damaged, lost: map[EntryName][]Loss{}, found: Salvage{}}
	for _, loss := range damaged.Lost {
		var name EntryName
		if len(loss.Bucket) >= len(name) {
			name = EntryName(loss.Bucket)
		}
		s.lost[name] = append(s.lost[name], loss)
	}
	return s
}

// Best returns the best copies offered, those of each entry in path order.
func (s *Salvager) Best() Salvage {
	for _, finds := range s.found {
		slices.SortFunc(finds, func(a, b Find) int { return slices.Compare(a.Path, b.Path) })
	}
	return s.found
}

// Misses reports whether an entry, or any part of it, is lost.
func (s *Salvager) Misses(name EntryName) bool {
	return len(s.lost[name]) > 0 || s.isLost(name[:])
}

func (s *Salvager) isLost(path []string) bool {
	covers := func(l Loss) bool { return l.Covers(path) }
	return slices.ContainsFunc(s.lost[EntryName(path)], covers) || slices.ContainsFunc(s.lost[EntryName{}], covers)
}

// Offer keeps a copy if its record is lost and no better one is known.
func (s *Salvager) Offer(f Find) {
	if !s.isLost(f.Path) {
		return
	}
	name := EntryName(f.Path)
	finds := s.found[name]
	switch i := slices.IndexFunc(finds, func(g Find) bool { return slices.Equal(g.Path, f.Path) }); {
	case i < 0:
		s.found[name] = append(finds, f)
	case f.compare(finds[i]) > 0:
		finds[i] = f
	}
}

// SearchOlderTree visits the entries of the previous transaction. It shares with the newest
// every page that the last commit did not touch.
func (s *Salvager) SearchOlderTree(visit func(name EntryName, entry *Item)) error {
	older := *s.damaged.Snapshot
	if older.older == nil || older.older.txID()+1 != older.TxID() {
		return nil
	}
	// A commit that changes nothing keeps the root page.
	older.newest, older.staleRoot = older.older, older.staleRoot && older.older.root() == older.newest.root()
	err := NewTree(&older).Scan(Position{}, func(top, entry *Item) error {
		if entry == nil {
			return nil
		}
		visit(EntryName{string(top.Key), string(entry.Key)}, entry)
		return nil
	})
	return ignoreLimits(err)
}

// ignoreLimits lets a search go on past leftovers that exceed a limit.
func ignoreLimits(err error) error {
	if errors.Is(err, ErrTooLarge) || errors.Is(err, ErrTooDeep) {
		return nil
	}
	return err
}
