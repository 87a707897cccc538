package boltstate

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
)

// portableSchema is the version written when nothing shows the right one.
// Every release since 0.9 opens it, and those since 1.3 upgrade it without
// loss, whereas those before 1.3 refuse schema 3. That upgrade overwrites the
// agent's own state.db.backup.
const portableSchema = 2

// Rebuild writes a new, compact file at destPath, mode 0600, replacing any
// there. It holds every reachable record, State.Salvaged, and the salvaged
// records of the allocations in keep. It always has a meta/version. Bad
// records are copied as they are. The file is verified and synced before it
// gets its name; f, which must be locked, is not changed.
func (f *File) Rebuild(destPath string, keep []string) error {
	if f.mode == Live {
		return f.wrap(errors.New("a rebuild needs a lock"))
	}
	if f.isAt(destPath) {
		return f.wrap(errors.New("cannot rebuild a file over itself"))
	}
	s, err := pages.TakeSnapshot(f.file)
	if err != nil {
		return f.wrap(err)
	}
	r, err := readSnapshot(s, ReadOptions{})
	if err != nil {
		return f.wrap(err)
	}
	temp, err := newTemp(destPath)
	if err != nil {
		return err
	}
	defer temp.Discard()
	if err := build(temp.File, func(b *builder) error { return b.copyFrom(r, keep) }); err != nil {
		return fmt.Errorf("rebuild into %s: %w", destPath, err)
	}
	return temp.Rename()
}

// A builder fills a new file in many small transactions, since bbolt keeps
// all of a transaction in memory.
type builder struct {
	transaction
	db      *bolt.DB
	pending int
	// written and the verifying pass each count the records and their bytes.
	written census
}

type census struct{ records, bytes int }

func (c *census) add(_, entry *pages.Item) error {
	if entry != nil {
		entry.EachRecord(nil, func(_ []string, record *pages.Item) {
			c.records++
			c.bytes += len(record.Value)
		})
	}
	return nil
}

// build fills an empty, locked file, then syncs and verifies it.
func build(file *os.File, fill func(*builder) error) error {
	b := &builder{}
	var size int64
	err := withBolt(file, bolt.Options{NoSync: true, NoGrowSync: true}, func(db *bolt.DB) (err error) {
		b.db = db
		if b.tx, err = db.Begin(true); err != nil {
			return err
		}
		defer func() {
			if b.tx != nil {
				_ = b.tx.Rollback()
			}
		}()
		if err := fill(b); err != nil {
			return err
		}
		// The second commit leaves both metas on the finished content, so that
		// losing one cannot bring back a half-built file.
		for range 2 {
			if err := b.commit(); err != nil {
				return err
			}
		}
		size = b.tx.Size()
		return nil
	})
	if err != nil {
		return err
	}
	if err := cmp.Or(file.Truncate(size), file.Sync()); err != nil {
		return err
	}
	return verifyBuilt(file, b.written)
}

func verifyBuilt(file *os.File, written census) error {
	s, err := pages.TakeSnapshot(diskFile{file})
	if err != nil {
		return err
	}
	var found census
	t := pages.NewTree(s)
	if err := cmp.Or(t.Scan(pages.Position{}, found.add), t.CheckFreelist()); err != nil {
		return err
	}
	if damage, _ := t.Report(); len(damage) > 0 {
		return fmt.Errorf("the new file is damaged: %s", damage[0].Text)
	}
	if found != written {
		return fmt.Errorf("the new file has %d records of %d bytes, not %d of %d",
			found.records, found.bytes, written.records, written.bytes)
	}
	return nil
}

func (b *builder) commit() (err error) {
	if err := b.tx.Commit(); err != nil {
		return err
	}
	b.pending = 0
	b.tx, err = b.db.Begin(true)
	return err
}

// add writes a record, or a bucket with all that is in it.
func (b *builder) add(path Path, it *pages.Item) error {
	const transactionBytes, overheadPerItem = 4 << 20, 256
	before := b.written.bytes
	if err := cmp.Or(b.written.add(nil, it), b.putItem(path, it)); err != nil {
		return err
	}
	// Entries arrive in key order, so their pages can be filled.
	b.bucket(path[:1]).FillPercent = 1
	if b.pending += b.written.bytes - before + overheadPerItem; b.pending < transactionBytes {
		return nil
	}
	return b.commit()
}

func (b *builder) addVersion(schema int) error {
	return b.add(Path{bucketMeta, keyVersion}, &pages.Item{Value: []byte(strconv.Itoa(schema))})
}

func (b *builder) copyFrom(r *reading, keep []string) error {
	version := Path{bucketMeta, keyVersion}
	err := r.tree.Again().Scan(pages.Position{}, func(top, entry *pages.Item) error {
		if entry == nil {
			return b.add(Path{string(top.Key)}, top)
		}
		path := Path{string(top.Key), string(entry.Key)}
		if slices.Equal(path, version) && (entry.IsBucket || len(entry.Value) == 0) {
			return nil
		}
		return b.add(path, entry)
	})
	if err != nil {
		return err
	}

	kept := map[string]bool{}
	for _, id := range keep {
		kept[id] = true
	}
	// In name order, allocations come before their check results.
	for _, name := range r.salvage.Names() {
		allocID, _, _ := strings.Cut(name[1], "_")
		if name[0] == bucketAllocs && !kept[name[1]] || name[0] == bucketChecks && b.bucket(AllocPath(allocID)) == nil {
			continue
		}
		for _, f := range r.salvage[name] {
			value, err := f.Read(r.tree.Snapshot)
			if err != nil {
				return err
			}
			if err := b.add(f.Path, &pages.Item{Value: value}); err != nil {
				return err
			}
		}
	}
	if b.get(version) != nil {
		return nil
	}
	return b.addVersion(cmp.Or(r.state.InferredSchema, portableSchema))
}
