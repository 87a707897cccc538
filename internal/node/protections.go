package node

import (
	"cmp"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Protection is a set of reasons not to change an allocation, or the node. Package gate says which steps each one
// forbids. A protection applies unless the facts show that it does not, so one whose facts could not be read applies.
type Protection uint

// The protections of an allocation.
const (
	Alive Protection = 1 << iota
	MayBeAlive
	// MayUseMounts is MayBeAlive with one exception: Docker does not answer, the process table shows no container of it, and
	// it has no secret on the disk. The fix would take that from a container that Docker then starts by itself.
	MayUseMounts
	// Unread says that a source which would show its tasks could not be read.
	Unread
	Disconnected
	// Unfinished says that no server has given it a final status.
	Unfinished
	MayBeWanted
	UnsentResult
	UncollectedResult
	// UndoneWork is a batch task that was cut short, and that the servers would count as done if it were reported dead.
	UndoneWork
	PoststopOwed
	CSIMount
	ForeignMount
	AwaitedDisk
	// Unrecorded says that state.db does not have it.
	Unrecorded
	// Untied says that nothing shows that it ran on this node.
	Untied
	// OtherRuntime is the chance that it is no allocation, but another runtime's container.
	OtherRuntime
	// OtherClient is the chance that it belongs to a second client, which is stopped.
	OtherClient
	// NetworkInUse is its address in a namespace that is not its own, and that no other allocation names.
	NetworkInUse
	// PoststopNetwork is a namespace in which a poststop task has yet to run.
	PoststopNetwork
	// TaskOutside is a task that runs outside its namespace.
	TaskOutside
	// MidUpdate is a system job's rolling update, which every evaluation carries on.
	MidUpdate
	// LinkedTaskDir is a symlink in place of a task's directory, or of one of its mount points.
	LinkedTaskDir
	// UnseenDir is a directory that could not be looked into, and DirMayBeElsewhere one that is not proved to be gone.
	UnseenDir
	DirMayBeElsewhere
	// FinishedTask is a task that has done its work, and will not do it again.
	FinishedTask
	// ConsulToken is one that only the agent's restore of the allocation would revoke.
	ConsulToken

	// The protections of the node, which hold for every allocation too.

	MayBeClone
	// OtherCluster is a cluster that does not know this node.
	OtherCluster
	// DataMayReturn says that alloc_dir's disk may only be unmounted, and not wiped.
	DataMayReturn
)

// allocProtections each say why they hold, or give "" if they do not.
var allocProtections = []struct {
	Protection
	why func(*Alloc) string
}{
	{Alive, func(a *Alloc) string { return when(a.Alive() == Yes, "a task of it is alive") }},
	{MayBeAlive, func(a *Alloc) string {
		return when(a.Alive() == Unknown, "its tasks may be alive, since "+a.BlindSpot())
	}},
	{MayUseMounts, func(a *Alloc) string {
		hasFiles := slices.ContainsFunc(a.taskDirs, func(d TaskDir) bool { return d.Secrets.Files > 0 })
		return when(a.Alive() == Unknown && (hasFiles || !a.idleThoughDockerIsDown()), "its tasks may be alive, since "+a.BlindSpot())
	}},
	{Unread, (*Alloc).unreadSource},
	{Disconnected, func(a *Alloc) string { return when(a.Disconnected(), "the servers are waiting for it to reconnect") }},
	{Unfinished, func(a *Alloc) string { return when(!a.Finished(), "no server has said that it is over") }},
	{MayBeWanted, func(a *Alloc) string {
		return when(a.Server == nil && !a.Gone || a.Server != nil && a.Server.Wanted(), "the servers may want it to run")
	}},
	{UnsentResult, func(a *Alloc) string {
		if !a.HoldsUnsentResult() {
			return ""
		}
		return "it ended as " + string(a.LocalStatus()) + ", which no server has received"
	}},
	{UncollectedResult, func(a *Alloc) string {
		return when(a.holdsUncollectedResult(), "its task has ended, and the agent has yet to collect the result")
	}},
	{UndoneWork, func(a *Alloc) string {
		return when(a.leftWorkUndone(), "its work was cut short, and the servers would take that for a success and not run it again")
	}},
	{PoststopOwed, func(a *Alloc) string {
		return when(a.owesPoststop(), "its poststop task has yet to run, and needs the allocation set up")
	}},
	{CSIMount, func(a *Alloc) string {
		return when(a.mayHoldCSIVolume(), "it has a CSI volume that only Nomad can release")
	}},
	{ForeignMount, (*Alloc).foreignMounts},
	{AwaitedDisk, func(a *Alloc) string {
		return when(a.DiskAwaited(), "its successor has yet to take over its ephemeral disk")
	}},
	{Unrecorded, func(a *Alloc) string {
		return when(a.Local == nil, "Nomad has no record of it, and would leave this in place")
	}},
	{Untied, func(a *Alloc) string {
		return when(!a.Tied(), "nothing shows that it ran on this node, so it may be another cluster's")
	}},
	{OtherRuntime, func(a *Alloc) string {
		return when(a.mayBeOtherRuntimes(), "only its ID looks like Nomad's: if another runtime shares the network, it may be a live container")
	}},
	{OtherClient, func(a *Alloc) string {
		return when(a.mayBeOtherClients(), "nothing shows that it ran on this node, so it may belong to a second client that is stopped")
	}},
	{NetworkInUse, func(a *Alloc) string { return cmp.Or(a.networkUser(), a.node.AddressesUnread()) }},
	{PoststopNetwork, func(a *Alloc) string {
		return when(a.poststopNeedsNetwork(), "its poststop task has yet to run, and needs its network")
	}},
	{TaskOutside, func(a *Alloc) string {
		task := a.TaskOutside()
		return cmp.Or(when(task != "", "its task "+task+" runs outside the allocation's namespace"), a.node.namespacesUnread())
	}},
	{MidUpdate, (*Alloc).rollingUpdate},
	{LinkedTaskDir, (*Alloc).linkedTaskDir},
	{UnseenDir, (*Alloc).unseenDir},
	{DirMayBeElsewhere, (*Alloc).dirMayBeElsewhere},
	{ConsulToken, func(a *Alloc) string {
		return when(a.holdsConsulToken(), "its record holds a Consul token, which would stay valid for good")
	}},
	{FinishedTask, (*Alloc).lostOutput},
}

var nodeProtections = []struct {
	Protection
	why func(*Node) string
}{
	{MayBeClone, func(n *Node) string {
		return when(n.MayBeClone(), "another machine may be running under this node's ID")
	}},
	{DataMayReturn, func(n *Node) string {
		return when(!n.AllocDiskWiped(), "the tasks start again without what they wrote")
	}},
	{OtherCluster, func(n *Node) string {
		return when(n.Cluster != nil && n.Cluster.Node == nil, "the cluster does not know this node")
	}},
}

func when(holds bool, why string) string {
	if holds {
		return why
	}
	return ""
}

// Protects says why the first of some protections holds for an allocation, or for
// the node if allocID is empty. It gives "" if none does.
func (n *Node) Protects(allocID string, among Protection) string {
	if a := n.Alloc(allocID); a != nil {
		for _, p := range allocProtections {
			if p.Protection&among == 0 {
				continue
			}
			if why := p.why(a); why != "" {
				return why
			}
		}
	}
	for _, p := range nodeProtections {
		if p.Protection&among == 0 {
			continue
		}
		if why := p.why(n); why != "" {
			return why
		}
	}
	return ""
}

// HoldsUnsentResult reports whether state.db may be the only record of how a batch allocation ended.
func (a *Alloc) HoldsUnsentResult() bool {
	switch l := a.Local; {
	case l == nil || !a.Spec().RunsOnce() || !a.LocalStatus().IsResult():
		return false
	case a.Server != nil:
		return !a.Reported()
	case ClientStatus(l.StoredClientStatus).IsResult():
		return false
	case l.Acknowledged != nil:
		return !ClientStatus(l.Acknowledged.ClientStatus).IsResult()
	}
	return slices.ContainsFunc(a.BadRecords, func(b boltstate.BadRecord) bool { return b.Path.IsAcknowledged() })
}

// holdsUncollectedResult reports whether an executor or a container can still say
// how a batch task ended, and the servers can still take the answer.
func (a *Alloc) holdsUncollectedResult() bool {
	if a.Local == nil || a.Gone || a.Local.TerminalAtRestore() || !a.Spec().RunsOnce() {
		return false
	}
	return slices.ContainsFunc(a.Processes, func(p Process) bool { return p.Role == RoleExecutor }) ||
		slices.ContainsFunc(a.Containers, func(c Container) bool { return !c.Pause })
}

// leftWorkUndone reports whether a batch task has not ended, as far as state.db and the servers know. The scheduler counts
// a stopped batch allocation whose tasks are dead and not failed as done, and then stops its replacement or places none.
func (a *Alloc) leftWorkUndone() bool {
	return a.Local != nil && a.Server != nil && !a.Reported() && a.Spec().RunsOnce() &&
		slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool { return t.State != boltstate.TaskDead })
}

