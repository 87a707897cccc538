package poststart

import (
	"slices"

	"github.com/statedoctor/statedoctor/internal/afterstart"
	"github.com/statedoctor/statedoctor/internal/node"
)

// mayLeaveNetwork reports whether an allocation has just ended, and it is too soon to tell whether the agent removes its network. The
// agent does not if a hook failed before the network's, as a Consul login does. The old rules then take the replacement's static port.
func (w *watch) mayLeaveNetwork(s *snapshot) bool {
	return slices.ContainsFunc(s.Allocs(), func(a *node.Alloc) bool {
		return a.Server != nil && a.Finished() && afterstart.EndedSince(a, w.since()) && a.InMotion() && len(a.Rules)+len(a.Reservations) > 0
	})
}
