package repair

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

// PlanUndo says what Undo would do, and writes nothing. It works with or without the lock on state.db. It fails as
// Undo would, except that a run which needs a stop is judged beside a running agent as if that had just stopped.
func (t *Target) PlanUndo(id string, force bool) (*result.UndoPlan, error) {
	j, err := t.findRun(id)
	if err != nil {
		return nil, err
	}
	u, err := t.newUndo(j, force)
	if err != nil {
		return nil, err
	}
	var plan account
	for i, r := range slices.Backward(u.reversals()) {
		reason := u.whyKept[i]
		if r.Refusal != nil {
			reason = r.Refusal.Error()
		}
		plan.add(j.Steps[i], r, r.Verb.Imperative, reason)
	}
	return &result.UndoPlan{
		Run: j.ID, Command: j.Command, Started: j.Started, NeedsStop: !j.Live,
		Actions: distinct(plan.actions), CannotRevert: distinct(plan.left), Warnings: append(plan.warnings(), u.fileWarnings()...),
	}, nil
}

// reversals describes the revert of each step, by its place in the journal.
func (u *undo) reversals() []step.Reversal {
	env := *u.env
	// Nothing is changed here, so one reading of each serves all steps.
	env.Running, env.Host = sync.OnceValues(env.Running), step.ReadOnce(env.Host)
	reversals := make([]step.Reversal, len(u.journal.Steps))
	for i, c := range u.journal.Steps {
		if reversals[i] = c.Step.Reversal(&env); u.action == removeFile && step.ChangesStateDB(c.Step) {
			reversals[i] = step.RemovingStateDB()
		}
	}
	return reversals
}

// jobs names the job of each allocation. A file that cannot be read costs only names.
func (u *undo) jobs() map[string]string {
	jobs := map[string]string{}
	for _, origin := range u.journal.Origins {
		jobs[origin.AllocID] = cmp.Or(origin.Job, jobs[origin.AllocID])
	}
	reads := []func() (*boltstate.State, error){u.stateNow}
	if u.action == replaceFile || u.action == restoreRecords {
		reads = append(reads, u.stateBefore)
	}
	for _, read := range reads {
		if state, err := read(); err == nil {
			for _, a := range state.Allocs {
				jobs[a.ID] = cmp.Or(jobs[a.ID], a.JobID)
			}
		}
	}
	return jobs
}

// fileWarnings says what the undo's change of state.db costs as a whole.
func (u *undo) fileWarnings() (warnings []string) {
	switch {
	case u.action == leaveFile:
		return nil
	case u.action == removeFile:
		return []string{"The whole of state.db is removed, after which the agent does not manage the tasks that are running."}
	case u.action == replaceFile && !u.untouched:
		warnings = append(warnings, "All that the agent has stored since the run is lost, so it no longer manages the tasks that it has started since.")
	}
	before, err := u.stateBefore()
	if err != nil {
		return warnings
	}
	var harmful account
	for _, bad := range before.BadRecords {
		holds := func(path boltstate.Path) bool {
			return len(path) <= len(bad.Path) && slices.Equal(path, bad.Path[:len(path)])
		}
		if cost := costOfRecord[bad.Effect]; cost != "" && (u.action == replaceFile || slices.ContainsFunc(u.records, holds)) {
			harmful.warn(cost, bad.Path.String())
		}
	}
	return append(warnings, harmful.warnings()...)
}

var costOfRecord = map[boltstate.Effect]string{
	boltstate.EffectPanic: "A record comes back that keeps the agent from starting: %s.",
	boltstate.EffectExit:  "A record comes back that keeps the agent from starting: %s.",
	boltstate.EffectWipe:  "A record comes back that makes the agent delete every task's records: %s.",
}

// mostNamed is how many things a warning lists.
const mostNamed = 5

// account is what an undo does or did, step by step.
type account struct {
	actions []string
	// left are the run's changes that stay, each with the reason.
	left []string
	// costs are the steps' warnings, and costTo the list that goes into each.
	costs  []string
	costTo map[string][]string
}

// add notes a step's reversal, with its verb in the account's tense. reason is empty unless the change stays.
func (a *account) add(c step.Entry, r step.Reversal, verb, reason string) {
	if reason != "" {
		a.left = append(a.left, c.What+": "+reason)
		return
	}
	if verb != "" {
		a.actions = append(a.actions, verb+" "+r.Object)
	}
	if r.Remains != "" {
		a.left = append(a.left, r.Remains)
	}
	if r.Cost != "" {
		a.warn(r.Cost, r.CostTo...)
	}
}

func (a *account) warn(cost string, to ...string) {
	if a.costTo == nil {
		a.costTo = map[string][]string{}
	}
	a.costs, a.costTo[cost] = append(a.costs, cost), append(a.costTo[cost], to...)
}

func (a *account) warnings() []string {
	warnings := distinct(a.costs)
	for i, cost := range warnings {
		if list := distinct(a.costTo[cost]); len(list) > 0 {
			warnings[i] = fmt.Sprintf(cost, text.Some(list, mostNamed))
		}
	}
	return warnings
}

// distinct leaves out repeats, keeps the order, and never returns nil.
func distinct(lines []string) []string {
	kept, seen := []string{}, map[string]bool{}
	for _, line := range lines {
		if !seen[line] {
			kept, seen[line] = append(kept, line), true
		}
	}
	return kept
}
