package boltstate

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

func wantError(t *testing.T, what string, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func tryOpen(path string, mode Mode) error {
	f, err := Open(path, mode)
	if err == nil {
		f.Close()
	}
	return err
}

func TestOpenRefusesAndCreatesNothing(t *testing.T) {
	dir := t.TempDir()
	must(t, unix.Mkfifo(filepath.Join(dir, "fifo"), 0o600))
	for _, mode := range []Mode{Shared, Exclusive, Live} {
		wantError(t, "missing", tryOpen(filepath.Join(dir, "state.db"), mode), fs.ErrNotExist)
		wantError(t, "directory", tryOpen(dir, mode), ErrNotRegular)
		wantError(t, "FIFO", tryOpen(filepath.Join(dir, "fifo"), mode), ErrNotRegular)
	}
	equal(t, "files", namesIn(t, dir), []string{"fifo"})
}

func TestOpenBesideAnAgent(t *testing.T) {
	n := captured(t, newestRelease)
	db, err := bolt.Open(n.path, 0, nil)
	must(t, err)
	defer db.Close()
	wantError(t, "shared", tryOpen(n.path, Shared), ErrLocked)
	wantError(t, "exclusive", tryOpen(n.path, Exclusive), ErrLocked)
	must(t, tryOpen(n.path, Live))
}

func TestTheLockIsHeldUntilClose(t *testing.T) {
	n := captured(t, newestRelease)
	original, backup := n.bytes(), filepath.Join(t.TempDir(), "backup")
	f, err := Open(n.path, Exclusive)
	must(t, err)
	var copied bytes.Buffer
	must(t, errors.Join(f.CopyTo(&copied), os.WriteFile(backup, copied.Bytes(), 0o600)))
	first, err := f.Fingerprint()
	must(t, err)

	for _, step := range []struct {
		name       string
		do         func() error
		isOriginal bool
	}{
		{"no edit", func() error { return f.Apply(nil) }, true},
		{"an edit", func() error { return f.Apply([]Edit{Prune(n.Allocs["batch"])}) }, false},
		{"a replacement", func() error { return f.Replace(backup) }, true},
		{"an edit of the new file", func() error { return f.Apply([]Edit{Prune(n.Allocs["batch"])}) }, false},
	} {
		must(t, step.do())
		wantError(t, "after "+step.name, tryOpen(n.path, Shared), ErrLocked)
		now, err := f.Fingerprint()
		must(t, err)
		equal(t, "the same fingerprint after "+step.name, now == first, step.isOriginal)
		equal(t, "the same bytes after "+step.name, bytes.Equal(n.bytes(), original), step.isOriginal)
	}
	must(t, f.Close())
	equal(t, "the pruned allocation", n.alloc("batch"), nil)
}

func TestReplaceThroughASymlink(t *testing.T) {
	n := captured(t, newestRelease)
	dir, other := filepath.Dir(n.path), t.TempDir()
	link, src := filepath.Join(other, "state.db"), filepath.Join(other, "src")
	must(t, errors.Join(os.Symlink(n.path, link), os.Chmod(n.path, 0o640), os.WriteFile(src, nil, 0o600),
		os.WriteFile(filepath.Join(dir, ".state.db.statedoctor-123"), []byte("of a killed run"), 0o600)))
	if os.Geteuid() == 0 {
		must(t, os.Chown(n.path, 1234, 5678))
	}
	var before, after unix.Stat_t
	must(t, unix.Stat(n.path, &before))

	reader, err := Open(link, Live)
	must(t, err)
	replace := func(f *File) error { return f.Replace(src) }
	wantError(t, "with a reader", with(t, link, Exclusive, replace), ErrLocked)
	must(t, errors.Join(reader.Close(), with(t, link, Exclusive, replace), unix.Lstat(n.path, &after)))
	equal(t, "mode and owner", []uint32{after.Mode, after.Uid, after.Gid}, []uint32{before.Mode, before.Uid, before.Gid})
	equal(t, "size", after.Size, 0)
	equal(t, "beside the file", namesIn(t, dir), []string{"state.db"})
	equal(t, "beside the link", namesIn(t, other), []string{"src", "state.db"})
}

func TestReplaceSparesAHardLink(t *testing.T) {
	n := captured(t, newestRelease)
	before, src := n.bytes(), n.rebuilt().path
	must(t, os.Link(n.path, n.path+".snapshot"))
	if err := with(t, n.path, Exclusive, func(f *File) error { return f.Replace(src) }); err == nil || !bytes.Equal(n.bytes(), before) {
		t.Errorf("got %v, or the file changed", err)
	}
}

// startWaiter starts an agent, and returns once it has the file open. When it
// gets the lock it commits a bucket named "waiter".
func startWaiter(path string) (outcome chan error) {
	opened, outcome := make(chan struct{}), make(chan error, 1)
	go func() {
		db, err := bolt.Open(path, 0o600, &bolt.Options{
			Timeout: time.Minute,
			OpenFile: func(name string, flag int, mode os.FileMode) (*os.File, error) {
				defer close(opened)
				return os.OpenFile(name, flag, mode)
			},
		})
		if err == nil {
			err = errors.Join(db.Update(func(tx *bolt.Tx) error {
				_, err := tx.CreateBucket([]byte("waiter"))
				return err
			}), db.Close())
		}
		outcome <- err
	}()
	<-opened
	return outcome
}

func TestAWaitingAgentKeepsItsWrites(t *testing.T) {
	n := captured(t, newestRelease)
	src := n.rebuilt().path
	var outcome chan error
	wantError(t, "replace", with(t, n.path, Exclusive, func(f *File) error {
		outcome = startWaiter(n.path)
		return f.Replace(src)
	}), ErrLocked)
	must(t, <-outcome)
	equal(t, "buckets", n.read().UnknownBuckets, []string{"waiter"})
}

func TestAnAgentThatArrivesAtTheLastMomentCannotCommit(t *testing.T) {
	for _, empty := range []bool{false, true} {
		n := captured(t, newestRelease)
		src := n.rebuilt().path
		if empty {
			n.Cut(0)
		}
		var outcome chan error
		must(t, with(t, n.path, Exclusive, func(f *File) error {
			return f.retire(func() error {
				outcome = startWaiter(n.path)
				return os.Rename(src, n.path)
			})
		}))
		if <-outcome == nil {
			t.Error("the agent committed to a file that has no name")
		}
	}
}

func TestCreateAndRemove(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "state.db")
	f, err := Create(path)
	must(t, err)
	defer f.Close()
	wantError(t, "open", tryOpen(path, Shared), ErrLocked)
	_, err = Create(path)
	wantError(t, "create again", err, fs.ErrExist)
	must(t, f.Apply([]Edit{Delete(Path{"nothing"})}))
	state, err := f.Read(ReadOptions{})
	must(t, err)
	if state.Schema != 2 || len(state.Damage)+len(state.BadRecords) > 0 {
		t.Errorf("%+v", state)
	}
	info, err := os.Stat(path)
	must(t, err)
	equal(t, "mode", info.Mode(), 0o600)
	equal(t, "files", namesIn(t, dir), []string{"state.db"})
	must(t, f.Remove())
	equal(t, "files", namesIn(t, dir), nil)
}

