package fsutil

import (
	"cmp"
	"os"
)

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
