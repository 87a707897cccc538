package node

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
)

// This file says which tasks stay down while the agent is away or has no server. The agent holds back a task that
// has vanished until it hears from a server. It restarts one at once if an executor or a container shows how it ended.

// waitsForServers reports whether a starting agent will not start a task until it has heard from a server. That is so
// for one that died while the agent was away, unless it belongs to a system job.
func (a *Alloc) waitsForServers(t *boltstate.Task) bool {
	return t.Handle != nil && a.Spec().Type != SystemJob && a.BlindSpot() == "" && !a.SeenRunning(t.Name) && !a.showsHowItEnded(t.Name)
}

// showsHowItEnded reports whether a task's executor or container is still there.
func (a *Alloc) showsHowItEnded(task string) bool {
	return a.HasRunner(task) || a.hasStoppedPodmanContainer(task) || slices.ContainsFunc(a.ExitedContainers(), func(c Container) bool { return c.Task == task })
}

// restartsWithoutServers reports whether an exited container must be kept, because no server answers and it lets the agent
// restart its task. That costs the task a restart attempt, so it does not help one that has none.
func (a *Alloc) restartsWithoutServers(c Container) bool {
	return a.node.Cluster == nil && a.WillRestore() && a.Local.Task(c.Task) != nil && !a.Local.Task(c.Task).NeverRestarts
}

// KeptDown reports whether the agent's absence holds the allocation up: a running agent would start or stop one of
// its tasks now. A task that cannot be seen counts as stopped.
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
		return !a.SeenRunning(t.Name) && (!outage || !a.waitsForServers(t))
	})
}

// ServesOtherNodes reports whether the agent is a server, in a cluster that had other clients when one of its allocations was placed.
func (n *Node) ServesOtherNodes() bool {
	return n.Settings.IsServer && slices.ContainsFunc(n.Allocs(), func(a *Alloc) bool { return a.WillRestore() && a.Local.NodesAvailable > 1 })
}
