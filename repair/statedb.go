package repair

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/fsutil"
)

// Edit changes records of state.db. All edits of a round are one transaction.
func Edit(edits ...boltstate.Edit) Steps {
	steps := make(Steps, len(edits))
	for i, e := range edits {
		steps[i] = edit{e}
	}
	return steps
}

// Rebuild replaces a damaged state.db with a new file of what can be reached in
// it, and what was salvaged of the allocations in keep.
func Rebuild(keep []string) Steps { return Steps{rebuild{damaged: true, keep: keep}} }

// Compact replaces a sound state.db with a copy that has no free pages.
func Compact() Steps { return Steps{rebuild{}} }

type edit struct{ boltstate.Edit }

func (s edit) String() string {
	what := strings.Join(strings.Fields(fmt.Sprint(s.Op, " ", s.State, " ", s.Role)), " ")
	return "state.db: " + what + " " + s.Paths()[0].String()
}

func (edit) phase() phase { return phaseRecords }

func (s edit) prepare(r *Run) (change, error) {
	return change{Kind: kindRecords, Records: s.Paths()}, r.backUp(true)
}

// apply is for an edit on its own; a round goes through Run.commit.
func (s edit) apply(_ context.Context, r *Run, _ change) error {
	return r.commit([]boltstate.Edit{s.Edit})
}

type rebuild struct {
	damaged bool
	keep    []string
}

func (s rebuild) String() string { return "state.db: copy into a new file" }
func (rebuild) phase() phase     { return phaseRebuild }

func (s rebuild) prepare(r *Run) (change, error) {
	if s.damaged {
		return change{Kind: kindRebuilt}, r.backUp(false)
	}
	return change{Kind: kindCompacted}, r.backUp(true)
}

func (s rebuild) apply(_ context.Context, r *Run, _ change) error {
	rebuilt := filepath.Join(r.journal.dir, "rebuilt.db")
	defer os.Remove(rebuilt)
	if err := r.DB.Rebuild(rebuilt, s.keep); err != nil {
		return err
	}
	f, err := boltstate.Open(rebuilt, boltstate.Shared)
	if err != nil {
		return err
	}
	next, err := f.Fingerprint()
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return r.write(next, func() error { return r.DB.Replace(rebuilt) })
}

// backUp copies state.db into the run, once, before its first change.
func (r *Run) backUp(sound bool) error {
	if r.DB == nil || r.journal.Before == nil || r.journal.Backup != nil || r.backupErr != nil {
		return r.backupErr
	}
	var saved backup
	saved, r.backupErr = saveCopy(r.DB, filepath.Join(r.journal.dir, backupName))
	if saved.Sound = sound; r.backupErr == nil {
		r.journal.Backup = &saved
	}
	return r.backupErr
}

// commit makes edits in one transaction, in a new state.db if there is none.
func (r *Run) commit(edits []boltstate.Edit) error {
	if r.DB == nil {
		err := r.write(boltstate.Fingerprint{}, func() (err error) {
			r.DB, err = boltstate.Create(r.Layout.StateDB)
			return err
		})
		if err != nil {
			return err
		}
	}
	return r.write(boltstate.Fingerprint{TxID: r.journal.After.TxID + 1}, func() error { return r.DB.Apply(edits) })
}

// write changes state.db, with the journal told before and after, so that undo
// can tell this run's work from an agent's even if the run is killed between.
func (r *Run) write(next boltstate.Fingerprint, do func() error) error {
	r.journal.Next = &next
	if err := r.journal.save(); err != nil {
		r.journal.Next = nil
		return err
	}
	err := do()
	now, unreadable := r.fingerprint()
	if unreadable != nil {
		return errors.Join(err, unreadable)
	}
	r.touched = r.touched || !sameFingerprint(now, r.journal.After)
	r.journal.After, r.journal.Next = now, nil
	return err
}

// fingerprint is nil if there is no state.db.
func (t *Target) fingerprint() (*boltstate.Fingerprint, error) {
	if t.DB == nil {
		return nil, nil
	}
	fingerprint, err := t.DB.Fingerprint()
	return &fingerprint, err
}

func sameFingerprint(a, b *boltstate.Fingerprint) bool {
	return a == b || a != nil && b != nil && *a == *b
}

func saveCopy(db *boltstate.File, path string) (backup, error) {
	sum := newChecksum()
	err := fsutil.WriteAtomic(path, 0o600, sum.tee(db.CopyTo))
	return backup{SHA256: sum.String()}, err
}