// A limit on file size fails writes as a full disk does, and needs no root.
func TestAFullDiskLeavesTheOldStateAndNoLitter(t *testing.T) {
	// The limit is for a whole process, so the test gets its own.
	const inChild = "BOLTSTATE_TEST_FULL_DISK"
	if os.Getenv(inChild) == "" {
		child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), inChild+"=1")
		if out, err := child.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("--- PASS")) {
			t.Fatalf("%v: %s", err, out)
		}
		return
	}
	n := captured(t, newestRelease)
	dir, src, want := filepath.Dir(n.path), n.rebuilt().path, n.Records()
	files, id := namesIn(t, dir), n.Allocs["bridge"]
	edit := WriteAlloc(id, bytes.Replace(n.serverCopy(id), []byte("{"), []byte(`{"X": "`+string(bytes.Repeat([]byte("x"), 1<<20))+`",`), 1))
	signal.Ignore(unix.SIGXFSZ)
	var usual unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &usual))

	for _, room := range []uint64{0, 5000, 18000} {
		for name, write := range map[string]func(*File) error{
			"apply":   func(f *File) error { return f.Apply([]Edit{edit}) },
			"rebuild": func(f *File) error { return f.Rebuild(filepath.Join(dir, "new"), nil) },
			"replace": func(f *File) error { return f.Replace(src) },
			"create":  func(*File) error { _, err := Create(filepath.Join(dir, "new")); return err },
		} {
			must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: room, Max: usual.Max}))
			err := with(t, n.path, Exclusive, write)
			must(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &usual))
			if err == nil {
				t.Fatalf("%s worked in %d bytes", name, room)
			}
			equal(t, "files after "+name, namesIn(t, dir), files)
			equal(t, "records after "+name, n.Records(), want)
			equal(t, "damage after "+name, n.read().Damage, nil)
		}
	}
}
