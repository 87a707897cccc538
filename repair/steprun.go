package repair

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/mounts"
	"github.com/statedoctor/statedoctor/internal/step"
)

// stepRun is a run as its steps see it.
type stepRun struct{ *Run }

func (r stepRun) Aside(path string) string {
	parent, name := filepath.Dir(path), filepath.Base(path)
	if _, known := r.asideDirs[parent]; !known {
		r.asideDirs[parent] = filepath.Join(r.journal.dir, asideName)
		if mounts.CanMove(&r.host().Host, path, filepath.Join(r.journal.dir, name)) != nil {
			r.asideDirs[parent] = filepath.Join(parent, step.BesideDir, r.journal.ID)
		}
	}
	return filepath.Join(r.asideDirs[parent], name)
}

func (r stepRun) Rebuild(keep []string) error {
	if r.DB == nil {
		return errors.New("there is no state.db")
	}
	rebuilt := filepath.Join(r.journal.dir, "rebuilt.db")
	defer os.Remove(rebuilt)
	if err := r.DB.Rebuild(rebuilt, keep); err != nil {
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

func (r stepRun) BackUp(sound bool) error {
	if r.DB == nil || r.journal.Before == nil || r.journal.Backup != nil || r.backupErr != nil {
		return r.backupErr
	}
	if r.backupErr = r.journal.makeDir(); r.backupErr != nil {
		return r.backupErr
	}
	var saved backup
	saved, r.backupErr = saveCopy(r.DB, r.journal.backupPath())
	if saved.Sound = sound; r.backupErr == nil {
		r.journal.Backup = &saved
	}
	return r.backupErr
}

// Commit makes a new state.db if there is none.
func (r stepRun) Commit(edits []boltstate.Edit) error {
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
	save := r.journal.save
	if r.journal.Backup != nil {
		save = r.journal.saveOnDisk
	}
	if err := save(); err != nil {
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
