package boltstate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// A tempFile is a new, locked file beside the one that it is to become.
type tempFile struct{ *os.File }

func tempPrefix(target string) string { return "." + filepath.Base(target) + ".statedoctor-" }

// removeTemps removes the temporary files of runs that were killed.
func removeTemps(target string) error {
	dir := filepath.Dir(target)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), tempPrefix(target)) {
			if err := os.Remove(filepath.Join(dir, entry.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func newTemp(target string) (*tempFile, error) {
	if err := removeTemps(target); err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(filepath.Dir(target), tempPrefix(target))
	if err != nil {
		return nil, err
	}
	temp := &tempFile{file}
	if err := lock(file, Exclusive); err != nil {
		temp.discard()
		return nil, err
	}
	return temp, nil
}

// discard removes and closes the file, unless it has been taken.
func (t *tempFile) discard() {
	if t.File != nil {
		os.Remove(t.Name())
		t.Close()
	}
}

// take hands over the open file, lock and all.
func (t *tempFile) take() diskFile {
	file := t.File
	t.File = nil
	return diskFile{file}
}

func (t *tempFile) chownLike(model fs.FileInfo) error {
	uid, gid, _ := ownership(model)
	return t.Chown(uid, gid)
}

func syncDirOf(path string) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// Create makes a valid state.db with no allocations, mode 0600, and returns it
// as Exclusive. The file appears whole and already locked. If one exists, or
// appears meanwhile, the error is fs.ErrExist. Its schema is 2, which every
// Nomad since 0.9 accepts. Made by root, it belongs to the directory's owner.
func Create(path string) (*File, error) {
	if _, err := os.Lstat(path); err == nil {
		return nil, &fs.PathError{Op: "create", Path: path, Err: fs.ErrExist}
	}
	dir, err := os.Stat(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	temp, err := newTemp(path)
	if err != nil {
		return nil, err
	}
	defer temp.discard()
	if os.Geteuid() == 0 {
		if err := temp.chownLike(dir); err != nil {
			return nil, err
		}
	}
	if err := build(temp.File, func(b *builder) error { return b.addVersion(portableSchema) }); err != nil {
		return nil, fmt.Errorf("create %s: %w", path, err)
	}
	// Unlike a rename, a link fails if an agent has made the file meanwhile.
	if err := os.Link(temp.Name(), path); err != nil {
		return nil, err
	}
	f := &File{name: path, path: path, mode: Exclusive, file: temp.take()}
	if err := cmp.Or(os.Remove(f.file.Name()), syncDirOf(path)); err != nil {
		// The caller would not know of the file, and so could never undo it.
		_, _ = f.Remove(), f.Close()
		return nil, err
	}
	return f, nil
}

// Replace makes a byte copy of srcPath the state.db, atomically and durably,
// with the old file's owner and mode. The source may be damaged or empty, and
// stays. Afterwards f is the new file, which was locked before it was visible.
// If another process has the old file open, as an agent waiting for the lock
// has, Replace changes nothing and returns ErrLocked.
func (f *File) Replace(srcPath string) error {
	if f.mode != Exclusive {
		return f.wrap(errNotExclusive)
	}
	old, err := f.file.Stat()
	if err != nil {
		return err
	}
	src, err := openRegular(srcPath, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer src.Close()
	temp, err := newTemp(f.path)
	if err != nil {
		return err
	}
	defer temp.discard()
	if _, err := io.Copy(temp.File, src); err != nil {
		return err
	}
	if err := cmp.Or(temp.chownLike(old), temp.Chmod(old.Mode()), temp.Sync()); err != nil {
		return err
	}
	return f.retire(func() error {
		err := os.Rename(temp.Name(), f.path)
		switch {
		case errors.Is(err, syscall.EBUSY):
			return errors.New("the file is itself a mount point, so it cannot be replaced; mount its directory instead")
		case err == nil:
			f.file, f.verified = temp.take(), nil
		}
		return err
	})
}

// Remove deletes the file durably, to undo Create, with the same care for a
// waiting agent as Replace. Only Close may follow.
func (f *File) Remove() error {
	if f.mode != Exclusive {
		return f.wrap(errNotExclusive)
	}
	// A Create that was killed at its end left the file a second name.
	if err := removeTemps(f.path); err != nil {
		return err
	}
	return f.retire(func() error { return os.Remove(f.path) })
}

// retire runs unlink, which takes the file's name away, so that no agent can
// go on to commit to a file that has no name.
func (f *File) retire(unlink func() error) error {
	old := f.file
	info, err := old.Stat()
	if err != nil {
		return err
	}
	if _, _, hardLinked := ownership(info); hardLinked {
		return f.wrap(errors.New("the file has another hard link, which replacing it would destroy; make that one a copy"))
	}
	if !f.isAt(f.path) {
		return f.wrap(errors.New("the file was moved or replaced while it was locked"))
	}
	if openElsewhere(old.File) {
		return f.wrap(ErrLocked)
	}
	if err := unlink(); err != nil {
		return f.wrap(err)
	}
	if f.file != old {
		defer old.Close()
	}
	// The old content may go only once a crash cannot bring its name back.
	if err := syncDirOf(f.path); err != nil {
		return err
	}
	// An agent that opened the file since the check above gets the lock next.
	// bbolt would initialise an empty file, but refuses one of a single byte,
	// so that agent exits and its next start opens the new file.
	return old.Truncate(1)
}
