//go:build !linux

package fsutil

import (
	"errors"
	"io/fs"
	"os"
)

const openPlain = 0

// Owner is known only on Linux.
func Owner(fs.FileInfo) (uid, gid int) { return -1, -1 }

func renameNew(from, to string) error { return renameIfFree(from, to) }

// RemoveTree needs Linux to tell where a mount begins.
func RemoveTree(string) error { return errors.ErrUnsupported }

// FreeSpace is known only on Linux.
func FreeSpace(string) (free, total int64, err error) { return 0, 0, errors.ErrUnsupported }

func mountOf(path string) (int, error) {
	_, err := os.Lstat(path)
	return 0, err
}
