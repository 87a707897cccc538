package laststart

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// The hooks.
const (
	Prestart  = "prestart"
	Poststart = "poststart"
)

// What keeps a record small.
const (
	maxFixKinds  = 40
	maxFixAllocs = 20
	maxLost      = 50
	maxUnsettled = 500
	maxText      = 400
)

// Recorder collects what one hook does as it happens, so that a hook that is cut
// off still leaves a record. Its methods may be called side by side.
type Recorder struct {
	hook, programVersion string
	began                time.Time

	mu    sync.Mutex
	store Store
	// notes has this hook's part of the record.
	notes    node.LastStart
	problems []string
	runID    string
	// agentStart is when the agent that poststart watched was started, if it saw one.
	agentStart time.Time
	watched    bool
	// before is the record as this hook found it.
	before func() *node.LastStart
	// notAStart keeps the record as it is.
	notAStart bool

	// writing puts the writes in order, even one that its caller has stopped waiting for.
	writing sync.Mutex
	final   bool
}

// NewRecorder is for a hook that begins now. root is empty for the real machine.
func NewRecorder(hook, programVersion, root string) *Recorder {
	r := &Recorder{hook: hook, programVersion: programVersion, began: time.Now(), store: Store{Root: root}}
	r.before = sync.OnceValue(func() *node.LastStart {
		record, _ := r.currentStore().Read() // One that cannot be read is replaced.
		return record
	})
	return r
}

func (r *Recorder) note(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *Recorder) currentStore() (s Store) {
	r.note(func() { s = r.store })
	return s
}

// Locate says which client the hook is for. If isClient is false, no client
// has used the directory yet, and nothing is written there.
func (r *Recorder) Locate(dataDir string, isClient bool) {
	r.note(func() { r.store.DataDir, r.store.spareOnly = dataDir, !isClient })
}

// DryRun notes that the hook only observes.
func (r *Recorder) DryRun() { r.note(func() { r.notes.DryRun = true }) }

// NotAStart notes that the agent is running already, so that the record stays as it is.
func (r *Recorder) NotAStart() { r.note(func() { r.notAStart = true }) }

// Problem notes a setting that the hook has to do without.
func (r *Recorder) Problem(err error) {
	r.note(func() { r.problems = append(r.problems, err.Error()) })
}

// Wait notes something that prestart waits for or, in a dry run, would wait for.
func (r *Recorder) Wait(what node.Awaited) {
	r.note(func() {
		list := &r.notes.WaitedFor
		if r.notes.DryRun {
			list = &r.notes.WouldWaitFor
		}
		if !slices.Contains(*list, what) {
			*list = append(*list, what)
		}
	})
}

// Fix notes what became of one fix. allocID may be empty.
func (r *Recorder) Fix(check, allocID, summary string, status node.FixStatus, detail string) {
	r.note(func() {
		r.notes.Fixes = addFix(r.notes.Fixes, node.StartFix{
			Hook: r.hook, Check: check, Status: status, Count: 1, Summary: clip(summary), Detail: clip(detail), AllocIDs: strings.Fields(allocID),
		})
	})
}

// addFix keeps one entry for each check and status, and for each reason while there is room.
func addFix(fixes []node.StartFix, f node.StartFix) []node.StartFix {
	i := slices.IndexFunc(fixes, func(known node.StartFix) bool {
		return known.Hook == f.Hook && known.Check == f.Check && known.Status == f.Status &&
			(f.Status == node.FixFailed || known.Detail == f.Detail || len(fixes) >= maxFixKinds)
	})
	if i < 0 {
		return append(fixes, f)
	}
	known := &fixes[i]
	known.Count += f.Count
	for _, id := range f.AllocIDs {
		if len(known.AllocIDs) < maxFixAllocs && !slices.Contains(known.AllocIDs, id) {
			known.AllocIDs = append(slices.Clip(known.AllocIDs), id)
		}
	}
	return fixes
}

// Run notes the ID under which the hook's changes can be undone.
func (r *Recorder) Run(id string) { r.note(func() { r.runID = id }) }

// Agent notes how poststart last saw the agent. The process is zero if it has seen none.
func (r *Recorder) Agent(outcome node.AgentOutcome, process node.Agent) {
	r.note(func() {
		r.notes.Agent, r.notes.Watched = outcome, cmp.Or(process.Process(), r.notes.Watched)
		r.agentStart, r.watched = cmp.Or(r.agentStart, process.Started), true
	})
}

// Unsettled notes an allocation that may yet fail to survive.
func (r *Recorder) Unsettled(allocID string) {
	r.note(func() {
		if len(r.notes.Unsettled) < maxUnsettled {
			r.notes.Unsettled = append(r.notes.Unsettled, allocID)
		}
	})
}

