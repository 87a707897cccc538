package fsutil

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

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

// TreeSize adds up the sizes of the regular files under path, looking at no more than
// maxEntries entries. It follows no symlink and enters no mount.
func TreeSize(path string, maxEntries int) (size int64, complete bool, err error) {
	home, err := mountOf(path)
	if err != nil {
		return 0, false, err
	}
	complete = true
	err = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if maxEntries--; maxEntries < 0 {
			complete = false
			return fs.SkipAll
		}
		if entry.IsDir() {
			id, err := mountOf(name)
			if err == nil && id != home {
				return fs.SkipDir
			}
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Mode().IsRegular() {
			size += info.Size()
		}
		return err
	})
	return size, complete && err == nil, err
}
