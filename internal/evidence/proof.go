package evidence

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Truth is the answer to a question that the evidence may not settle.
// Unknown never becomes a fix.
type Truth int

// The three answers.
const (
	Unknown Truth = iota
	No
	Yes
)

// Distrust is why the servers' word does not count, or empty if it does.
func (n *Node) Distrust() string { return n.distrust }

// reasonToDistrust is why the servers' word does not count, or empty if it does:
// the cluster must know this node, and must not be behind what the node has seen.
func (n *Node) reasonToDistrust() string {
	switch {
	case n.Offline:
		return "--offline"
	case n.Reach.Address == "":
		return "no server could be asked: " + n.Reach.Problem
	case n.Identity.ID == "":
		return "the node has no ID to ask about"
	case n.Cluster == nil:
		return cmp.Or(n.ClusterProblem, "the server was not asked")
	case n.Cluster.Node == nil:
		return fmt.Sprintf("the cluster at %s does not know this node, so it may be another cluster or region", n.Reach.Address)
	}
	const restored = "the cluster is behind this node, as after a snapshot restore: "
	if stored := n.storedIndex(); n.Cluster.AllocIndex < stored {
		if n.Cluster.AllocProblem != "" {
			return n.Cluster.AllocProblem
		}
		return fmt.Sprintf(restored+"its allocations are at Raft index %d, and the node has seen %d", n.Cluster.AllocIndex, stored)
	}
	for _, local := range n.State.Allocs {
		if copy := n.Cluster.Allocs[local.ID]; copy != nil && local.Usable && copy.AllocModifyIndex < local.AllocModifyIndex {
			return restored + "it has an older copy of allocation " + text.ShortID(local.ID)
		}
		// A restore moves the Raft index forward, so any later write hides it from
		// the test above. But only this node moves the index of its own reports.
		if heard := n.Cluster.Node.ReportIndex; heard != nil && *heard < local.CreateIndex && n.Cluster.Gone[local.ID] && hasRun(local) {
			return restored + "it has heard nothing from the node since before allocation " + text.ShortID(local.ID) + " was placed"
		}
	}
	return ""
}

func hasRun(local *boltstate.Alloc) bool {
	return local.Usable && local.LocalStatus() != "pending"
}

func (n *Node) storedIndex() uint64 {
	var highest uint64
	for _, local := range n.State.Allocs {
		if local.Usable {
			highest = max(highest, local.CreateIndex, local.ModifyIndex, local.AllocModifyIndex)
		}
	}
	return highest
}

// Cloned reports whether another machine is heartbeating under this node's ID.
func (n *Node) Cloned() bool {
	if n.Cluster == nil || n.Cluster.Node == nil {
		return false
	}
	node := n.Cluster.Node
	return node.Status == "ready" && node.Hostname != "" && n.Host.Hostname != "" && node.Hostname != n.Host.Hostname
}

// elsewhere is why this host's facts say nothing about this directory, or empty if they do.
func (n *Node) elsewhere() string {
	if n.Copied == "" && n.Cloned() {
		return "the node is running on host " + n.Cluster.Node.Hostname
	}
	return n.Copied
}

func (n *Node) isForeignDir(allocDir string) bool {
	return allocDir != "" && allocDir != n.Layout.AllocDir
}

// seesOtherClient reports whether a second Nomad client shares the host.
func (n *Node) seesOtherClient() bool {
	return slices.ContainsFunc(n.Host.Agents, func(a host.Agent) bool { return a.StateDB != "" && a.StateDB != n.Layout.StateDB }) ||
		slices.ContainsFunc(n.Host.Processes, func(p host.Process) bool { return p.Strong && n.isForeignDir(p.AllocDir) }) ||
		slices.ContainsFunc(n.Host.Containers, func(c host.Container) bool { return n.isForeignDir(c.AllocDir) })
}

// Tied reports whether something shows that the allocation was placed on this
// very client. A reservation, a rule or a namespace alone does not.
func (a *Alloc) Tied() bool {
	here := a.node.Layout.AllocDir
	return a.Local != nil || a.Server != nil || len(a.Registrations) > 0 ||
		slices.ContainsFunc(a.Dirs, func(d host.Directory) bool { return d.Kind != host.DirAllocMounts }) ||
		slices.ContainsFunc(a.Processes, func(p host.Process) bool { return p.AllocDir == here }) ||
		slices.ContainsFunc(a.Containers, func(c host.Container) bool { return c.AllocDir == here })
}

