package boltstate

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"
	"pgregory.net/rapid"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
	"github.com/statedoctor/statedoctor/internal/damage"
)

// memoryFile is a source that needs no disk.
type memoryFile []byte

func (m memoryFile) ReadAt(p []byte, offset int64) (int, error) {
	return bytes.NewReader(m).ReadAt(p, offset)
}

func (m memoryFile) Size() (int64, error) { return int64(len(m)), nil }

// ourRecords is damage.DB.Records by this package's reader.
func ourRecords(t failer, data []byte) (map[string]string, []pages.Damage) {
	s, err := pages.TakeSnapshot(memoryFile(data))
	must(t, err)
	records := map[string]string{}
	var add func(path string, it *pages.Item)
	add = func(path string, it *pages.Item) {
		if path += string(it.Key); !it.IsBucket {
			records[path] = string(it.Value)
			return
		}
		records[path+"/"] = ""
		for i := range it.Children {
			add(path+"/", &it.Children[i])
		}
	}
	tree := pages.NewTree(s)
	must(t, tree.Scan(pages.Position{}, func(top, entry *pages.Item) error {
		if entry == nil {
			add("", top)
		} else {
			add(string(top.Key)+"/", entry)
		}
		return nil
	}))
	must(t, tree.CheckFreelist())
	found, _ := tree.Report()
	return records, found
}

// randomCommit puts and deletes runs of records and buckets, up to four deep.
func randomCommit(t *rapid.T, tx *bolt.Tx) error {
	for range rapid.IntRange(1, 6).Draw(t, "steps") {
		b := tx.Cursor().Bucket()
		for _, name := range rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "\xff"}), 1, 4).Draw(t, "bucket") {
			var err error
			if b, err = b.CreateBucketIfNotExists([]byte(name)); err != nil {
				return err
			}
		}
		first, count := rapid.IntRange(0, 300).Draw(t, "first"), rapid.IntRange(0, 200).Draw(t, "count")
		size := rapid.SampledFrom([]int{-1, -1, 0, 7, 100, 984, 9000}).Draw(t, "size")
		for i := first; i < first+count/(1+max(size, 0)/500); i++ {
			key := fmt.Appendf(nil, "key-%03d", i)
			err := b.Delete(key)
			if size >= 0 {
				err = b.Put(key, bytes.Repeat([]byte{byte(i)}, size))
			}
			if err != nil {
				return err
			}
		}
		if b.Bucket([]byte("b")) != nil && rapid.IntRange(0, 4).Draw(t, "drop") == 0 {
			if err := deleteBucket(b, []byte("b")); err != nil {
				return err
			}
		}
	}
	return nil
}

func TestPageReaderAgreesWithBolt(outer *testing.T) {
	path := filepath.Join(outer.TempDir(), "random.db")
	rapid.Check(outer, func(t *rapid.T) {
		must(t, os.RemoveAll(path))
		db, err := bolt.Open(path, 0o600, &bolt.Options{
			NoSync: true, NoGrowSync: true, NoFreelistSync: rapid.Bool().Draw(t, "no freelist"),
			PageSize: rapid.SampledFrom([]int{1024, 4096, 16384, 65536}).Draw(t, "page size"),
		})
		must(t, err)
		for range rapid.IntRange(0, 5).Draw(t, "commits") {
			must(t, db.Update(func(tx *bolt.Tx) error { return randomCommit(t, tx) }))
		}
		must(t, db.Close())
		data, err := os.ReadFile(path)
		must(t, err)
		records, found := ourRecords(t, data)
		equal(t, "damage", found, nil)
		equal(t, "records", records, damage.Open(outer, path).Records())
	})
}

func FuzzPages(f *testing.F) {
	// Small pages and records leave the fuzzer little to change but structure.
	path := filepath.Join(f.TempDir(), "seed.db")
	db, err := bolt.Open(path, 0o600, &bolt.Options{PageSize: 1024, NoSync: true, NoGrowSync: true})
	must(f, errors.Join(err, db.Close()))
	seed := damage.Open(f, path)
	seed.Put([]byte("3"), bucketMeta, keyVersion)
	for i := range 7 {
		id := fmt.Sprintf("%08d-0000-0000-0000-000000000000", i)
		seed.Put(msgpack.Encode(msgpack.Object{"Alloc": msgpack.Object{"ID": id, "Job": msgpack.Object{}}}), bucketAllocs, id, keyAlloc)
		handle := msgpack.Object{"Config": msgpack.Object{"AllocID": id, "Name": "t"}, "DriverState": make([]byte, i*i*15)}
		seed.Put(msgpack.Encode(msgpack.Object{"TaskHandle": handle}), bucketAllocs, id, "task-t", keyLocalState)
		data, err := os.ReadFile(path)
		must(f, err)
		f.Add(data)
		f.Add(data[:len(data)*2/3])
	}

	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := pages.TakeSnapshot(memoryFile(data))
		must(t, err)
		r, err := readSnapshot(s, ReadOptions{})
		if err != nil {
			refusals := []error{ErrForeign, ErrRaftDB, ErrOldLayout, ErrNewerSchema, pages.ErrTooDeep, pages.ErrTooLarge}
			if !slices.ContainsFunc(refusals, func(want error) bool { return errors.Is(err, want) }) {
				t.Fatal(err)
			}
			return
		}
		if len(r.state.Damage) > 0 {
			return
		}
		// What passes as undamaged goes to bbolt, so bbolt must agree.
		must(t, os.WriteFile(path, data, 0o600))
		theirs := damage.Open(t, path)
		theirs.Check()
		records, _ := ourRecords(t, data)
		equal(t, "records", records, theirs.Records())
	})
}

func TestFileLimits(t *testing.T) {
	for want, spoil := range map[error]func(*testNode){
		pages.ErrTooDeep:  func(n *testNode) { n.Garble(slices.Repeat([]string{"deep"}, 70)...) },
		pages.ErrTooLarge: func(n *testNode) { n.Put(make([]byte, pages.MaxEntryBytes+1), n.at("batch", "huge")...) },
	} {
		n := captured(t, newestRelease)
		spoil(n)
		err := with(t, n.path, Shared, func(f *File) error { return f.Dump(io.Discard, DumpOptions{}) })
		if !errors.Is(err, want) || !strings.Contains(err.Error(), "limit of 64") {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestBothPackagesNameDamageAlike(t *testing.T) {
	for ours, theirs := range map[DamageKind]pages.DamageKind{
		DamageEmpty:       pages.DamageEmpty,
		DamageTruncated:   pages.DamageTruncated,
		DamageMeta:        pages.DamageMeta,
		DamageFallback:    pages.DamageFallback,
		DamageFreelist:    pages.DamageFreelist,
		DamagePage:        pages.DamagePage,
		DamagePointer:     pages.DamagePointer,
		DamageUnreachable: pages.DamageUnreachable,
	} {
		equal(t, "kind", string(ours), string(theirs))
	}
}
