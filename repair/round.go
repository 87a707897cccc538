package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/step"
)

// roundStep is a step of one round, with the fixes that wait on it.
type roundStep struct {
	step.Entry
	owners []int
	// tried says that the step may have changed something.
	tried bool
}

// round is one application of fixes.
type round struct {
	*Run
	env    *step.Env
	fixes  []*Fix
	steps  []*roundStep
	failed []error
}

// ErrNoBackup is the failure of a fix that was not begun because state.db could not be backed up, as on a full disk.
var ErrNoBackup = errors.New("it changes state.db, which could not be backed up")

var (
	errNoSteps   = errors.New("the fix has no steps")
	errNeedsStop = errors.New("it needs the lock on state.db, and so a stopped agent")
)

// newRound puts the steps of all fixes in phase order, each once.
func newRound(r *Run, fixes []*Fix) *round {
	rd := &round{Run: r, env: r.env(), fixes: fixes, failed: make([]error, len(fixes))}
	rd.env.Run = stepRun{r}
	byKey, beside := map[string]*roundStep{}, r.journal.Live || r.besideAgent()
	for i, fix := range fixes {
		switch {
		case len(fix.Steps()) == 0:
			rd.failed[i] = errNoSteps
		case beside && fix.NeedsStop():
			rd.failed[i] = errNeedsStop
		}
		for _, s := range fix.Steps() {
			key := step.Key(s)
			if byKey[key] == nil {
				byKey[key] = &roundStep{Entry: step.Entry{What: s.String(), Step: s}}
				rd.steps = append(rd.steps, byKey[key])
			}
			byKey[key].owners = append(byKey[key].owners, i)
		}
	}
	slices.SortStableFunc(rd.steps, func(a, b *roundStep) int { return cmp.Compare(a.Step.Phase(), b.Step.Phase()) })
	return rd
}

// prepare has each step note what its revert will need.
func (rd *round) prepare() {
	for _, t := range rd.steps {
		if s, ok := t.Step.(step.Preparer); ok && rd.wanted(t) {
			var err error
			if t.Step, err = s.Prepare(rd.env); err != nil && step.NeedsBackup(t.Step) {
				rd.refuse([]*roundStep{t}, err)
			}
			rd.fail(t, err)
		}
	}
}

// writeAhead writes the round's steps to the journal, before any is taken. A change of state.db that undo would
// revert outlasts a reboot together with its backup, so it is made only under a journal that is on the disk.
func (rd *round) writeAhead(earlier journal) error {
	backedUp := slices.DeleteFunc(rd.wantedOf(rd.steps), func(t *roundStep) bool { return !step.NeedsBackup(t.Step) })
	if len(backedUp) > 0 {
		rd.record(earlier, rd.wanted)
		err := rd.journal.saveOnDisk()
		if !fsutil.NoRoom(err) {
			return err
		}
		rd.refuse(backedUp, err)
	}
	if earlier.Backup == nil && rd.journal.Backup != nil {
		// No step is left that needs it, and running tasks may need its room.
		rd.journal.Backup = nil
		_ = os.Remove(rd.journal.backupPath())
	}
	if len(rd.wantedOf(rd.steps)) == 0 {
		return nil
	}
	rd.record(earlier, rd.wanted)
	return rd.journal.save()
}

// refuse fails the fixes of steps whose backup, or its journal, could not be written.
func (rd *round) refuse(steps []*roundStep, cause error) {
	for _, t := range steps {
		for _, i := range t.owners {
			rd.failed[i] = cmp.Or(rd.failed[i], fmt.Errorf("%w: %w", ErrNoBackup, cause))
		}
	}
}

// record sets the journal to what earlier rounds did, plus the chosen part of this one.
func (rd *round) record(earlier journal, chosen func(*roundStep) bool) {
	rd.journal.Steps, rd.journal.Fixes = slices.Clone(earlier.Steps), slices.Clone(earlier.Fixes)
	rd.journal.Origins = slices.Clone(earlier.Origins)
	for _, t := range rd.steps {
		if chosen(t) {
			rd.journal.Steps = append(rd.journal.Steps, t.Entry)
		}
	}
	for i, fix := range rd.fixes {
		if rd.failed[i] == nil {
			rd.journal.Fixes = append(rd.journal.Fixes, fix.Summary)
			rd.journal.Origins = append(rd.journal.Origins, fix.Origin)
		}
	}
}

// owner returns the first fix that has not failed and needs the step, or -1.
func (rd *round) owner(t *roundStep) int {
	if i := slices.IndexFunc(t.owners, func(fix int) bool { return rd.failed[fix] == nil }); i >= 0 {
		return t.owners[i]
	}
	return -1
}

func (rd *round) wanted(t *roundStep) bool { return rd.owner(t) >= 0 }

func (rd *round) wantedOf(steps []*roundStep) []*roundStep {
	return slices.DeleteFunc(slices.Clone(steps), func(t *roundStep) bool { return !rd.wanted(t) })
}

func (rd *round) fail(t *roundStep, err error) {
	for _, i := range t.owners {
		if err != nil && rd.failed[i] == nil {
			rd.failed[i] = fmt.Errorf("%s: %w", t.What, err)
		}
	}
}

func (rd *round) carryOut(ctx context.Context) {
	for done := 0; done < len(rd.steps); {
		first, end := rd.steps[done].Step, done+1
		batcher, batched := first.(step.Batcher)
		for batched && end < len(rd.steps) && rd.steps[end].Step.Phase() == first.Phase() {
			end++
		}
		for _, t := range rd.steps[done:end] {
			rd.fail(t, context.Cause(ctx))
		}
		rd.reprove(rd.wantedOf(rd.steps[done:end]))
		switch steps := rd.wantedOf(rd.steps[done:end]); {
		case len(steps) == 0:
		case batched:
			rd.applyAll(ctx, batcher, steps)
		default:
			rd.noteOutcome(steps[0], first.Apply(ctx, rd.env))
		}
		if done = end; rd.Progress != nil {
			rd.Progress(done, len(rd.steps))
		}
	}
}

// applyAll applies steps of one kind together.
func (rd *round) applyAll(ctx context.Context, batcher step.Batcher, steps []*roundStep) {
	var lists []step.List
	listOfFix, listOfStep := map[int]int{}, make([]int, len(steps))
	for i, t := range steps {
		list, known := listOfFix[rd.owner(t)]
		if !known {
			list, lists = len(lists), append(lists, nil)
			listOfFix[rd.owner(t)] = list
		}
		lists[list], listOfStep[i] = append(lists[list], t.Step), list
	}
	failures := batcher.ApplyAll(ctx, rd.env, lists)
	for i, t := range steps {
		rd.noteOutcome(t, failures[listOfStep[i]])
	}
}

// noteOutcome notes how a step ended.
func (rd *round) noteOutcome(t *roundStep, err error) {
	verifier, verifies := t.Step.(step.Verifier)
	t.tried = err == nil || !verifies || verifier.MayBeMade()
	// The fingerprint of state.db shows whether it has changed.
	rd.touched = rd.touched || t.tried && !step.ChangesStateDB(t.Step)
	rd.fail(t, err)
}

// reprove fails the steps whose allocation the agent has changed since they were planned.
func (rd *round) reprove(steps []*roundStep) {
	list := make(step.List, len(steps))
	for i, t := range steps {
		list[i] = t.Step
	}
	for i, err := range step.Recheck(rd.env, list) {
		rd.fail(steps[i], err)
	}
}
