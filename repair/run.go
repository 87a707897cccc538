package repair

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host"
)

// Target is a stopped client, held for writing.
type Target struct {
	Layout agentconf.Layout
	Host   *host.Host
	// DB is open as boltstate.Exclusive, or nil if there is no state.db. A fix
	// that creates the file sets it; the caller closes it.
	DB *boltstate.File
	// Nomad and Consul are nil if they cannot be reached.
	Nomad  *cluster.Client
	Consul *cluster.Consul
	// Progress, if set, counts the steps of a round.
	Progress func(done, total int)
}

// Run is one invocation's changes, which are undone together. It exists on disk
// from its first change.
type Run struct {
	*Target
	journal   *journal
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

// task is a step of one round, with the fixes that wait on it.
type task struct {
	step
	change change
	owners []int
	// tried says that the step may have changed something.
	tried bool
}

// round is one application of fixes.
type round struct {
	*Run
	tasks  []*task
	failed []error
}

// Apply carries out fixes that were proved under the lock now held, and returns
// each one's failure. A fix stops at its first failed step; the others go on.
// The error is for a journal that could not be written, before any change.
func (r *Run) Apply(ctx context.Context, fixes []*Fix) ([]error, error) {
	if err := r.open(); err != nil {
		return nil, err
	}
	rd := &round{Run: r, tasks: merge(fixes), failed: make([]error, len(fixes))}
	changes, summaries := r.journal.Changes, r.journal.Fixes
	for _, t := range rd.tasks {
		var err error
		t.change, err = t.prepare(r)
		t.change.What = t.String()
		rd.fail(t, err)
	}
	if r.backupErr != nil {
		return nil, r.backupErr
	}
	rd.record(changes, summaries, fixes, rd.wanted)
	if err := r.journal.save(); err != nil {
		r.journal.Changes, r.journal.Fixes = changes, summaries
		return nil, err
	}
	rd.carryOut(ctx)
	rd.record(changes, summaries, fixes, func(t *task) bool { return t.tried })
	return rd.failed, nil
}

// merge puts the steps of all fixes in phase order, each once.
func merge(fixes []*Fix) []*task {
	var tasks []*task
	byName := map[string]*task{}
	for i, fix := range fixes {
		for _, s := range fix.steps {
			name := s.String()
			if byName[name] == nil {
				byName[name] = &task{step: s}
				tasks = append(tasks, byName[name])
			}
			byName[name].owners = append(byName[name].owners, i)
		}
	}
	slices.SortStableFunc(tasks, func(a, b *task) int { return int(a.phase() - b.phase()) })
	return tasks
}

// record sets the journal to what earlier rounds did, plus the chosen part of this one.
func (rd *round) record(changes []change, summaries []string, fixes []*Fix, chosen func(*task) bool) {
	rd.journal.Changes, rd.journal.Fixes = slices.Clone(changes), slices.Clone(summaries)
	for _, t := range rd.tasks {
		if chosen(t) {
			rd.journal.Changes = append(rd.journal.Changes, t.change)
		}
	}
	for i, fix := range fixes {
		if rd.failed[i] == nil {
			rd.journal.Fixes = append(rd.journal.Fixes, fix.Summary)
		}
	}
}

// wanted reports whether a fix that has not failed still needs the task.
func (rd *round) wanted(t *task) bool {
	return slices.ContainsFunc(t.owners, func(i int) bool { return rd.failed[i] == nil })
}

func (rd *round) fail(t *task, err error) {
	for _, i := range t.owners {
		if err != nil && rd.failed[i] == nil {
			rd.failed[i] = fmt.Errorf("%s: %w", t, err)
		}
	}
}

func (rd *round) carryOut(ctx context.Context) {
	var edits []*task
	for i, t := range rd.tasks {
		if rd.Progress != nil {
			rd.Progress(i+1, len(rd.tasks))
		}
		rd.fail(t, context.Cause(ctx))
		switch {
		case !rd.wanted(t):
		case t.phase() == phaseRecords:
			edits = append(edits, t)
		default:
			rd.commitAll(edits)
			edits = nil
			err := t.apply(ctx, rd.Run, t.change)
			t.tried = err == nil || t.change.mayBeMade()
			rd.touched = rd.touched || t.tried && t.phase() != phaseRebuild
			rd.fail(t, err)
		}
	}
	rd.commitAll(edits)
}

// commitAll makes the edits in one transaction. If a record refuses its edit,
// it tries them again fix by fix, so that one bad record does not block the rest.
func (rd *round) commitAll(tasks []*task) {
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(t *task) bool { return !rd.wanted(t) })
	if len(tasks) == 0 {
		return
	}
	edits := make([]boltstate.Edit, len(tasks))
	for i, t := range tasks {
		edits[i], t.tried = t.step.(edit).Edit, true
	}
	err := rd.commit(edits)
	_, systemFailure := errors.AsType[syscall.Errno](err)
	first, last := tasks[0].owners[0], tasks[len(tasks)-1].owners[0]
	if err == nil || systemFailure || errors.Is(err, boltstate.ErrDamaged) || first == last {
		for _, t := range tasks {
			rd.fail(t, err)
		}
		return
	}
	half := slices.IndexFunc(tasks, func(t *task) bool { return t.owners[0] > (first+last)/2 })
	rd.commitAll(tasks[:half])
	rd.commitAll(tasks[half:])
}

// open makes the run's directory.
func (r *Run) open() error {
	if r.journal != nil {
		return nil
	}
	before, err := r.fingerprint()
	if err != nil {
		return err
	}
	ids, err := r.runIDs()
	if err != nil {
		return err
	}
	sequence, now := 1, time.Now().UTC()
	if len(ids) > 0 {
		sequence += sequenceOf(ids[len(ids)-1])
	}
	id := fmt.Sprintf("%04d-%s", sequence, now.Format("20060102T150405Z"))
	if err := os.Mkdir(r.runsDir(), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	dir := filepath.Join(r.runsDir(), id)
	if err := os.Mkdir(dir, 0o700); err != nil {
		_ = os.Remove(r.runsDir())
		return err
	}
	r.journal = &journal{
		Version: journalVersion, ID: id, Command: r.command, Started: now,
		StateDB: r.Layout.StateDB, Before: before, After: before, dir: dir,
	}
	return errors.Join(fsutil.SyncDir(r.runsDir()), fsutil.SyncDir(r.Layout.DataDir))
}

// Finish closes the run and returns its ID. A run that changed nothing has no
// ID and leaves nothing behind.
func (r *Run) Finish() (string, error) {
	switch {
	case r.journal == nil:
		return "", nil
	case !r.touched:
		return "", r.discard(r.journal)
	}
	r.journal.Finished = true
	return r.journal.ID, r.journal.save()
}
