// Package fsutil holds the file operations that several packages need to be
// bounded, atomic or durable.
package fsutil

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// Same reports whether two paths name one file, by any route. Paths that do not
// exist are the same if they are spelled alike.
func Same(a, b string) bool {
	if a == "" || b == "" {
		return false
	}
	if filepath.Clean(a) == filepath.Clean(b) {
		return true
	}
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// SyncDir makes a directory's entries durable.
func SyncDir(dir string) error {
	if runtime.GOOS == "windows" {
		return nil // Windows cannot sync a directory.
	}
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	return d.Sync()
}

// RemoveFile removes a file durably. One that is already gone is no error.
func RemoveFile(path string) error {
	if err := os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

var (
	// ErrChanged marks an operation that did nothing because its subject is no longer
	// what was observed: another owner, other content, an occupant, a running container.
	ErrChanged = errors.New("changed since it was observed")
	// ErrMounted marks an operation that was refused because of a mount.
	ErrMounted = errors.New("something is mounted there")
	// ErrLocked marks a directory whose lock another holds.
	ErrLocked = errors.New("it is locked")
)

// MkdirAll makes a directory and its missing parents, mode 0700, durably.
func MkdirAll(dir string) error {
	if present, err := Exists(dir); present || err != nil {
		return err
	}
	parent := filepath.Dir(dir)
	if err := MkdirAll(parent); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return SyncDir(parent)
}

// Move renames durably. It never replaces anything (ErrChanged).
func Move(from, to string) error {
	if err := renameNew(from, to); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists: %w", to, ErrChanged)
	} else if err != nil {
		return err
	}
	return errors.Join(SyncDir(filepath.Dir(to)), SyncDir(filepath.Dir(from)))
}

// renameIfFree is renameNew where the system has no atomic way.
func renameIfFree(from, to string) error {
	if taken, err := Exists(to); err != nil {
		return err
	} else if taken {
		return fs.ErrExist
	}
	return os.Rename(from, to)
}

// Exists reports whether path names anything, even a symlink that leads nowhere.
func Exists(path string) (bool, error) {
	_, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
