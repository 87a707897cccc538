package host

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// openPlain are the flags that keep an open from following a symlink or blocking on a pipe.
const openPlain = unix.O_NOFOLLOW | unix.O_NONBLOCK

func fileOwner(info fs.FileInfo) (uid, gid int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}

func rmdir(path string) error { return unix.Rmdir(path) }

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}

// renameNew renames, and gives fs.ErrExist rather than replace anything.
func renameNew(from, to string) error {
	switch err := unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE); {
	case err == nil:
		return nil
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.ENOSYS):
		return renameIfFree(from, to)
	default:
		return &os.LinkError{Op: "rename", Old: from, New: to, Err: err}
	}
}

// lockReservations takes host-local's lock on dir, creating the lock file as host-local would.
func (h *Host) lockReservations(ctx context.Context, dir string) (unlock func(), err error) {
	const maxWait = 10 * time.Second
	file, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDONLY|os.O_CREATE|openPlain, 0o640)
	if err != nil {
		return nil, err
	}
	err = poll(ctx, maxWait, func() (bool, error) {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, unix.EINTR) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("wait for the lock on %s: %w", file.Name(), err)
	}
	return func() { file.Close() }, nil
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
	home, err := mountID(dir)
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
	fd, err := unix.Openat(parent, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return removeError(path, err)
	}
	dir := os.NewFile(uintptr(fd), path)
	defer dir.Close()
	if id, err := mountID(fd); err != nil {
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
