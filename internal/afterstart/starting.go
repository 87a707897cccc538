package afterstart

import (
	"cmp"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// PendingTask returns the task that the agent has yet to start and has most lately worked on, or nil.
func PendingTask(a *node.Alloc) (latest *boltstate.Task) {
	if !a.WillRestore() {
		return nil
	}
	for i := range a.Local.Tasks {
		t := &a.Local.Tasks[i]
		if t.State == boltstate.TaskPending && node.Lifecycle(t.Hook) != node.Poststop &&
			(latest == nil || latestEvent(t).Time.After(latestEvent(latest).Time)) {
			latest = t
		}
	}
	return latest
}

func latestEvent(t *boltstate.Task) (e boltstate.Event) {
	if len(t.Events) > 0 {
		e = t.Events[len(t.Events)-1]
	}
	return e
}

// startingSteps says what a pending task is doing, by the type of its latest event.
var startingSteps = map[string]string{
	"Downloading Artifacts": "is downloading its artifacts",
	"Driver":                "is waiting for its driver, which may be pulling an image",
	"Template":              "is waiting for what its template reads",
	"Restarting":            "is waiting for its restart delay",
}

// WhyStarting says what an allocation that is pending, or has a pending task, waits for.
func WhyStarting(n *node.Node, a *node.Alloc) string {
	t := PendingTask(a)
	switch obstacle := Obstacle(n, a); {
	case obstacle != "":
		return obstacle
	case t == nil:
		return "the agent has yet to report it as running"
	}
	doing := "has yet to start"
	if t.HasTemplates {
		doing += ", and may be waiting for a template"
	}
	return "task " + t.Name + " " + cmp.Or(startingSteps[latestEvent(t).Type], doing)
}

// Obstacle is what keeps the allocation's tasks, and those of any replacement
// on this node, from starting now. It is empty if nothing is known to.
func Obstacle(n *node.Node, a *node.Alloc) string {
	for _, on := range []node.Dependency{node.OnVault, node.OnConsul} {
		for _, h := range n.Answers(on) {
			if h.Out() && slices.Contains(ClustersNeededBy(a, on), h.Cluster) {
				return h.Problem
			}
		}
	}
	uses := func(runtime node.Runtime) bool {
		return slices.ContainsFunc(a.Server.Tasks, func(t node.ServerTask) bool { return node.DriverNamed(t.Driver).Runtime == runtime })
	}
	switch from := n.Host.Sources; {
	case !from.Processes.Known():
		// Where not even the processes can be seen, an engine's silence says nothing about it.
	case uses(node.InDocker) && from.Docker.Status != node.ReadOK:
		return "Docker does not answer"
	case uses(node.InPodman) && from.Podman.Status == node.ReadFailed:
		return "Podman does not answer"
	}
	return ""
}

// ClustersNeededBy names the Vault or Consul clusters that the allocation, or a replacement, needs in order to start.
func ClustersNeededBy(a *node.Alloc, on node.Dependency) (clusters []string) {
	if a.Local != nil {
		clusters = node.ClustersOf(a.Local, on)
	}
	// Only state.db names the cluster, and the agent may have dropped its record.
	ending, usual := node.EndingVault, node.DefaultVault
	if on == node.OnConsul {
		ending, usual = node.EndingConsul, node.DefaultConsul
	}
	if clusters == nil && slices.ContainsFunc(a.Server.Tasks, func(t node.ServerTask) bool { return t.Ending == ending }) {
		return []string{usual}
	}
	return clusters
}
