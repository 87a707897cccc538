package fsutil

import (
	"errors"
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
