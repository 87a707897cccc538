package fsutil

import (
	"cmp"
	"context"
	"io/fs"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// SpaceOf measures the filesystem that holds path.
func SpaceOf(path string) (Space, error) {
	var file unix.Stat_t
	var stat unix.Statfs_t
	if err := cmp.Or(unix.Stat(path, &file), unix.Statfs(path, &stat)); err != nil {
		return Space{}, &fs.PathError{Op: "statfs", Path: path, Err: err}
	}
	return Space{
		Device: file.Dev, Free: int64(stat.Bavail) * stat.Frsize, Total: int64(stat.Blocks) * stat.Frsize,
		FreeInodes: int64(stat.Ffree), Inodes: int64(stat.Files),
	}, nil
}

// Freeable adds up the blocks and inodes that deleting path would give back. A file with
// another link, as in a chroot, gives none. It follows no symlink and enters no mount.
// What it cannot read, or has not reached when ctx ends, is left out.
func Freeable(ctx context.Context, path string) (u Usage) {
	home, err := mountOf(path)
	if err != nil {
		return Usage{Partial: true}
	}
	_ = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if ctx.Err() != nil {
			u.Partial = true
			return fs.SkipAll
		}
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		if err != nil {
			u.Partial = true
			return nil //nolint:nilerr // A running task's files come and go.
		}
		if info.IsDir() {
			if id, err := mountOf(name); err != nil || id != home {
				return fs.SkipDir
			}
		}
		if stat := info.Sys().(*syscall.Stat_t); info.IsDir() || stat.Nlink == 1 {
			bytes := stat.Blocks * 512
			u.Bytes, u.Inodes = u.Bytes+bytes, u.Inodes+1
			if info.Mode().IsRegular() && bytes > u.LargestBytes {
				u.Largest, u.LargestBytes, u.LargestInode = name, bytes, stat.Ino
			}
		}
		return nil
	})
	return u
}