// Lost notes an allocation that did not survive.
func (r *Recorder) Lost(a node.LostAlloc) {
	r.note(func() {
		if r.notes.NotSurvivedCount++; len(r.notes.NotSurvived) < maxLost {
			a.Namespace, a.Job, a.Reason = clip(a.Namespace), clip(a.Job), clip(a.Reason)
			r.notes.NotSurvived = append(r.notes.NotSurvived, a)
		}
	})
}

func clip(s string) string {
	if len(s) <= maxText {
		return s
	}
	return strings.ToValidUTF8(s[:maxText], "") + "..."
}

// beginWait is how long Begin waits for the disk. The write goes on after that.
const beginWait = 50 * time.Millisecond

// Begin records the hook as unfinished, which is what remains if it is killed.
// The zero Recorder writes nothing.
func (r *Recorder) Begin() {
	if r.hook == "" {
		return
	}
	_ = within(beginWait, func() error {
		r.writing.Lock()
		defer r.writing.Unlock()
		before := r.before()
		// Only later does a second poststart know whether it is for the same start.
		if r.final || r.hook == Poststart && (before == nil || before.Poststart != nil) {
			return nil
		}
		record, store := r.compose(before, node.HookUnfinished, nil), r.currentStore()
		if store.write(record) != nil {
			return store.writeSpare(record)
		}
		return nil
	})
}

// Finish writes the record, and returns within limit whatever the disk does. failure is
// the hook's error. locate is called, within that time, if Locate has not been.
func (r *Recorder) Finish(failure error, limit time.Duration, locate func()) error {
	outcome, skip := node.HookOK, false
	r.note(func() {
		if skip = r.notAStart; failure != nil || len(r.problems) > 0 {
			outcome = node.HookFailed
		}
	})
	if skip {
		return nil
	}
	// Without the record from before, this is the best that can be said.
	composed := make(chan *node.LastStart, 1)
	record := r.compose(nil, outcome, failure)
	err := within(limit/2, func() error {
		if r.currentStore().DataDir == "" {
			locate()
		}
		record := r.compose(r.before(), outcome, failure)
		composed <- record
		r.writing.Lock()
		defer r.writing.Unlock()
		if r.final = true; record == nil {
			return nil
		}
		return r.currentStore().write(record)
	})
	select {
	case record = <-composed:
	default:
	}
	if err == nil || record == nil {
		return nil
	}
	return within(limit/2, func() error { return r.currentStore().writeSpare(record) })
}

// compose lays this hook's notes over the record from before. It returns nil if that should stay as it is.
func (r *Recorder) compose(before *node.LastStart, outcome node.HookOutcome, failure error) *node.LastStart {
	r.mu.Lock()
	defer r.mu.Unlock()
	reasons := slices.Clone(r.problems)
	if failure != nil {
		reasons = append(reasons, failure.Error())
	}
	run := &node.HookRun{
		Time: r.began.UTC().Truncate(time.Millisecond), Seconds: float64(time.Since(r.began).Milliseconds()) / 1000, Outcome: outcome, Run: r.runID,
		Error: clip(strings.ReplaceAll(strings.Join(reasons, "; "), "\n", "; ")),
	}
	s := node.LastStart{Time: run.Time, Agent: node.AgentUnknown, UnconfirmedStarts: 1}
	switch {
	case before == nil:
	case r.hook == Prestart, before.Poststart != nil && r.agentStart.After(before.Poststart.Time):
		s.UnconfirmedStarts += before.UnconfirmedStarts
	case before.Agent == node.AgentReady && r.watched:
		// poststart was run again, by hand or from a timer. What has failed since was not lost at the start.
		return nil
	default:
		s = *before
	}
	s.Version, s.ProgramVersion, s.DataDir, s.DryRun = version, r.programVersion, r.store.DataDir, s.DryRun || r.notes.DryRun
	s.Fixes = append([]node.StartFix{}, s.Fixes...)
	for _, f := range r.notes.Fixes {
		s.Fixes = addFix(s.Fixes, f)
	}
	if r.hook == Prestart {
		s.Prestart, s.HeldSeconds, s.WaitedFor, s.WouldWaitFor = run, run.Seconds, r.notes.WaitedFor, slices.Clone(r.notes.WouldWaitFor)
	} else if s.Poststart = run; r.watched {
		s.Agent, s.NotSurvived, s.NotSurvivedCount = r.notes.Agent, r.notes.NotSurvived, r.notes.NotSurvivedCount
		s.Watched, s.Unsettled = r.notes.Watched, r.notes.Unsettled
	}
	if s.Agent.Up() {
		s.UnconfirmedStarts = 0
	}
	s.WaitedFor, s.NotSurvived = append([]node.Awaited{}, s.WaitedFor...), append([]node.LostAlloc{}, s.NotSurvived...)
	return &s
}

// within stops waiting for work after limit. A panic in it is an error: a hook must not crash.
func within(limit time.Duration, work func() error) error {
	_, err := machine.Within(limit, func() (struct{}, error) { return struct{}{}, work() })
	return err
}
