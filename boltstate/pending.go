package boltstate

import (
	"errors"
	"io"
)

// Mode is how a file is locked.
type Mode int

// The modes of Open.
const (
	// Shared keeps an agent from starting until Close.
	Shared Mode = iota
	// Exclusive also allows writing.
	Exclusive
	// Live takes no lock, and reads beside a running agent.
	Live
)

// File is an open state.db.
type File struct{}

// ReadOptions adjusts Read.
type ReadOptions struct {
	// Progress, if set, is called now and then, never concurrently, with the
	// allocations read so far and their total.
	Progress func(done, total int)
}

// Fingerprint changes with every commit. Compare with ==.
type Fingerprint struct {
	TxID uint64 `json:"tx_id"`
	Sum  string `json:"sum"`
}

// Open opens an existing file and never waits for its lock.
func Open(path string, mode Mode) (*File, error) { return nil, errors.ErrUnsupported }

// Create makes a valid, empty state.db of schema 3 and returns it as Exclusive; fs.ErrExist if there is one.
func Create(path string) (*File, error) { return nil, errors.ErrUnsupported }

// Remove deletes the file, to undo Create. Only Close may follow.
func (f *File) Remove() error { return errors.ErrUnsupported }

// Close releases the lock.
func (f *File) Close() error { return errors.ErrUnsupported }

// Read verifies and decodes the file. Damage is not an error.
func (f *File) Read(opts ReadOptions) (*State, error) { return nil, errors.ErrUnsupported }

// EventMessages returns, by task, the message of each of Task.Events.
func (f *File) EventMessages(allocID string) (map[string][]string, error) {
	return nil, errors.ErrUnsupported
}

// Dump streams every record as JSON.
func (f *File) Dump(w io.Writer, showSecrets bool) error { return errors.ErrUnsupported }

// CopyTo copies the file byte for byte.
func (f *File) CopyTo(w io.Writer) error { return errors.ErrUnsupported }

// Fingerprint identifies the last commit.
func (f *File) Fingerprint() (Fingerprint, error) { return Fingerprint{}, errors.ErrUnsupported }

// Apply makes the edits in order, in one transaction.
func (f *File) Apply(edits []Edit) error { return errors.ErrUnsupported }

// RestorePaths makes the paths equal to those in a backup, in one transaction.
func (f *File) RestorePaths(backupPath string, paths []Path) error { return errors.ErrUnsupported }

// Rebuild writes a new file of all that is reachable and the salvage of the kept allocations.
func (f *File) Rebuild(destPath string, keep []string) error { return errors.ErrUnsupported }

// Replace makes the content of srcPath the state.db. f then is the new file, still locked.
func (f *File) Replace(srcPath string) error { return errors.ErrUnsupported }
