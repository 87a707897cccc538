package boltstate

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
)

var errNotExclusive = errors.New("the file was not opened for writing")

// withBolt lets bbolt write to a file that is locked, and keeps the lock.
func withBolt(file *os.File, opts bolt.Options, fn func(*bolt.DB) error) error {
	shared, err := duplicate(file)
	if err != nil {
		return err
	}
	opts.Timeout, opts.NoStatistics = time.Second, true
	opts.OpenFile = func(string, int, os.FileMode) (*os.File, error) { return shared, nil }
	db, err := bolt.Open(file.Name(), 0, &opts)
	if err != nil {
		// bbolt has unlocked the file on its way out.
		if lockErr := lock(file, Exclusive); lockErr != nil {
			file.Close()
			return errors.Join(err, lockErr)
		}
		return err
	}
	defer func() {
		// Close would unlock the file for every descriptor. With its own closed
		// first it can only unmap the file, and complains of the rest.
		shared.Close()
		_ = db.Close()
	}()
	return fn(db)
}

// A transaction is a write transaction that knows whether it has changed anything.
type transaction struct {
	tx      *bolt.Tx
	changed bool
}

// update runs fn in one transaction, on a file verified under this lock. If fn
// changes nothing, the file keeps every byte.
func (f *File) update(fn func(*transaction) error) error {
	if f.mode != Exclusive {
		return f.wrap(errNotExclusive)
	}
	metas, _, err := pages.ReadMetas(f.file)
	if err != nil {
		return f.wrap(err)
	}
	if f.verified == nil || *f.verified != metas {
		state, err := f.Read(ReadOptions{})
		if err != nil {
			return err
		}
		if len(state.Damage) > 0 {
			return f.wrap(fmt.Errorf("%w: %s", ErrDamaged, state.Damage[0].Text))
		}
	}
	f.verified = nil
	err = withBolt(f.file.File, bolt.Options{}, func(db *bolt.DB) error {
		tx, err := db.Begin(true)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		t := &transaction{tx: tx}
		if err := fn(t); err != nil || !t.changed {
			return err
		}
		return tx.Commit()
	})
	if err == nil {
		metas, _, err = pages.ReadMetas(f.file)
		f.verified = &metas
	}
	return f.wrap(err)
}

// bucket returns the bucket at path, or nil. The empty path is the top level.
func (t *transaction) bucket(path Path) *bolt.Bucket {
	b := t.tx.Cursor().Bucket()
	for _, name := range path {
		if b = b.Bucket([]byte(name)); b == nil {
			return nil
		}
	}
	return b
}

func (t *transaction) createBucket(path Path) (*bolt.Bucket, error) {
	b := t.tx.Cursor().Bucket()
	for _, name := range path {
		next := b.Bucket([]byte(name))
		if next == nil {
			var err error
			if next, err = b.CreateBucket([]byte(name)); err != nil {
				return nil, fmt.Errorf("create %s: %w", path, err)
			}
			t.changed = true
		}
		b = next
	}
	return b, nil
}

func (p Path) split() (parent Path, key []byte) { return p[:len(p)-1], []byte(p[len(p)-1]) }

// get returns the record at path, or nil.
func (t *transaction) get(path Path) []byte {
	parent, key := path.split()
	if b := t.bucket(parent); b != nil {
		return b.Get(key)
	}
	return nil
}

// put writes a record, with the buckets above it. The value must not change
// before the commit.
func (t *transaction) put(path Path, value []byte) error {
	parent, key := path.split()
	b, err := t.createBucket(parent)
	if err != nil {
		return err
	}
	if old := b.Get(key); old != nil && bytes.Equal(old, value) {
		return nil
	}
	t.changed = true
	if err := b.Put(key, value); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

// putItem writes a copy of a record, or of a bucket with all that is loaded.
func (t *transaction) putItem(path Path, it *pages.Item) error {
	if !it.IsBucket {
		return t.put(path, append([]byte{}, it.Value...))
	}
	b, err := t.createBucket(path)
	if err != nil {
		return err
	}
	if b.Sequence() != it.Sequence {
		if err := b.SetSequence(it.Sequence); err != nil {
			return err
		}
	}
	for i := range it.Children {
		child := &it.Children[i]
		if err := t.putItem(path.child(string(child.Key)), child); err != nil {
			return err
		}
	}
	return nil
}

// delete removes a record or a bucket, if it is there.
func (t *transaction) delete(path Path) error {
	parent, key := path.split()
	b := t.bucket(parent)
	if b == nil {
		return nil
	}
	if found, _ := b.Cursor().Seek(key); !bytes.Equal(found, key) {
		return nil
	}
	t.changed = true
	if b.Bucket(key) != nil {
		return deleteBucket(b, key)
	}
	return b.Delete(key)
}

// deleteBucket works from the inside out. In a bucket that the transaction has
// already changed, bbolt's own recursion skips inner buckets and leaks their pages.
func deleteBucket(parent *bolt.Bucket, key []byte) error {
	b := parent.Bucket(key)
	var inner [][]byte
	err := b.ForEachBucket(func(name []byte) error {
		inner = append(inner, bytes.Clone(name))
		return nil
	})
	for _, name := range inner {
		err = errors.Join(err, deleteBucket(b, name))
	}
	if err != nil {
		return err
	}
	return parent.DeleteBucket(key)
}

// deleteChecks removes the check results whose keys start with the prefix.
func (t *transaction) deleteChecks(prefix string) error {
	b := t.bucket(Path{bucketChecks})
	if b == nil {
		return nil
	}
	var paths []Path
	c := b.Cursor()
	for key, _ := c.Seek([]byte(prefix)); bytes.HasPrefix(key, []byte(prefix)); key, _ = c.Next() {
		paths = append(paths, Path{bucketChecks, string(key)})
	}
	for _, path := range paths {
		if err := t.delete(path); err != nil {
			return err
		}
	}
	return nil
}
