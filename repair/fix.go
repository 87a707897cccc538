// Package repair applies fixes under a journal, and undoes them. It is the only
// writer of a node's state.
//
// It does not decide that a fix is right or safe: a fix arrives judged, from package checks.
package repair

import (
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/gate"
)

// Safety says whether a fix may be applied with nobody watching.
type Safety = gate.Safety

// The two degrees of safety.
const (
	Safe    Safety = gate.Safe
	Confirm Safety = gate.Confirm
)

// Fix is a change that resolves one finding. Its fields are Summary, Safety and
// StopsTask, which says that it ends a running task and so must be asked for by
// name. Its method Actions describes each thing that it does, and SafeIf marks it as safe.
type Fix = gate.Fix

// Policy narrows a repair to some of the fixes.
type Policy struct {
	SafeOnly bool
	// Only and Skip are check IDs.
	Only, Skip []string
	// Allow names the checks that SafeOnly does not hold back, unless their fix stops a task.
	Allow []string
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
	case p.SafeOnly && fix.Safety != Safe && (fix.StopsTask || !slices.Contains(p.Allow, check)):
		return "needs confirming"
	case fix.StopsTask && !named:
		return "stops a running task, so it needs --only " + check
	}
	return ""
}
