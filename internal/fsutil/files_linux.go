package fsutil

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// openPlain are the flags that keep an open from following a symlink or blocking on a pipe.
const openPlain = unix.O_NOFOLLOW | unix.O_NONBLOCK

// Owner returns the user and the group that own a file.
func Owner(info fs.FileInfo) (uid, gid int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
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

// MountID tells mounts apart where device numbers cannot: binds of one filesystem.
func MountID(fd int) (int, error) {
	info, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(fd))
	if err != nil {
		// Not wrapped: a missing /proc must not read as a missing subject.
		return 0, errors.New("cannot tell mounts apart: " + err.Error())
	}
	_, rest, _ := strings.Cut(string(info), "mnt_id:")
	id, _, _ := strings.Cut(rest, "\n")
	return strconv.Atoi(strings.TrimSpace(id))
}

func mountOf(path string) (int, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	return MountID(fd)
}

// FreeSpace returns how many bytes a task can still write to the filesystem
// that holds path, and that filesystem's size.
func FreeSpace(path string) (free, total int64, err error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(path, &stat); err != nil {
		return 0, 0, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	return int64(stat.Bavail) * stat.Frsize, int64(stat.Blocks) * stat.Frsize, nil
}
