//go:build !linux

package fsutil

import (
	"context"
	"errors"
)

// Filesystem needs Linux.
func Filesystem(string) (device uint64, freeInodes, inodes int64, err error) {
	return 0, 0, 0, errors.ErrUnsupported
}

// Freeable needs Linux.
func Freeable(context.Context, string) Usage { return Usage{Partial: true} }
