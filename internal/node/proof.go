package node

import (
	"cmp"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
)

// This file defines the proof rule: an allocation is dead only if the cluster says so and the host agrees.
//
// The cluster says so if it knows this node and is not behind it (see reasonToDistrust), and a consistent read gives
// a final client status or Nomad's own "alloc not found". Absence from a list proves nothing, because ACLs filter lists
// silently. Nor does a timeout, a 403, a 500, a proxy's 404, or a desired status of stop.
//
// The host agrees if the allocation has no process or container, and nothing runs in its network namespace.
// A source that could not be read, or a driver that cannot be inspected, leaves the answer unknown.

// Truth is the answer to a question that the evidence may not settle.
// Unknown never becomes a fix.
type Truth int

// The three answers.
const (
	Unknown Truth = iota
	No
	Yes
)

func (n *Node) isForeignDir(allocDir string) bool {
	return allocDir != "" && allocDir != n.Layout.AllocDir
}

// seesOtherClient reports whether a second Nomad client shares the host.
func (n *Node) seesOtherClient() bool {
	return slices.ContainsFunc(n.Host.Agents, func(a Agent) bool { return a.StateDB != "" && a.StateDB != n.Layout.StateDB }) ||
		slices.ContainsFunc(n.Host.Processes, func(p Process) bool { return p.Strong && n.isForeignDir(p.AllocDir) }) ||
		slices.ContainsFunc(n.Host.Containers, func(c Container) bool { return n.isForeignDir(c.AllocDir) })
}

// Tied reports whether something shows that the allocation was placed on this client, and not on another on the
// same host. A reservation, a rule or a namespace alone does not, since all clients share those.
func (a *Alloc) Tied() bool {
	here := a.node.Layout.AllocDir
	return a.Local != nil || a.Server != nil || len(a.Registrations) > 0 ||
		slices.ContainsFunc(a.Dirs, func(d Directory) bool { return d.Kind != DirAllocMounts }) ||
		slices.ContainsFunc(a.Processes, func(p Process) bool { return p.AllocDir == here }) ||
		slices.ContainsFunc(a.Containers, func(c Container) bool { return c.AllocDir == here })
}

func (a *Alloc) inOtherPool() bool {
	return a.node.Cluster != nil && slices.Contains(a.node.Cluster.OtherPool, a.ID)
}

// Ours reports whether the allocation belongs to this client. If nothing shows whose it is, it counts as this
// client's unless the host has a second client, or may have one.
func (a *Alloc) Ours() bool {
	n := a.node
	switch {
	case a.Server != nil:
		return a.Server.NodeID == n.Identity.ID
	case a.Local != nil && a.Local.Usable && n.Identity.ID != "" && a.Local.NodeID != "":
		return a.Local.NodeID == n.Identity.ID
	case a.inOtherPool():
		return a.Tied()
	}
	_, nextDoor := slices.BinarySearch(n.Host.Neighbours, a.ID)
	return a.Tied() || !n.otherClient && !nextDoor && n.Host.Sources.Directories.Known()
}

// Alive says whether the host has a process, container or namespace occupant of
// the allocation. An executor, log shipper or pause container alone is no task.
func (a *Alloc) Alive() Truth {
	switch {
	case a.node.whyNotThisHost() != "":
		return Unknown
	case a.SeenRunning(""):
		return Yes
	case a.BlindSpot() != "":
		return Unknown
	}
	return No
}

// idleThoughDockerIsDown reports whether no task runs, although Docker does not answer, as during a boot. Every running
// container has a shim process, so the process table can show that.
func (a *Alloc) idleThoughDockerIsDown() bool {
	h := &a.node.Host
	mayRun := func(t boltstate.Task) bool {
		return t.Handle != nil && slices.Contains(h.Shimmed, t.Handle.ContainerID)
	}
	return cmp.Or(a.unreadBesideDocker(), a.hiddenDriver()) == "" && h.ShimsKnown && !h.ContainerMonitor &&
		a.Local != nil && !slices.ContainsFunc(a.Local.Tasks, mayRun)
}

// BlindSpot says why a live task of the allocation could go unseen. It is empty if none could.
func (a *Alloc) BlindSpot() string { return cmp.Or(a.unreadSource(), a.hiddenDriver()) }

func (a *Alloc) hiddenDriver() string {
	for _, driver := range a.drivers() {
		if DriverNamed(driver).Runtime == Uninspectable {
			return "tasks of the " + driver + " driver cannot be inspected"
		}
	}
	return ""
}

