package gate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/step"
)

// Safety says whether a fix may be applied with nobody watching.
type Safety string

// The two degrees of safety.
const (
	Safe    Safety = "safe"
	Confirm Safety = "confirm"
)

// Fix is a change that resolves one finding.
type Fix struct {
	Summary string `json:"summary"`
	Safety  Safety `json:"safety"`
	// StopsTask says that it ends a running task, and so must be asked for by name.
	StopsTask bool `json:"stops_task,omitempty"`

	// Origin is the finding that a judged fix is for.
	Origin Origin `json:"-"`
	// Urgent says that without it the agent would not start, or would harm a task. The others are housekeeping.
	Urgent bool `json:"-"`
	// ForNotice says that it is for something harmless.
	ForNotice bool `json:"-"`

	// steps cannot be changed once the gate has judged them.
	steps step.List
	// fallback is another way to resolve the finding, in case this one is less safe.
	fallback *Fix
	// warnings are the reasons why it needs confirming.
	warnings []string
	// requested says that an operator asked for it by naming its allocation.
	requested bool
	// restarts says that it has no steps, since a restart of the agent is the whole change.
	restarts bool
	// racesAgent says that its steps could run beside the agent, but not on this allocation.
	racesAgent bool
}

// Origin is the finding that a fix is for. Its JSON form is part of the journal.
type Origin struct {
	Check   string `json:"check"`
	AllocID string `json:"alloc_id,omitempty"`
	Job     string `json:"job,omitempty"`
}

// Propose returns a fix that Decide has yet to judge. Until then it needs confirming.
func Propose(summary string, parts ...step.List) *Fix {
	return &Fix{Summary: summary, Safety: Confirm, steps: slices.Concat(parts...)}
}

// ProposeRestart returns the fix for what any start of the agent puts right.
func ProposeRestart() *Fix {
	return &Fix{Summary: "restart the agent", Safety: Confirm, restarts: true}
}

// Requested marks a fix and its fallbacks as asked for by an operator who named the allocation.
func Requested(first *Fix) *Fix {
	for f := first; f != nil; f = f.fallback {
		f.requested = true
	}
	return first
}

// Either offers several fixes for one finding, the best first, and skips those that are nil.
func Either(fixes ...*Fix) (first *Fix) {
	for _, f := range slices.Backward(fixes) {
		if f != nil {
			f.fallback, first = first, f
		}
	}
	return first
}

// Actions describes each thing that the fix does, in order.
func (f *Fix) Actions() []string {
	if f.restarts {
		return []string{"stop the agent's unit and start it again"}
	}
	steps := slices.Clone(f.steps)
	slices.SortStableFunc(steps, func(a, b step.Step) int { return cmp.Compare(a.Phase(), b.Phase()) })
	actions := make([]string, len(steps))
	for i, s := range steps {
		actions[i] = s.String()
	}
	return actions
}

// Steps returns what a fix does. The list is shared.
func (f *Fix) Steps() step.List { return f.steps }

// NeedsStop reports whether a fix may be applied only while the agent is stopped.
func (f *Fix) NeedsStop() bool {
	return f.restarts || f.racesAgent || slices.ContainsFunc(f.steps, step.NeedsStop)
}

// IsRestart reports whether the fix is that of ProposeRestart.
func (f *Fix) IsRestart() bool { return f.restarts }

// NeedsRestart reports whether a fix does nothing for a running agent until that is restarted. Of
// the config files, one that names the servers is no reason to restart: only a start has a use for it.
func (f *Fix) NeedsRestart() bool {
	return f.NeedsStop() || f.addsConfig() && !f.Does(step.NamesServers)
}

func (f *Fix) addsConfig() bool { return f.Does(step.AddsConfig) }

// Does reports whether any step of a fix has one of these acts.
func (f *Fix) Does(acts step.Act) bool { return actsOf(f)&acts != 0 }

// OnlyDefers reports whether a fix only readies an allocation for a start with no leader.
// That is a part of any restart, and no reason for one.
func (f *Fix) OnlyDefers() bool { return actsOf(f) == step.DefersServices }

// WithoutBackup returns the fix with its edits marked as made with no backup.
func (f *Fix) WithoutBackup() *Fix {
	unsaved := *f
	unsaved.steps = slices.Clone(f.steps)
	for i, s := range f.steps {
		if edit, ok := s.(step.Edit); ok {
			edit.Unsaved = true
			unsaved.steps[i] = edit
		}
	}
	return &unsaved
}

// Key is equal for two fixes only if their steps are, by value, and the warnings
// that were shown with them. An approval covers the fixes that have its key.
func (f *Fix) Key() string {
	parts := slices.Clone(f.warnings)
	for _, s := range f.steps {
		parts = append(parts, step.Key(s))
	}
	return strings.Join(parts, "\n")
}
