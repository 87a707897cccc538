// Package laststart keeps the record of the agent's latest start.
package laststart

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

const (
	version  = 1
	fileName = "last-start.json"
	// spareDir is in memory, so it takes a record when the disk is full. A reboot
	// empties it, but is followed by a new start.
	spareDir = fsutil.RunDir
)

// Store is where one client's record is: in its data directory or, if that is
// unknown or cannot be written, under /run.
type Store struct {
	// Root is empty for the real machine.
	Root string
	// DataDir is empty if it is not known.
	DataDir string
	// spareOnly says that no client has used DataDir, so it may be a mistyped path.
	spareOnly bool
}

func (s Store) path() string      { return filepath.Join(s.DataDir, step.RunsDir, fileName) }
func (s Store) sparePath() string { return filepath.Join(s.Root, spareDir, fileName) }

// Read returns the record, or nil if there is none. The spare one comes first,
// since it is removed whenever the other is written.
func (s Store) Read() (*node.LastStart, error) {
	if spare := s.readSpare(); spare != nil || s.DataDir == "" {
		return spare, nil
	}
	return s.ReadOwn()
}

// ReadOwn is Read for a directory that was copied from another machine.
func (s Store) ReadOwn() (*node.LastStart, error) { return readFile(s.path()) }

// readSpare passes over the record of another client on this host.
func (s Store) readSpare() *node.LastStart {
	record, _ := readFile(s.sparePath())
	if record == nil || record.DataDir != "" && !fsutil.Same(record.DataDir, s.DataDir) {
		return nil
	}
	return record
}

func readFile(path string) (*node.LastStart, error) {
	file, err := fsutil.ReadSmall(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	record := new(node.LastStart)
	switch err := json.Unmarshal(file.Content, record); {
	case record.Version > version:
		return nil, fmt.Errorf("%s has version %d, which needs a newer statedoctor", path, record.Version)
	case err != nil || record.Version < 1:
		return nil, fmt.Errorf("%s is damaged", path)
	}
	return record, nil
}

// write puts the record in the data directory, which it never creates: that is for the agent to do.
func (s Store) write(record *node.LastStart) error {
	if s.DataDir == "" || s.spareOnly {
		return errors.New("the data directory is not known")
	}
	if err := writeFile(s.path(), record); err != nil {
		return err
	}
	// A write that took so long that a later record went to the spare leaves that one.
	if spare := s.readSpare(); spare != nil && !finishes(spare, record) {
		return os.Remove(s.sparePath())
	}
	return nil
}

// finishes reports whether later is the same start as earlier, with a hook finished that was not.
func finishes(later, earlier *node.LastStart) bool {
	done := func(after, before *node.HookRun) bool {
		return after != nil && before != nil && after.Time.Equal(before.Time) && before.Outcome == node.HookUnfinished && after.Outcome != node.HookUnfinished
	}
	return done(later.Prestart, earlier.Prestart) || done(later.Poststart, earlier.Poststart)
}

func (s Store) writeSpare(record *node.LastStart) error {
	if err := os.MkdirAll(filepath.Join(s.Root, spareDir), 0o700); err != nil {
		return err
	}
	return writeFile(s.sparePath(), record)
}

// writeFile does not sync, which on a busy disk could outlast prestart's budget.
func writeFile(path string, record *node.LastStart) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return fsutil.WriteUnsynced(path, append(data, '\n'))
}