// Ours reports whether the allocation is this client's to judge. One that
// nothing ties to any client is, unless the host has a second client.
func (a *Alloc) Ours() bool {
	n := a.node
	switch {
	case a.Server != nil:
		return a.Server.NodeID == n.Identity.ID
	case a.Local != nil && a.Local.Usable && n.Identity.ID != "" && a.Local.NodeID != "":
		return a.Local.NodeID == n.Identity.ID
	}
	_, nextDoor := slices.BinarySearch(n.Host.Neighbours, a.ID)
	return a.Tied() || !n.otherClient && !nextDoor
}

// inspectable are the drivers whose tasks the host's facts would show.
var inspectable = []string{"raw_exec", "exec", "java", "qemu", "docker"}

// Alive says whether the host has a process, container or namespace occupant of
// the allocation. An executor, log shipper or pause container alone is no task.
func (a *Alloc) Alive() Truth {
	switch {
	case a.node.elsewhere() != "":
		return Unknown
	case len(a.TaskProcesses("")) > 0 || len(a.TaskContainers("")) > 0:
		return Yes
	case a.BlindSpot() != "":
		return Unknown
	}
	return No
}

// BlindSpot names what could hide a live task of the allocation, or is empty.
func (a *Alloc) BlindSpot() string {
	h, drivers := &a.node.Host, a.drivers()
	switch {
	case a.node.elsewhere() != "":
		return "the directory is not this host's"
	case !h.Sources.Processes.Known():
		return "the process table could not be read"
	case !h.Sources.Namespaces.Known() && (len(drivers) == 0 || a.Spec().CNINetwork() != ""):
		return "network namespaces could not be read"
	case h.Sources.Docker.Status != host.OK && (a.usesDocker() || len(drivers) == 0 && h.ContainerRuntime):
		return "Docker could not be asked"
	}
	for _, driver := range drivers {
		if !slices.Contains(inspectable, driver) {
			return "tasks of the " + driver + " driver cannot be inspected"
		}
	}
	return ""
}

// Finished reports whether the cluster has a final status for the allocation, or
// no longer has it at all. A desired status of stop is not enough.
func (a *Alloc) Finished() bool { return a.Gone || a.Server != nil && a.Server.Finished() }

// Dead reports whether the cluster says that the allocation is over and the host agrees.
func (a *Alloc) Dead() bool { return a.Finished() && a.Ours() && a.Alive() == No }

// WillRestore reports whether a starting agent will set the allocation up and
// run it, which it does before it hears from any server.
func (a *Alloc) WillRestore() bool {
	return a.Local != nil && a.Local.Usable && !a.Local.TerminalAtRestore()
}

// Abandoned reports whether the allocation is dead and Nomad will never tear
// down its network, which it does only for one that it restored as live.
func (a *Alloc) Abandoned() bool { return a.Dead() && !a.WillRestore() }

// Disconnected reports whether the cluster is waiting for the allocation to reconnect.
func (a *Alloc) Disconnected() bool { return a.Server != nil && a.Server.ClientStatus == "unknown" }

// isResult reports whether a status is an ending that only the client can tell of.
func isResult(status string) bool { return status == "complete" || status == "failed" }

// Reported reports whether the server has heard from the client how the allocation ended.
func (a *Alloc) Reported() bool { return a.Server != nil && isResult(a.Server.ClientStatus) }

// HoldsUnsentResult reports whether state.db is the only record of how a batch allocation ended.
func (a *Alloc) HoldsUnsentResult() bool {
	switch l := a.Local; {
	case l == nil || !a.Spec().RunsOnce() || !isResult(l.LocalStatus()):
		return false
	case a.Server != nil:
		return !a.Reported()
	default:
		return l.Acknowledged != nil && !isResult(l.Acknowledged.ClientStatus) && !isResult(l.StoredClientStatus)
	}
}

// SettleTime is how long a running agent may take to finish starting or stopping an allocation.
const SettleTime = 10 * time.Second

// InMotion reports whether a running agent may be at work on the allocation,
// so that a disagreement between the sources means nothing yet.
func (a *Alloc) InMotion() bool {
	n := a.node
	if !n.Live {
		return false
	}
	recent := func(t time.Time) bool { return n.Now.Sub(t).Abs() < SettleTime }
	// Being pending has no time limit, so it is an excuse only while an agent runs.
	working := !n.Host.Sources.Processes.Known() ||
		slices.ContainsFunc(n.Host.Agents, func(agent host.Agent) bool { return agent.StateDB == n.Layout.StateDB })
	if slices.Contains(n.Changing, a.ID) || a.Server != nil && (recent(a.Server.Modified) || working && a.Server.ClientStatus == "pending") {
		return true
	}
	return a.Local != nil && slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool {
		return working && t.State == boltstate.TaskPending && a.WillRestore() && t.Hook != "poststop" ||
			len(t.Events) > 0 && recent(t.Events[len(t.Events)-1].Time)
	})
}
