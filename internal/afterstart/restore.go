// Package afterstart says what has become of an allocation since the agent started: whether it is still
// starting, is being killed or has ended, and why. poststart and status --wait both go by it. It does no I/O.
package afterstart

import (
	"cmp"
	"path"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// BeingRestored reports whether the agent is still in the hooks that come before it takes over an allocation's live tasks. One
// that hangs or retries, such as a Consul login or a network's setup, stores nothing until it fails, and the servers have the
// allocation as running meanwhile. But only after those hooks does the agent listen on a task's Task API.
// taskAPIs has the allocations for which it does, and is nil if that is unknown.
func BeingRestored(n *node.Node, a *node.Alloc, start time.Time, taskAPIs map[string]bool) bool {
	if taskAPIs == nil || taskAPIs[a.ID] || node.HasTaskAPI.In(n.ClientVersion()) != node.Yes || a.Server.Created.After(start) {
		return false
	}
	return slices.ContainsFunc(a.TasksToRun(), func(t *boltstate.Task) bool {
		return a.SeenRunning(t.Name) && node.TaskAPIFits(path.Join(n.Layout.AllocDir, a.ID, t.Name))
	})
}

// WhyBeingRestored is the reason to give for such an allocation.
func WhyBeingRestored(n *node.Node, a *node.Alloc) string {
	return cmp.Or(Obstacle(n, a), "its tasks run, and the agent has yet to take them over")
}
