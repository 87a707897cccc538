package node

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
)

// KeptDown reports whether a task of it would start if the agent did, as far as the servers go. A task
// that cannot be seen counts as stopped.
func (a *Alloc) KeptDown() bool {
	if a.Local == nil {
		// It was placed while the agent was away.
		return a.Server != nil && a.Server.Wanted() && a.Server.ClientStatus == Pending && a.Ours() && !a.SeenRunning("")
	}
	outage := a.node.Reach.Outage != "" && !a.node.Settings.IsServer
	return !a.toBeStopped() && slices.ContainsFunc(a.TasksToRun(), func(t *boltstate.Task) bool {
		return !a.SeenRunning(t.Name) && (!outage || !a.waitsForServers(t))
	})
}
