package fsutil

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// OpenDirAt opens the folder that has this name in parent. A symlink there is an error. What is done
// through the result stays in that folder, whatever its name leads to afterwards.
func OpenDirAt(parent *os.File, name string) (*os.File, error) {
	return openDirAt(int(parent.Fd()), filepath.Join(parent.Name(), name))
}

func openDirAt(parent int, path string) (*os.File, error) {
	fd, err := unix.Openat(parent, filepath.Base(path), unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// EmptyDir is RemoveTree for all that is in an open folder. It syncs the folder if it held anything.
func EmptyDir(dir *os.File) error {
	names, err := dir.Readdirnames(0)
	if len(names) == 0 {
		return err
	}
	home, err := MountID(int(dir.Fd()))
	if err != nil {
		return err
	}
	for _, name := range names {
		err = errors.Join(err, removeAt(int(dir.Fd()), filepath.Join(dir.Name(), name), home, 0))
	}
	return errors.Join(err, dir.Sync())
}

// maxTreeDepth bounds RemoveTree, which holds a descriptor for each level.
const maxTreeDepth = 900

// RemoveTree deletes path and all beneath it, to a depth of 900. It never follows a symlink and
// never crosses a mount, a bind of the same filesystem included: it stops there with ErrMounted.
func RemoveTree(path string) error {
	path = filepath.Clean(path)
	if name := filepath.Base(path); name == "." || name == ".." || name == "/" {
		return fmt.Errorf("refusing to remove %q", path)
	}
	dir, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return removeError(path, err)
	}
	defer unix.Close(dir)
	home, err := MountID(dir)
	if err != nil {
		return err
	}
	return removeAt(dir, path, home, 0)
}

// removeAt works from open directories, so that swapping one for a symlink midway leads nowhere.
func removeAt(parent int, path string, home, depth int) error {
	name := filepath.Base(path)
	if err := unix.Unlinkat(parent, name, 0); !errors.Is(err, unix.EISDIR) {
		return removeError(path, err)
	}
	if depth == maxTreeDepth {
		return fmt.Errorf("%s is nested more than %d deep", name, maxTreeDepth)
	}
	dir, err := openDirAt(parent, path)
	if err != nil {
		return removeError(path, errors.Unwrap(err))
	}
	defer dir.Close()
	fd := int(dir.Fd())
	if id, err := MountID(fd); err != nil {
		return err
	} else if id != home {
		return fmt.Errorf("%s: %w", path, ErrMounted)
	}
	names, err := dir.Readdirnames(0)
	if err != nil {
		return err
	}
	for _, child := range names {
		if err := removeAt(fd, filepath.Join(path, child), home, depth+1); err != nil {
			return err
		}
	}
	return removeError(path, unix.Unlinkat(parent, name, unix.AT_REMOVEDIR))
}

func removeError(path string, err error) error {
	switch {
	case err == nil, errors.Is(err, unix.ENOENT):
		return nil
	case errors.Is(err, unix.EBUSY):
		return fmt.Errorf("%s: %w", path, ErrMounted)
	}
	return &fs.PathError{Op: "remove", Path: path, Err: err}
}
