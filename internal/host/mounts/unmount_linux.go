package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/statedoctor/statedoctor/internal/fsutil"
)

// pathOnly opens a name for its identity alone, and does not follow a last symlink.
const pathOnly = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

func mountAt(dir int, name string) (int, error) {
	fd, err := unix.Openat(dir, name, pathOnly, 0)
	if err != nil {
		return 0, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	defer unix.Close(fd)
	return fsutil.MountID(fd)
}

// unmount unmounts m, and nothing else: if its path now leads elsewhere, because it is
// hidden, gone or behind a symlink, unmount reports false.
func unmount(m Entry) (bool, error) {
	dir, err := unix.Open(filepath.Dir(m.point), pathOnly|unix.O_DIRECTORY, 0)
	if err != nil {
		return false, unlessUnreachable(err, m)
	}
	defer unix.Close(dir)
	name := filepath.Base(m.point)
	if id, err := mountAt(dir, name); err != nil || id != m.id {
		return false, unlessUnreachable(err, m)
	}
	if err := unix.Unmount(fdPath(dir)+"/"+name, unix.UMOUNT_NOFOLLOW); err != nil {
		return false, fmt.Errorf("unmount %s: %w: %w", m.point, err, fsutil.ErrMounted)
	}
	return true, nil
}

// makePrivate stops unmounts inside m from spreading. Like unmount, it reports false if m is out of reach.
func makePrivate(m Entry) (bool, error) {
	fd, err := unix.Open(m.point, pathOnly, 0)
	if err != nil {
		return false, unlessUnreachable(err, m)
	}
	defer unix.Close(fd)
	if id, err := fsutil.MountID(fd); err != nil || id != m.id {
		return false, err
	}
	if err := unix.Mount("", fdPath(fd), "", unix.MS_PRIVATE, ""); err != nil {
		return false, fmt.Errorf("make %s private: %w", m.point, err)
	}
	return true, nil
}

func unlessUnreachable(err error, m Entry) error {
	if err == nil || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil
	}
	return fmt.Errorf("reach the mount at %s: %w", m.point, err)
}

func rmdir(path string) error { return unix.Rmdir(path) }
