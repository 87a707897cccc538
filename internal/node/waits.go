package node

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
)

// KeptDown reports whether a task of it would start, or be stopped, if the agent ran, as far as the servers go.
// A task that cannot be seen counts as stopped.
func (a *Alloc) KeptDown() bool {
	if a.Local == nil {
		// It was placed while the agent was away.
		return a.Server != nil && a.Server.Wanted() && a.Server.ClientStatus == Pending && a.Ours() && !a.SeenRunning("")
	}
	if a.toBeStopped() {
		return a.SeenRunning("")
	}
	outage := a.node.Reach.Outage != "" && !a.node.Settings.IsServer
	return slices.ContainsFunc(a.TasksToRun(), func(t *boltstate.Task) bool {
		// With an executor or a container to show how it ended, the agent restarts it without a server.
		exited := a.HasRunner(t.Name) || slices.ContainsFunc(a.ExitedContainers(), func(c Container) bool { return c.Task == t.Name })
		return !a.SeenRunning(t.Name) && (!outage || exited || !a.waitsForServers(t))
	})
}

// ServesOtherNodes reports whether the agent is a server, in a cluster that had other clients when one of its allocations was placed.
func (n *Node) ServesOtherNodes() bool {
	return n.Settings.IsServer && slices.ContainsFunc(n.Allocs(), func(a *Alloc) bool { return a.WillRestore() && a.Local.NodesAvailable > 1 })
}
