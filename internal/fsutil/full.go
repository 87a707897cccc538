package fsutil

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// RunDir is statedoctor's own folder in memory. It has room when the disks have none, and a reboot empties it.
const RunDir = "/run/statedoctor"

// NoRoom reports whether a write failed because its disk is out of space, inodes or quota, or is read-only.
func NoRoom(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || errors.Is(err, syscall.EROFS)
}

// MkdirScratch makes a private folder for short-lived files, off the disks if it can. The caller removes it.
func MkdirScratch(name string) (string, error) {
	if dir, err := os.MkdirTemp(filepath.Dir(RunDir), "statedoctor-"+name+"-"); err == nil {
		return dir, nil
	}
	return os.MkdirTemp("", "statedoctor-"+name+"-")
}

// ReplaceSmall is WriteFile for a small file that is already there. If the disk has no room
// for a second copy, it writes over the blocks that the file has, which is not atomic.
func ReplaceSmall(path string, mode fs.FileMode, data []byte) error {
	err := WriteFile(path, mode, data)
	if NoRoom(err) && overwrite(path, data) == nil {
		return nil
	}
	return err
}

func overwrite(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|openPlain, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	// Only the part past the old end can need a new block, so it goes first, while the old content is whole.
	old := min(info.Size(), int64(len(data)))
	if _, err := file.WriteAt(data[old:], old); err != nil {
		return errors.Join(err, file.Truncate(info.Size()))
	}
	if _, err := file.WriteAt(data[:old], 0); err != nil {
		return err
	}
	return errors.Join(file.Truncate(int64(len(data))), file.Sync())
}