// unreadSource names a source that would show its tasks and was not read, or is empty.
func (a *Alloc) unreadSource() string { return cmp.Or(a.unreadBesideDocker(), a.unreadDocker()) }

func (a *Alloc) unreadDocker() string {
	return when(a.node.Host.Sources.Docker.Status != ReadOK && a.dependsOnDocker(), "Docker could not be asked")
}

func (a *Alloc) unreadBesideDocker() string {
	h := &a.node.Host
	switch {
	case a.node.whyNotThisHost() != "":
		return "the directory is not this host's"
	case !h.Sources.Processes.Known():
		return "the process table could not be read"
	case !h.Sources.Namespaces.Known() && (len(a.drivers()) == 0 || a.Spec().CNINetwork() != ""):
		return "network namespaces could not be read"
	case h.Sources.Podman.Status != ReadOK && a.dependsOnPodman():
		return "Podman could not be asked"
	}
	return a.unreadableObject()
}

// Finished reports whether the cluster has a final status for the allocation, or
// no longer has it at all. A desired status of stop is not enough.
func (a *Alloc) Finished() bool { return a.Gone || a.Server != nil && a.Server.Finished() }

// Dead reports whether the cluster says that the allocation is over and the host agrees.
func (a *Alloc) Dead() bool { return a.Finished() && a.Ours() && a.Alive() == No }

// WillRestore reports whether a starting agent will set the allocation up and
// run it, which it does before it hears from any server.
func (a *Alloc) WillRestore() bool {
	return a.Local != nil && a.Local.WillRestore()
}

// Abandoned reports whether the allocation is dead and its network is a leftover: nothing uses it, and Nomad will never
// remove it. Nomad removes the network only of an allocation that it restored as a live one.
func (a *Alloc) Abandoned() bool {
	return a.Dead() && !a.WillRestore() && !a.poststopNeedsNetwork() && a.networkUser() == ""
}

// Disconnected reports whether the cluster is waiting for the allocation to reconnect.
func (a *Alloc) Disconnected() bool { return a.Server != nil && a.Server.ClientStatus == StatusUnknown }

// LocalStatus is the status that the stored task states add up to. It is empty without a record.
func (a *Alloc) LocalStatus() ClientStatus {
	if a.Local == nil {
		return ""
	}
	return ClientStatus(a.Local.LocalStatus())
}

// Reported reports whether the server has heard from the client how the allocation ended.
func (a *Alloc) Reported() bool { return a.Server != nil && a.Server.ClientStatus.IsResult() }

// SettleTime is how long a running agent may take to finish starting or stopping an allocation.
const SettleTime = 10 * time.Second

// InMotion reports whether a running agent may be starting, stopping or changing the allocation just now.
// The sources are read at different moments, so they can then disagree although nothing is wrong.
func (a *Alloc) InMotion() bool {
	n := a.node
	if !n.Live {
		return false
	}
	recent := func(t time.Time) bool { return n.Now.Sub(t).Abs() < SettleTime }
	// Being pending has no time limit, so it counts only while an agent runs.
	working := n.AgentRuns() || !n.Host.Sources.Processes.Known()
	if working && a.justReconnected() {
		return true
	}
	if !a.SeenTwice() || a.Server != nil && (recent(a.Server.Modified) || working && a.Server.ClientStatus == Pending) {
		return true
	}
	return a.Local != nil && slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool {
		return working && t.State == boltstate.TaskPending && a.WillRestore() && Lifecycle(t.Hook) != Poststop ||
			len(t.Events) > 0 && recent(t.Events[len(t.Events)-1].Time)
	})
}

// SeenTwice reports whether two looks beside the agent gave the allocation the same findings.
func (a *Alloc) SeenTwice() bool { return !slices.Contains(a.node.Changing, a.ID) }

// MeantToRun reports whether the agent runs the allocation, and no server is known to want that to end.
func (a *Alloc) MeantToRun() bool {
	return a.WillRestore() && !a.Finished() && (a.Server == nil || a.Server.Wanted())
}

// RunsTasks reports whether a task that Nomad started is alive. An operator's shell does not count.
func (a *Alloc) RunsTasks() bool {
	return len(a.OwnContainers("")) > 0 || slices.ContainsFunc(a.TaskProcesses(""), func(p Process) bool { return p.Strong })
}

// SeenRunning reports whether the host shows a process or container of a task, or of any task if the name is empty.
func (a *Alloc) SeenRunning(task string) bool {
	return len(a.TaskProcesses(task))+len(a.TaskContainers(task)) > 0
}
