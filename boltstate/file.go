package boltstate

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/statedoctor/statedoctor/boltstate/internal/pages"
)

// Mode is how Open locks a file.
type Mode int

// The modes of Open.
const (
	// Shared is for reading a stopped agent's file. An agent that starts
	// meanwhile waits 5 s for Close and then exits.
	Shared Mode = iota
	// Exclusive also allows writing. The lock is held until Close.
	Exclusive
	// Live takes no lock, and reads beside a running agent without delaying it.
	Live
)

// File is an open state.db. It is not safe for concurrent use.
type File struct {
	// name is the path as given, and path the same with symlinks resolved.
	name, path string
	mode       Mode
	file       diskFile
	// verified has the metas of the last transaction known to be undamaged.
	verified *[2]pages.Meta
}

// diskFile is an open file as a source.
type diskFile struct{ *os.File }

func (f diskFile) Size() (int64, error) {
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// Open opens an existing file. It never creates one, and never waits for the
// lock: it returns ErrLocked. It does not look at the content; Read does.
func Open(path string, mode Mode) (*File, error) {
	// The file may be replaced between the open and the lock.
	for range 5 {
		f := &File{name: path, mode: mode}
		if err := f.open(); err != nil {
			return nil, err
		}
		if f.stillNamed() {
			return f, nil
		}
		f.Close()
	}
	return nil, fmt.Errorf("%s: %w", path, ErrLocked)
}

func (f *File) open() (err error) {
	flag := os.O_RDONLY
	if f.mode == Exclusive {
		flag = os.O_RDWR
	}
	if f.file.File, err = openRegular(f.name, flag); err != nil {
		return err
	}
	if f.path, err = filepath.EvalSymlinks(f.name); err == nil && f.mode != Live {
		err = lock(f.file.File, f.mode)
	}
	if err != nil {
		f.Close()
	}
	return f.wrap(err)
}

// openRegular refuses a FIFO or a device before opening it, which could block
// or have effects, and once more afterwards in case it was swapped in.
func openRegular(path string, flag int) (*os.File, error) {
	regular := func(info fs.FileInfo, err error) error {
		switch {
		case err != nil:
			return err
		case info.IsDir():
			return fmt.Errorf("%s is a directory, %w", path, ErrNotRegular)
		case !info.Mode().IsRegular():
			return fmt.Errorf("%s is a pipe, socket or device, %w", path, ErrNotRegular)
		}
		return nil
	}
	if err := regular(os.Stat(path)); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, flag|openNonblocking, 0)
	if err != nil {
		return nil, err
	}
	if err := regular(file.Stat()); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

func (f *File) stillNamed() bool { return f.isAt(f.name) }

func (f *File) isAt(path string) bool {
	opened, err := f.file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(path)
	return err == nil && os.SameFile(opened, named)
}

// wrap names the file in an error that does not name one yet.
func (f *File) wrap(err error) error {
	if _, named := errors.AsType[*fs.PathError](err); err == nil || named {
		return err
	}
	return fmt.Errorf("%s: %w", f.name, err)
}

// Close releases the lock.
func (f *File) Close() error { return f.file.Close() }

// CopyTo writes the file byte for byte, damaged or not. It needs a lock.
func (f *File) CopyTo(w io.Writer) error {
	if f.mode == Live {
		return f.wrap(errors.New("a copy made without a lock could be torn"))
	}
	_, err := io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(f.file, 0, math.MaxInt64), make([]byte, 1<<20))
	return err
}

// Fingerprint identifies a file's last commit. Compare with ==. A byte copy
// has the fingerprint of its original.
type Fingerprint struct {
	TxID uint64 `json:"tx_id"`
	Sum  string `json:"sum"`
}

// Fingerprint reads only the meta pages, one of which every commit changes.
func (f *File) Fingerprint() (Fingerprint, error) {
	s, err := pages.TakeSnapshot(f.file)
	if err != nil {
		return Fingerprint{}, f.wrap(err)
	}
	sum := sha256.Sum256(append(s.Metas[0][:], s.Metas[1][:]...))
	return Fingerprint{TxID: s.TxID(), Sum: hex.EncodeToString(sum[:16])}, nil
}
