package forecast

import (
	"slices"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Stopped returns the facts as they will be once the running agent has stopped for a quick restart.
func Stopped(n *node.Node) *node.Node { return newScene(n, Event{}).after() }

// BreaksStart reports whether a finding about those facts would keep the agent down, or fail an allocation as it starts.
func BreaksStart(stopped *node.Node, f checks.Finding) bool {
	start := checks.Start{Node: stopped, From: stopped.ClientVersion(), To: stopped.ClientVersion()}
	return start.StopsAgent(f) || slices.ContainsFunc(stopped.Allocs(), func(a *node.Alloc) bool {
		// If neither its record nor a server says whether it should run, it may.
		unknown := a.Server == nil && !a.Gone && a.Unrestorable()
		if f.AllocID != "" && f.AllocID != a.ID || !atStake(a) && !unknown {
			return false
		}
		e, known := start.Effect(f, a)
		return e.Harm >= checks.Fails || e.Harm == checks.MayFail && known && f.Severity == checks.Error
	})
}
