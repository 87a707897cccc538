package boltstate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/statedoctor/statedoctor/internal/fsutil"
)

// newTemp makes a locked file that is to become the target, and removes those of runs that were killed.
func newTemp(target string) (*fsutil.Temp, error) {
	if err := fsutil.RemoveTemps(target); err != nil {
		return nil, err
	}
	temp, err := fsutil.NewTemp(target)
	if err != nil {
		return nil, err
	}
	if err := lock(temp.File, Exclusive); err != nil {
		temp.Discard()
		return nil, err
	}
	return temp, nil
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
	defer temp.Discard()
	if os.Geteuid() == 0 {
		uid, gid, _ := ownership(dir)
		if err := temp.Chown(uid, gid); err != nil {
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
	f := &File{name: path, path: path, mode: Exclusive, file: diskFile{temp.Take()}}
	if err := cmp.Or(os.Remove(f.file.Name()), fsutil.SyncDir(filepath.Dir(path))); err != nil {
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
	defer temp.Discard()
	uid, gid, _ := ownership(old)
	err = temp.Fill(fsutil.Attributes{Mode: old.Mode(), UID: uid, GID: gid}, func(w io.Writer) error {
		_, err := io.Copy(w, src)
		return err
	})
	if err != nil {
		return err
	}
	return f.retire(func() error {
		err := os.Rename(temp.Name(), f.path)
		switch {
		case errors.Is(err, syscall.EBUSY):
			return errors.New("the file is itself a mount point, so it cannot be replaced; mount its directory instead")
		case err == nil:
			f.file, f.verified = diskFile{temp.Take()}, nil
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
	if err := fsutil.RemoveTemps(f.path); err != nil {
		return err
	}
	return f.retire(func() error { return os.Remove(f.path) })
}

// retire runs unlink, which takes the file's name away. An agent that is waiting for the lock would go on to commit to
// a file that has no name. So this refuses while another process has the file open, and then spoils the old file.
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
	if err := fsutil.SyncDir(filepath.Dir(f.path)); err != nil {
		return err
	}
	// An agent that opened the file since the check above gets the lock next.
	// bbolt would initialise an empty file, but refuses one of a single byte,
	// so that agent exits and its next start opens the new file.
	return old.Truncate(1)
}
