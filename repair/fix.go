// Package repair describes fixes as data, decides which may be applied, applies
// them under a journal, and undoes them. It is the only writer of a node's state.
//
// It does not decide that a fix is right: a fix arrives proved, from package checks.
package repair

import (
	"context"
	"slices"
	"strings"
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

	steps Steps
}

// Steps is a part of a fix. The functions of this package make them.
type Steps []step

// New returns a fix that needs confirming.
func New(summary string, parts ...Steps) *Fix {
	return &Fix{Summary: summary, Safety: Confirm, steps: slices.Concat(parts...)}
}

// SafeIf marks the fix as safe if proved holds, and returns it.
func (f *Fix) SafeIf(proved bool) *Fix {
	if proved && !f.StopsTask {
		f.Safety = Safe
	}
	return f
}

// Actions describes each thing that the fix does, in order.
func (f *Fix) Actions() []string {
	steps := slices.Clone(f.steps)
	slices.SortStableFunc(steps, func(a, b step) int { return int(a.phase() - b.phase()) })
	actions := make([]string, len(steps))
	for i, s := range steps {
		actions[i] = s.String()
	}
	return actions
}

// step is one primitive, idempotent change.
type step interface {
	// String says what it does. Two steps that read the same are the same, and run once.
	String() string
	phase() phase
	// prepare returns what undo will need. It changes nothing on the node.
	prepare(*Run) (change, error)
	apply(context.Context, *Run, change) error
}

// phase orders the steps of all fixes. Whatever names a leftover goes after the
// leftover, so that a run killed at any point leaves a trail for the next.
type phase int

const (
	phaseProcesses phase = iota
	phaseContainers
	phaseNamespaces
	phaseRules
	phaseResults
	phaseRelease
	phaseReserve
	phaseMountDirs
	phaseAllocDirs
	phaseRecords
	phaseRebuild
	phaseConfig
	phaseCatalogs
)

// Policy narrows a repair to some of the fixes.
type Policy struct {
	SafeOnly bool
	// Only and Skip are check IDs.
	Only, Skip []string
	// AllocPrefix, if set, is the start of the one allocation to repair.
	AllocPrefix string
}

// Holds returns why a fix is held back, or "" if it may be applied.
func (p Policy) Holds(check, allocID string, fix *Fix) string {
	named := slices.Contains(p.Only, check)
	switch {
	case slices.Contains(p.Skip, check):
		return "left out by --skip"
	case len(p.Only) > 0 && !named:
		return "left out by --only"
	case !strings.HasPrefix(allocID, p.AllocPrefix):
		return "left out by --alloc"
	case p.SafeOnly && fix.Safety != Safe:
		return "needs confirming"
	case fix.StopsTask && !named:
		return "stops a running task, so it needs --only " + check
	}
	return ""
}
