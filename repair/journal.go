package repair

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/step"
)

const (
	journalVersion = 2
	journalName    = "journal.json"
	backupName     = "state.db"
	asideName      = "dirs"
	// maxJournalBytes is about twenty times what pruning 10,000 allocations writes.
	maxJournalBytes = 256 << 20
)

// journal is a run's record on disk. It is written and synced before the
// changes that it lists are made, so some of them may not have been; reverting
// one that was not made does nothing.
type journal struct {
	Version int       `json:"version"`
	ID      string    `json:"id"`
	Command string    `json:"command"`
	Started time.Time `json:"started"`
	// StateDB is the file that the run was made on.
	StateDB string   `json:"state_db"`
	Fixes   []string `json:"fixes"`
	// Origins has an entry for each of Fixes, except in the journals of earlier releases.
	Origins []gate.Origin `json:"origins,omitempty"`
	Steps   []step.Entry  `json:"steps"`
	// Live says that the run was made beside the agent, and left state.db alone.
	Live bool `json:"live,omitempty"`
	// BeganLive says that its first rounds were, and that the agent was stopped for the rest.
	BeganLive bool `json:"began_live,omitempty"`

	// Before and After identify state.db around the run; nil means that there was none.
	Before *boltstate.Fingerprint `json:"before"`
	After  *boltstate.Fingerprint `json:"after"`
	// Next is set during a write, to as much as is known of its result.
	Next   *boltstate.Fingerprint `json:"next,omitempty"`
	Backup *backup                `json:"backup,omitempty"`

	Finished bool `json:"finished"`
	Undone   bool `json:"undone,omitempty"`

	place
}

// backup describes the run's copy of state.db from before its first change.
type backup struct {
	SHA256 string `json:"sha256"`
	// Sound is false for the copy of a damaged file.
	Sound bool `json:"sound"`
}

// has reports whether any of the run's steps is of type S, and passes test if one is given.
func has[S step.Step](j *journal, test func(S) bool) bool {
	return slices.ContainsFunc(j.Steps, func(e step.Entry) bool {
		s, ok := e.Step.(S)
		return ok && (test == nil || test(s))
	})
}

// replacedDamage reports whether the run put a rebuilt file in place of a damaged one.
func (j *journal) replacedDamage() bool {
	return has(j, func(s step.Rebuild) bool { return s.Damaged })
}

func readJournal(p place) (*journal, error) {
	path := filepath.Join(p.dir, journalName)
	if p.hasSpare() {
		path = filepath.Join(p.spare, journalName)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	j := &journal{place: p}
	switch err := j.decode(file); {
	case j.Version > journalVersion:
		return nil, fmt.Errorf("%s has version %d, which needs a newer statedoctor", path, j.Version)
	case errors.Is(err, step.ErrUnknownKind):
		return nil, fmt.Errorf("%s needs a newer statedoctor: %w", path, err)
	case errors.Is(err, fsutil.ErrTooLarge):
		return nil, fmt.Errorf("%s is %w", path, err)
	case err != nil:
		return nil, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return j, nil
}

// decode holds the file in memory only once its outline shows that it is this run's journal.
func (j *journal) decode(file *os.File) error {
	document, err := fsutil.MeasureJSON(file, maxJournalBytes, nil)
	if err != nil {
		return err
	}
	var head struct {
		Version int    `json:"version"`
		ID      string `json:"id"`
	}
	err = json.Unmarshal(document.Outline, &head)
	if j.Version = head.Version; err != nil || head.Version < 1 || head.Version > journalVersion || head.ID != filepath.Base(j.dir) {
		return errors.New("it is not this run's journal")
	}
	data, err := document.Load()
	if err != nil {
		return err
	}
	stored := storedJournal{journal: j}
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	if !stored.upgrade() {
		return errors.New("a part of a change is missing")
	}
	return nil
}

// checksum is the SHA-256 of what passes through it.
type checksum struct{ hash.Hash }

func newChecksum() checksum { return checksum{sha256.New()} }

func (c checksum) String() string { return hex.EncodeToString(c.Sum(nil)) }

func (c checksum) tee(write func(io.Writer) error) func(io.Writer) error {
	return func(w io.Writer) error { return write(io.MultiWriter(w, c)) }
}

func (j *journal) backupPath() string { return filepath.Join(j.dir, backupName) }

// checkBackup makes sure that the run's backup is as it was written.
func (j *journal) checkBackup() error {
	same, err := j.matchesBackup(j.backupPath())
	if err == nil && !same {
		return fmt.Errorf("the backup %s has changed since it was made", j.backupPath())
	}
	return err
}

// matchesBackup reports whether a file has the bytes that the run backed up.
func (j *journal) matchesBackup(path string) (bool, error) {
	f, err := os.Open(path)
	if err != nil {
		return false, err
	}
	defer f.Close()
	sum := newChecksum()
	if _, err := io.Copy(sum, f); err != nil {
		return false, err
	}
	return j.Backup != nil && sum.String() == j.Backup.SHA256, nil
}

func (j *journal) readBackup() (*boltstate.State, error) {
	file, err := boltstate.Open(j.backupPath(), boltstate.Shared)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.Read(boltstate.ReadOptions{})
}
