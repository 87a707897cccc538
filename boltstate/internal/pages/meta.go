package pages

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"math"
)

const (
	metaMagic   = 0xed0cdaed
	metaVersion = 2
	// metaSize covers the page header and the fields up to the checksum.
	metaSize = pageHeaderSize + 64

	noFreelist = math.MaxUint64

	minPageSize     = 1024
	maxPageSize     = 1 << 20
	defaultPageSize = 4096
)

// A Meta is the start of page 0 or 1. Each commit overwrites the older one.
type Meta [metaSize]byte

func (m *Meta) pageSize() int64   { return int64(le.Uint32(m[24:])) }
func (m *Meta) root() uint64      { return le.Uint64(m[32:]) }
func (m *Meta) freelist() uint64  { return le.Uint64(m[48:]) }
func (m *Meta) highWater() uint64 { return le.Uint64(m[56:]) }
func (m *Meta) txID() uint64      { return le.Uint64(m[64:]) }

func (m *Meta) valid() bool {
	sum := fnv.New64a()
	sum.Write(m[pageHeaderSize:72])
	return le.Uint32(m[16:]) == metaMagic && le.Uint32(m[20:]) == metaVersion &&
		le.Uint64(m[72:]) == sum.Sum64() &&
		m.pageSize() >= minPageSize && m.pageSize() <= maxPageSize
}

// validAs reports whether the meta would be valid with this transaction ID.
func (m Meta) validAs(txID uint64) bool {
	le.PutUint64(m[64:], txID)
	return m.valid()
}

// ReadMetas returns both metas, valid or not, and the page size, which is 0
// if neither is valid.
func ReadMetas(r io.ReaderAt) (metas [2]Meta, pageSize int64, err error) {
	read := func(m *Meta, offset int64) {
		*m = Meta{}
		if _, e := r.ReadAt(m[:], offset); e != nil && !errors.Is(e, io.EOF) {
			err = e
		}
	}
	if read(&metas[0], 0); metas[0].valid() {
		pageSize = metas[0].pageSize()
		read(&metas[1], pageSize)
		return metas, pageSize, err
	}
	for size := int64(minPageSize); size <= maxPageSize; size *= 2 {
		if read(&metas[1], size); metas[1].valid() && metas[1].pageSize() == size {
			return metas, size, err
		}
	}
	read(&metas[1], defaultPageSize)
	return metas, 0, err
}

// A Snapshot is the file as its meta pages described it at one moment.
type Snapshot struct {
	pager
	Metas [2]Meta
	// newest is the meta that bbolt would use and older the other. Either is
	// nil if there is no such valid meta.
	newest, older *Meta
	// staleRoot says that the newest transaction's root page is not to be believed.
	staleRoot bool
}

// WithStaleRoot returns the same snapshot with its root page taken for lost. A write
// that never reached the disk leaves a page that is well formed, and from another bucket.
func (s *Snapshot) WithStaleRoot() *Snapshot {
	stale := &Snapshot{pager: s.pager, Metas: s.Metas, staleRoot: true}
	stale.rankMetas()
	return stale
}

// A Source is a file that can be read at any offset and may grow.
type Source interface {
	io.ReaderAt
	Size() (int64, error)
}

// TakeSnapshot reads the meta pages. Damage is not an error.
func TakeSnapshot(src Source) (*Snapshot, error) {
	s := &Snapshot{pager: pager{r: src}}
	var err error
	if s.Metas, s.pageSize, err = ReadMetas(src); err != nil {
		return nil, err
	}
	// A commit grows the file before it writes the meta, so the size comes last.
	if s.Size, err = src.Size(); err != nil {
		return nil, err
	}
	if s.pageSize == 0 {
		s.pageSize, s.highWater = s.guessPageSize(), math.MaxUint32
		return s, nil
	}
	s.rankMetas()
	s.highWater = s.newest.highWater()
	return s, nil
}

// rankMetas sets newest and older.
func (s *Snapshot) rankMetas() {
	for i := range s.Metas {
		if m := &s.Metas[i]; m.valid() && m.pageSize() == s.pageSize {
			s.newest, s.older = m, s.newest
		}
	}
	if s.older != nil && s.older.txID() >= s.newest.txID() {
		s.newest, s.older = s.older, s.newest
	}
}

// guessPageSize picks the size at which most pages start with their own number.
func (s *Snapshot) guessPageSize() int64 {
	best, bestHits := int64(defaultPageSize), 0
	for size := int64(minPageSize); size <= maxPageSize; size *= 2 {
		hits := 0
		var id [8]byte
		for page := int64(firstDataPage); page < 256 && s.readAt(id[:], page*size) == nil; page++ {
			if le.Uint64(id[:]) == uint64(page) {
				hits++
			}
		}
		if hits > bestHits {
			best, bestHits = size, hits
		}
	}
	return best
}

// Current reports whether no commit has finished since the snapshot. Until
// one has, bbolt writes only to pages that the snapshot does not use. After
// one, the next writer may already be reusing them.
func (s *Snapshot) Current() bool {
	metas, _, err := ReadMetas(s.r)
	return err == nil && metas == s.Metas
}

// TxID is the number of the newest transaction, or 0 if neither meta is valid.
func (s *Snapshot) TxID() uint64 {
	if s.newest == nil {
		return 0
	}
	return s.newest.txID()
}

// HeadDamage checks the meta pages and the length of the file.
func (s *Snapshot) HeadDamage() (damage []Damage) {
	switch {
	case s.Size == 0:
		return []Damage{{DamageEmpty, 0, "the file is empty", true}}
	case s.newest == nil:
		return []Damage{{DamageMeta, 0, "neither meta page is valid", true}}
	}
	if have := uint64(s.Size / s.pageSize); have < s.highWater {
		text := fmt.Sprintf("the file has %d of its %d pages", have, s.highWater)
		damage = append(damage, Damage{DamageTruncated, have, text, false})
	}
	tx := s.newest.txID()
	for i := range s.Metas {
		m, page := &s.Metas[i], uint64(i)
		add := func(kind DamageKind, format string, args ...any) {
			text := fmt.Sprintf("meta page %d ", page) + fmt.Sprintf(format, args...)
			damage = append(damage, Damage{kind, page, text, kind == DamageFallback})
		}
		switch {
		case m == s.older && m.txID() != tx-1:
			add(DamageFallback, "is stale (transaction %d beside %d); a newer one may be lost", m.txID(), tx)
		case m == s.older, m == s.newest:
			if le.Uint64(m[:]) != page || le.Uint16(m[8:]) != flagMeta {
				add(DamageMeta, "has a bad page header")
			}
		case m.validAs(tx + 1), m.txID() == tx+1:
			add(DamageFallback, "is invalid; transaction %d is lost and bbolt falls back to %d", tx+1, tx)
		case m.validAs(tx - 1), m.txID() == tx-1:
			add(DamageMeta, "is invalid, but held only the older transaction")
		default:
			add(DamageFallback, "is destroyed; if it was the newer, the last transaction is lost")
		}
	}
	return damage
}
