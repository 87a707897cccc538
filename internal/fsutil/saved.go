package fsutil

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"
)

const maxSmallFile = 1 << 20

// ReadSmall reads a regular file of at most 1 MiB, with what RestoreFile needs to put it back.
// It refuses a symlink, and does not wait on a pipe. A missing file gives fs.ErrNotExist.
func ReadSmall(path string) (SavedFile, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|openPlain, 0)
	if err != nil {
		return SavedFile{}, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return SavedFile{}, err
	}
	if !info.Mode().IsRegular() {
		return SavedFile{}, fmt.Errorf("%s is not a regular file", path)
	}
	content, err := ReadAll(file, path, maxSmallFile)
	if err != nil {
		return SavedFile{}, err
	}
	uid, gid := Owner(info)
	return SavedFile{Path: path, Content: content, Mode: uint32(info.Mode().Perm()), UID: uid, GID: gid, ModTime: info.ModTime()}, nil
}

// RestoreFile puts a saved file back, whole or not at all. It never replaces a different
// file (ErrChanged) and never creates a directory (fs.ErrNotExist).
func RestoreFile(f SavedFile) error {
	if present, err := ReadSmall(f.Path); err == nil {
		if !bytes.Equal(present.Content, f.Content) {
			return fmt.Errorf("%s has other content: %w", f.Path, ErrChanged)
		}
		return nil
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	temp, err := newOnlyTemp(f.Path)
	if err != nil {
		return err
	}
	defer temp.Discard()
	attrs := Attributes{Mode: fs.FileMode(f.Mode).Perm(), UID: f.UID, GID: f.GID, ModTime: f.ModTime}
	if err := cmp.Or(temp.Fill(attrs, writing(f.Content)), temp.Close()); err != nil {
		return err
	}
	return Move(temp.Name(), f.Path)
}

// SavedFile is a small file, whole.
type SavedFile struct {
	Path    string    `json:"path"`
	Content []byte    `json:"content"`
	Mode    uint32    `json:"mode"`
	UID     int       `json:"uid"`
	GID     int       `json:"gid"`
	ModTime time.Time `json:"mod_time"`
}
