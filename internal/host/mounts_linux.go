package host

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

func parseMounts(r io.Reader) (mountTable, error) {
	infos, err := mountinfo.GetMountsFromReader(r, nil)
	table := make(mountTable, len(infos))
	for i, m := range infos {
		table[i] = mountEntry{
			id:     m.ID,
			parent: m.Parent,
			from:   location{m.Major, m.Minor, strings.TrimSuffix(m.Root, "//deleted")},
			point:  m.Mountpoint,
			fsType: m.FSType,
		}
		for tag := range strings.FieldsSeq(m.Optional) {
			switch name, group, _ := strings.Cut(tag, ":"); name {
			case "shared":
				table[i].peers = group
			case "master":
				table[i].master = group
			}
		}
	}
	return table, err
}

// pathOnly opens a name for its identity alone, and does not follow a last symlink.
const pathOnly = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC

func fdPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// mountID tells mounts apart where device numbers cannot: binds of one filesystem.
func mountID(fd int) (int, error) {
	info, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(fd))
	if err != nil {
		// Not wrapped: a missing /proc must not read as a missing subject.
		return 0, errors.New("cannot tell mounts apart: " + err.Error())
	}
	return strconv.Atoi(field(info, "mnt_id:"))
}

func mountAt(dir int, name string) (int, error) {
	fd, err := unix.Openat(dir, name, pathOnly, 0)
	if err != nil {
		return 0, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	defer unix.Close(fd)
	return mountID(fd)
}

func mountOf(path string) (int, error) { return mountAt(unix.AT_FDCWD, path) }

// unmount unmounts m, and nothing else: if its path now leads elsewhere, because it is
// hidden, gone or behind a symlink, unmount reports false.
func unmount(m mountEntry) (bool, error) {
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
		return false, fmt.Errorf("unmount %s: %w: %w", m.point, err, ErrMounted)
	}
	return true, nil
}

// makePrivate stops unmounts inside m from spreading. Like unmount, it reports false if m is out of reach.
func makePrivate(m mountEntry) (bool, error) {
	fd, err := unix.Open(m.point, pathOnly, 0)
	if err != nil {
		return false, unlessUnreachable(err, m)
	}
	defer unix.Close(fd)
	if id, err := mountID(fd); err != nil || id != m.id {
		return false, err
	}
	if err := unix.Mount("", fdPath(fd), "", unix.MS_PRIVATE, ""); err != nil {
		return false, fmt.Errorf("make %s private: %w", m.point, err)
	}
	return true, nil
}

func unlessUnreachable(err error, m mountEntry) error {
	if err == nil || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil
	}
	return fmt.Errorf("reach the mount at %s: %w", m.point, err)
}
