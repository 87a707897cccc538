package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/step"
)

// Undo reverts the run with this ID, or else the latest that is not yet undone, leaving out those of poststart.
// If state.db has changed since, it refuses unless forced; it then puts back only the records
// that the run edited. Without the lock on state.db it reverts only a run that was made without it too.
func (t *Target) Undo(ctx context.Context, id string, force bool) (*result.Undone, error) {
	j, unlock, err := t.lockRun(id)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if !j.Live && t.besideAgent() {
		return nil, fmt.Errorf("run %s was made on a stopped agent, and can be undone only while the agent is stopped: %w", j.ID, boltstate.ErrLocked)
	}
	if t.Connect != nil && has[step.MakeEligible](j, nil) {
		t.Nomad = t.Connect(ctx)
	}
	u, err := t.newUndo(j, force)
	if err != nil {
		return nil, err
	}
	reversals := u.reversals()
	// Records go back first: a directory without its record would be a leak again.
	if err := u.revertStateDB(); err != nil {
		return nil, err
	}
	var outcome account
	for i, c := range slices.Backward(j.Steps) {
		reason, err := revert(ctx, u.env, c.Step)
		if err != nil {
			return nil, fmt.Errorf("reverting %q: %w", c.What, err)
		}
		outcome.add(c, reversals[i], reversals[i].Verb.Past, cmp.Or(reason, u.whyKept[i]))
	}
	for _, dir := range t.besideDirs(j) {
		removeIfEmpty(dir)
	}
	j.Undone = true
	return &result.Undone{Run: j.ID, Reverted: distinct(outcome.actions), NotReverted: distinct(outcome.left)}, j.save()
}

// undo is how one run is to be reverted. Making it changes nothing.
type undo struct {
	*Target
	journal *journal
	env     *step.Env
	// untouched says that no agent has used state.db since the run, or that the run left it alone.
	untouched bool
	// asBefore says that state.db is the file that the run found, as after an undo that was interrupted.
	asBefore bool
	// stateNow and stateBefore read state.db and the run's backup, once.
	stateNow, stateBefore func() (*boltstate.State, error)

	action fileAction
	// records are those that restoreRecords puts back.
	records []boltstate.Path
	// whyKept says why a step's change of state.db is left in place, by its place in the journal.
	whyKept map[int]string
}

func (t *Target) newUndo(j *journal, force bool) (*undo, error) {
	var now *boltstate.Fingerprint
	if !j.Live {
		err := t.withFile(func(file *boltstate.File) error {
			fingerprint, err := file.Fingerprint()
			now = &fingerprint
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	asBefore, err := j.isAsBefore(now)
	if err != nil {
		return nil, err
	}
	u := &undo{
		Target: t, journal: j, env: t.env(), asBefore: asBefore, untouched: j.Live || asBefore || j.leftAs(now), whyKept: map[int]string{},
		stateNow: sync.OnceValues(t.readState), stateBefore: sync.OnceValues(j.readBackup),
	}
	if err := u.chooseFileAction(now, force); err != nil {
		return nil, err
	}
	u.env.Running, u.env.Untouched, u.env.Jobs = t.running, u.untouched && !j.Live, u.jobs()
	if (!u.untouched || j.Live || j.BeganLive) && has[step.RemoveRules](j, nil) {
		state, err := u.stateNow()
		if err != nil {
			return nil, err
		}
		u.env.PortsInUse = portsInUse(state)
	}
	return u, nil
}

// lockRun finds the run to undo, and keeps expiry and other undos away from it.
func (t *Target) lockRun(id string) (j *journal, unlock func(), err error) {
	if j, err = t.findRun(id); err != nil {
		return nil, nil, err
	}
	if unlock, err = j.lock(); errors.Is(err, fsutil.ErrLocked) {
		return nil, nil, fmt.Errorf("another statedoctor is using run %s; try again when it has finished", j.ID)
	} else if err != nil {
		return nil, nil, err
	}
	// The last holder of the lock may have changed it.
	if j, err = t.findRun(j.ID); err != nil {
		unlock()
	}
	return j, unlock, err
}

// findRun reads journals from the newest on, and only as many as it must.
func (t *Target) findRun(id string) (*journal, error) {
	ids, err := t.runIDs()
	if err != nil {
		return nil, err
	}
	for _, candidate := range slices.Backward(ids) {
		if id != "" && candidate != id {
			continue
		}
		switch j, err := readJournal(t.placeOf(candidate)); {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			return nil, err
		case j.Undone && id != "":
			return nil, fmt.Errorf("run %s is already undone", id)
		// What a hook did beside the agent must not hide the repair that came before it.
		case j.Undone, j.Live && j.Command == "poststart" && id == "":
		// A copy of a data directory has journals that name the original's files.
		case !t.madeHere(j):
			return nil, fmt.Errorf("run %s was made on %s, not on this directory", j.ID, j.StateDB)
		default:
			return j, nil
		}
	}
	if id != "" {
		return nil, fmt.Errorf("there is no run %s in %s; --list shows those that have not expired", id, t.runsDir())
	}
	return nil, fmt.Errorf("there is no run to undo in %s", t.runsDir())
}

// portsInUse maps each host port of an unfinished allocation to its ID. A task
// that is starting or between restarts has its port without listening on it.
func portsInUse(state *boltstate.State) map[int]string {
	ports := map[int]string{}
	for _, a := range state.Allocs {
		if !a.TerminalAtRestore() {
			for _, port := range a.Ports {
				ports[port.Value] = a.ID
			}
		}
	}
	return ports
}

// revert takes back one step, or says why it cannot be.
func revert(ctx context.Context, env *step.Env, s step.Step) (reason string, err error) {
	err = s.Revert(ctx, env)
	if _, kept := errors.AsType[step.Kept](err); kept || errors.Is(err, fsutil.ErrChanged) || errors.Is(err, fs.ErrNotExist) {
		return err.Error(), nil
	}
	return "", err
}
