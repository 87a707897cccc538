// Package repair applies fixes under a journal, and undoes them. It is the only
// writer of a node's state.
//
// It does not decide that a fix is right or safe: a fix arrives judged, from package checks.
package repair

import (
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
// name. Its method Actions describes each thing that it does. Its other fields and methods may change.
type Fix = gate.Fix
