package mounts

import (
	"errors"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// bornAt is when a file was made. It is zero if its filesystem does not say.
func bornAt(path string) time.Time {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &stat) != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return time.Time{}
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec))
}

// isStale reports whether a remote filesystem has lost its server or daemon. Unlike stat, statfs is not answered from a cache.
func isStale(path string) bool {
	err := unix.Statfs(path, new(unix.Statfs_t))
	return slices.ContainsFunc([]error{unix.ENOTCONN, unix.ESTALE, unix.EIO, unix.EHOSTDOWN, unix.ECONNABORTED}, func(dead error) bool { return errors.Is(err, dead) })
}