// owesPoststop reports whether a poststop task is still to run. The agent runs
// one even for an allocation that the server has forgotten.
func (a *Alloc) owesPoststop() bool {
	switch {
	case a.Local == nil:
		return false
	case !a.Local.Usable && a.Server != nil:
		return slices.ContainsFunc(a.Server.Tasks, func(t ServerTask) bool {
			stored := a.Local.Task(t.Name)
			return t.Hook == Poststop && t.State != boltstate.TaskDead && (stored == nil || stored.State != boltstate.TaskDead)
		})
	}
	return slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool {
		return Lifecycle(t.Hook) == Poststop && t.State != boltstate.TaskDead
	})
}

// mayHoldCSIVolume reports whether a CSI volume may be mounted or claimed for it.
// A finished allocation's record goes on naming a volume that was given back.
func (a *Alloc) mayHoldCSIVolume() bool {
	from := &a.node.Host.Sources
	seen := from.Mounts.Known() && from.Directories.Known()
	if slices.ContainsFunc(a.Dirs, func(d Directory) bool { return d.Kind == DirCSI && (len(d.Mounts) > 0 || !seen) }) {
		return true
	}
	l := a.Local
	if l == nil {
		return false
	}
	if !seen && (len(l.CSIRequested) > 0 || !l.Usable) {
		return true
	}
	return !l.TerminalAtRestore() && slices.ContainsFunc(l.CSIMounted, func(v boltstate.CSIVolume) bool { return v.Source != "" })
}

