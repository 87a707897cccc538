//go:build !linux

package fsutil

import (
	"context"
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

func mountOf(path string) (int, error) {
	_, err := os.Lstat(path)
	return 0, err
}

// SpaceOf needs Linux.
func SpaceOf(string) (Space, error) { return Space{}, errors.ErrUnsupported }

// Freeable needs Linux.
func Freeable(context.Context, string) Usage { return Usage{Partial: true} }

// LockDir locks nothing: only on Linux is a directory ever deleted.
func LockDir(string) (unlock func(), err error) { return func() {}, nil }
