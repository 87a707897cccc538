package fsutil

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// LockDir takes a directory's lock without waiting (ErrLocked). The kernel frees it however the process
// ends. If the last holder deleted the directory, the error is fs.ErrNotExist.
func LockDir(path string) (unlock func(), err error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	// Any other failure is a filesystem with no locks on directories, such as NFS, which must not prevent a repair.
	if err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); errors.Is(err, unix.EWOULDBLOCK) {
		return nil, errors.Join(ErrLocked, dir.Close())
	}
	held, err := dir.Stat()
	if now, gone := os.Stat(path); err != nil || gone != nil || !os.SameFile(held, now) {
		return nil, errors.Join(&fs.PathError{Op: "lock", Path: path, Err: fs.ErrNotExist}, dir.Close())
	}
	return func() {
		// A child that is about to be executed still shares the descriptor, so closing it is not enough.
		_ = unix.Flock(int(dir.Fd()), unix.LOCK_UN)
		_ = dir.Close()
	}, nil
}
