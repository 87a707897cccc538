package repair

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/statedoctor/statedoctor/internal/fsutil"
)

// Run is one invocation's changes, which are undone together. It exists on disk
// from its first change.
type Run struct {
	*Target
	journal *journal
	// unlock frees the run's directory, which is locked against expiry and undo until Finish.
	unlock    func()
	command   string
	touched   bool
	backupErr error
	// asideDirs says where the entries of each directory are set aside.
	asideDirs map[string]string
}

// Begin starts a run on behalf of a command. It writes nothing yet.
func (t *Target) Begin(command string) *Run {
	return &Run{Target: t, command: command, asideDirs: map[string]string{}}
}

// Apply carries out fixes that were proved under the lock now held, and returns
// each one's failure. A fix stops at its first failed step; the others go on.
// The error is for a journal that could not be written anywhere, before any change.
//
// A run may begin beside the agent. Once Target.DB is set, it goes on as a run on a stopped agent.
func (r *Run) Apply(ctx context.Context, fixes []*Fix) ([]error, error) {
	if err := r.open(); err != nil {
		return nil, err
	}
	rd, earlier := newRound(r, fixes), *r.journal
	rd.prepare()
	if err := rd.writeAhead(earlier); err != nil {
		r.journal.Steps, r.journal.Fixes, r.journal.Origins = earlier.Steps, earlier.Fixes, earlier.Origins
		return nil, err
	}
	rd.carryOut(ctx)
	rd.record(earlier, func(t *roundStep) bool { return t.tried })
	return rd.failed, nil
}

// open makes the run's directory, or notes that the agent has been stopped since the last round.
func (r *Run) open() error {
	if r.journal != nil && (!r.journal.Live || r.DB == nil) {
		return nil
	}
	before, err := r.fingerprint()
	if err != nil {
		return err
	}
	if j := r.journal; j != nil {
		j.Live, j.BeganLive, j.Before, j.After = false, true, before, before
		return nil
	}
	j := &journal{
		Version: journalVersion, Command: r.command, StateDB: r.Layout.StateDB, Before: before, After: before, Live: r.besideAgent(),
	}
	// Until it is locked, an empty run looks to expiry like one that was killed. And two runs may pick one name.
	const attempts = 10
	for range attempts {
		j.Started = time.Now().UTC()
		if j.ID, r.unlock, err = r.newRunDir(j.Started); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) && !errors.Is(err, fsutil.ErrLocked) {
			break
		}
	}
	if err == nil {
		j.place, r.journal = r.placeOf(j.ID), j
	}
	return err
}

// Finish closes the run and returns its ID. A run that changed nothing has no
// ID and leaves nothing behind.
func (r *Run) Finish() (string, error) {
	if r.journal == nil {
		return "", nil
	}
	defer r.unlock()
	if !r.touched {
		return "", r.discard(r.journal)
	}
	r.journal.Finished = true
	return r.journal.ID, r.journal.save()
}

// UntilReboot reports whether the disk had no room for the run's journal, so that it can be undone only until the next reboot.
func (r *Run) UntilReboot() bool { return r.journal != nil && r.journal.hasSpare() }