func (a *Alloc) foreignMounts() string {
	if !a.node.Host.Sources.Mounts.Known() {
		return "a volume may be mounted in its directory"
	}
	if paths := foreignMountPaths(a.Dirs); len(paths) > 0 {
		return "to be unmounted, with their data left whole: " + text.Some(paths, 5)
	}
	return ""
}

// foreignMountPaths lists the mounts in an allocation's own directories that Nomad did not make for itself.
func foreignMountPaths(dirs []Directory) []string {
	var paths []string
	for _, d := range dirs {
		for _, m := range d.Mounts {
			if m.Foreign && d.Kind != DirCSI {
				paths = append(paths, m.Path)
			}
		}
	}
	return paths
}

// DiskAwaited reports whether a successor may yet take over its ephemeral disk. The
// agent hands a disk over only from an allocation that it has a record of.
func (a *Alloc) DiskAwaited() bool {
	if a.node.awaited[a.ID] {
		return true
	}
	if a.Server == nil || !a.Server.StickyDisk && !a.Server.MigrateDisk {
		return false
	}
	// The successor may be on another node, or be placed before the agent has started.
	next := a.node.Alloc(a.Server.NextAllocation)
	return next == nil || next.Server == nil || next.Server.ClientStatus == Pending
}

// predecessorsOfPending are the allocations whose successor on this node has yet to start.
func (n *Node) predecessorsOfPending() map[string]bool {
	awaited := map[string]bool{}
	for _, a := range n.ours {
		switch {
		case a.Server != nil && a.Server.Wanted() && a.Server.ClientStatus == Pending:
			awaited[a.Server.PreviousAllocation] = true
		case a.Server == nil && !a.Gone && a.WillRestore() && a.LocalStatus() == Pending:
			awaited[a.Local.PreviousAllocation] = true
		}
	}
	return awaited
}

// mayBeOtherRuntimes reports whether this may be no allocation, but a container of another runtime that uses UUIDs
// and shares a custom network. Its namespace could be anywhere, so it could be alive and go unseen.
func (a *Alloc) mayBeOtherRuntimes() bool {
	return !a.Tied() && len(a.Namespaces)+len(a.Containers) == 0 &&
		!slices.ContainsFunc(a.Reservations, func(r Reservation) bool { return r.Network == BridgeNetwork }) &&
		!slices.ContainsFunc(a.Rules, func(g RuleGroup) bool { return g.Network == BridgeNetwork }) &&
		!slices.ContainsFunc(a.Results, func(r CachedResult) bool {
			return r.Network == BridgeNetwork || strings.HasSuffix(r.NetNS, "/netns/"+a.ID) || strings.Contains(r.NetNS, "/docker/netns/")
		})
}

func (a *Alloc) rollingUpdate() string {
	if a.Server == nil || a.Server.JobType != SystemJob {
		return ""
	}
	job := a.node.Cluster.Job(a.Server.Namespace, a.Server.JobID)
	if job == nil {
		return "its job could not be read, and may be in the middle of an update"
	}
	if old := job.Outdated(); old > 0 {
		return "that would carry on its update, which has yet to replace " + text.Count(old, "allocation")
	}
	return ""
}

// holdsConsulToken reports whether the agent would log it out of Consul at the next start. It reads
// the tokens only as it sets an allocation up, and nothing else ever revokes them.
func (a *Alloc) holdsConsulToken() bool { return a.WillRestore() && len(a.Local.ConsulTokens) > 0 }
