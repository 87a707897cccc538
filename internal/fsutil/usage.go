package fsutil

import (
	"io/fs"
	"path/filepath"
)

// Space is the size of a filesystem, and how much of it a task can still use.
type Space struct {
	Device      uint64
	Free, Total int64
	// Inodes is 0 if the filesystem has no limit on them.
	FreeInodes, Inodes int64
}

// Usage is what deleting a directory would give back.
type Usage struct {
	Bytes, Inodes int64
	// Partial says that there is more than was counted.
	Partial bool
	// Largest is the path of the file that would give the most, if there is one.
	Largest      string
	LargestBytes int64
	LargestInode uint64
}

// TreeSize adds up the sizes of the regular files under path, looking at no more than
// maxEntries entries. It follows no symlink and enters no mount.
func TreeSize(path string, maxEntries int) (size int64, complete bool, err error) {
	home, err := mountOf(path)
	if err != nil {
		return 0, false, err
	}
	complete = true
	err = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if maxEntries--; maxEntries < 0 {
			complete = false
			return fs.SkipAll
		}
		if entry.IsDir() {
			id, err := mountOf(name)
			if err == nil && id != home {
				return fs.SkipDir
			}
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Mode().IsRegular() {
			size += info.Size()
		}
		return err
	})
	return size, complete && err == nil, err
}
