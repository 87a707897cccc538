package fsutil

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
)

// ReadFile reads a file of at most limit bytes.
func ReadFile(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return ReadAll(f, path, limit)
}

// ErrTooLarge marks input that is beyond a limit.
var ErrTooLarge = errors.New("larger than the limit")

func tooLarge(limit int64) error {
	if limit >= 1<<20 {
		return fmt.Errorf("%w of %d MiB", ErrTooLarge, limit>>20)
	}
	return fmt.Errorf("%w of %d KiB", ErrTooLarge, limit>>10)
}

// readAtOnce is how much of a stream ReadAll holds without knowing its size.
const readAtOnce = 8 << 20

// ReadAll reads a named stream of at most limit bytes. It refuses a longer one without holding it.
func ReadAll(r io.Reader, name string, limit int64) ([]byte, error) {
	data, err := readAll(r, limit)
	if errors.Is(err, ErrTooLarge) || errors.Is(err, errSpoolFull) {
		return nil, fmt.Errorf("%s is %w", name, err)
	}
	return data, err
}

func readAll(r io.Reader, limit int64) ([]byte, error) {
	size, _ := sizeOf(r)
	if size > limit {
		return nil, tooLarge(limit)
	}
	// A file may grow, and one in /proc gives its size as 0.
	held := min(max(size, readAtOnce), limit)
	head := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	switch n, err := head.ReadFrom(io.LimitReader(r, held+1)); {
	case n > limit:
		return nil, tooLarge(limit)
	case n <= held || err != nil:
		return head.Bytes(), err
	}
	kept := newSpool()
	size, err := io.Copy(kept, io.LimitReader(io.MultiReader(head, r), limit+1))
	if size > limit {
		return nil, tooLarge(limit)
	} else if err != nil {
		return nil, err
	}
	return readExactly(kept.replay, size)
}

func readExactly(open func() (io.Reader, error), size int64) ([]byte, error) {
	r, err := open()
	if err != nil {
		return nil, err
	}
	data := make([]byte, size)
	_, err = io.ReadFull(r, data)
	return data, err
}

// sizeOf knows the size of a regular file.
func sizeOf(r io.Reader) (size int64, known bool) {
	if file, ok := r.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return info.Size(), true
		}
	}
	return 0, false
}

// ReadBeneath reads a regular file in a tree that a task can write, and follows no symlink out of it.
func ReadBeneath(dir, name string, limit int64) ([]byte, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	// Opening a device can do something by itself, and opening a pipe would wait.
	if info, err := root.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(err, errors.New("not a regular file"))
	}
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadAll(file, name, limit)
}
