package fsutil

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// WriteAtomic makes path hold what write produces, durably. After a failure or
// a crash it holds its old content.
func WriteAtomic(path string, mode fs.FileMode, write func(io.Writer) error) error {
	temp, err := NewTemp(path)
	if err != nil {
		return err
	}
	defer temp.Discard()
	if err := temp.Fill(Attributes{Mode: mode, UID: -1}, write); err != nil {
		return err
	}
	return temp.Rename()
}

// WriteFile is WriteAtomic for bytes in hand.
func WriteFile(path string, mode fs.FileMode, data []byte) error {
	return WriteAtomic(path, mode, writing(data))
}

func writing(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

// A Temp is a new file, mode 0600, beside the one that it is to become. Its name
// ends in .tmp, which an agent that is loading a config directory ignores.
type Temp struct {
	*os.File
	target string
}

func tempPrefix(target string) string { return "." + filepath.Base(target) + ".statedoctor" }

// NewTemp makes a Temp whose name no other process has. Defer its Discard.
func NewTemp(target string) (*Temp, error) {
	file, err := os.CreateTemp(filepath.Dir(target), tempPrefix(target)+"-*.tmp")
	if err != nil {
		return nil, named(target, err)
	}
	return &Temp{file, target}, nil
}

// newOnlyTemp is NewTemp for a target that has one writer. The name is fixed, so it
// clears away what a killed run left without listing a directory that may be large.
func newOnlyTemp(target string) (*Temp, error) {
	name := filepath.Join(filepath.Dir(target), tempPrefix(target)+".tmp")
	if err := os.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, named(target, err)
	}
	return &Temp{file, target}, nil
}

// RemoveTemps removes every Temp of the target, such as those of runs that were killed.
func RemoveTemps(target string) error {
	dir, prefix := filepath.Dir(target), tempPrefix(target)
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			if err := os.Remove(filepath.Join(dir, entry.Name())); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// Attributes are what a file has besides its content.
type Attributes struct {
	Mode fs.FileMode
	// A negative UID leaves the owner and group as they are, and a zero ModTime the time.
	UID, GID int
	ModTime  time.Time
}

// Fill gives the file its content and attributes, and syncs it.
func (t *Temp) Fill(attrs Attributes, write func(io.Writer) error) error {
	w := bufio.NewWriter(t.File)
	err := write(w)
	if err == nil {
		err = w.Flush()
	}
	// A change of owner clears the setuid bit, so the mode comes after it.
	if err == nil && attrs.UID >= 0 {
		err = t.Chown(attrs.UID, attrs.GID)
	}
	if err == nil {
		err = t.Chmod(attrs.Mode)
	}
	if err == nil && !attrs.ModTime.IsZero() {
		err = os.Chtimes(t.Name(), time.Time{}, attrs.ModTime)
	}
	if err == nil {
		err = t.Sync()
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok && cause.Path == t.Name() {
		return named(t.target, err)
	}
	return err
}

// Rename closes the file, which must be synced, and durably puts it in place of the target.
func (t *Temp) Rename() error {
	// Windows cannot rename an open file.
	if err := t.Close(); err != nil {
		return named(t.target, err)
	}
	if err := os.Rename(t.Name(), t.target); err != nil {
		return err
	}
	t.File = nil
	return SyncDir(filepath.Dir(t.target))
}

// Take hands over the open file to a caller that has given it its name.
func (t *Temp) Take() *os.File {
	file := t.File
	t.File = nil
	return file
}

// Discard closes and removes the file, unless it has been renamed or taken.
func (t *Temp) Discard() {
	if t.File != nil {
		t.Close()
		os.Remove(t.Name())
	}
}

// named reports a failure under the file's own name, not the temporary one.
func named(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return &fs.PathError{Op: "write", Path: path, Err: cause.Err}
	}
	return err
}

// WriteUnsynced replaces a file that has one writer, with mode 0600. No reader
// sees a part of it, but a power loss may leave the file old or empty.
func WriteUnsynced(path string, data []byte) error {
	temp, err := newOnlyTemp(path)
	if err != nil {
		return err
	}
	defer temp.Discard()
	_, err = temp.Write(data)
	if err := cmp.Or(err, temp.Close()); err != nil {
		return named(path, err)
	}
	return os.Rename(temp.Name(), path)
}
