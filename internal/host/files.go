package host

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

const maxSmallFile = 1 << 20

// SaveFile reads a regular file of at most 1 MiB. A missing one gives fs.ErrNotExist.
func SaveFile(path string) (SavedFile, error) {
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
	content, err := io.ReadAll(io.LimitReader(file, maxSmallFile+1))
	if err != nil {
		return SavedFile{}, err
	}
	if len(content) > maxSmallFile {
		return SavedFile{}, fmt.Errorf("%s is larger than 1 MiB", path)
	}
	uid, gid := fileOwner(info)
	return SavedFile{Path: path, Content: content, Mode: uint32(info.Mode().Perm()), UID: uid, GID: gid, ModTime: info.ModTime()}, nil
}

// RestoreFile puts a saved file back, whole or not at all. It never replaces a different
// file (ErrChanged) and never creates a directory (fs.ErrNotExist).
func RestoreFile(f SavedFile) error {
	if present, err := SaveFile(f.Path); err == nil {
		if !bytes.Equal(present.Content, f.Content) {
			return fmt.Errorf("%s has other content: %w", f.Path, ErrChanged)
		}
		return nil
	} else if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// The name is fixed so that the next attempt clears away what a killed one left.
	temp := filepath.Join(filepath.Dir(f.Path), "."+filepath.Base(f.Path)+".statedoctor")
	if err := os.Remove(temp); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer os.Remove(temp)
	if err := writeNew(temp, f); err != nil {
		return fmt.Errorf("write %s: %w", f.Path, err)
	}
	return move(temp, f.Path)
}

func writeNew(path string, f SavedFile) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Write(f.Content); err != nil {
		return err
	}
	if f.UID >= 0 {
		if err := file.Chown(f.UID, f.GID); err != nil {
			return err
		}
	}
	if err := file.Chmod(fs.FileMode(f.Mode).Perm()); err != nil {
		return err
	}
	if err := os.Chtimes(path, time.Time{}, f.ModTime); err != nil {
		return err
	}
	return file.Sync()
}

func removeFile(path string) error {
	if err := os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

// poll calls try until it is done, fails, or the time is up.
func poll(ctx context.Context, limit time.Duration, try func() (done bool, err error)) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		if done, err := try(); done || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}
