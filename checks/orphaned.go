package checks

import (
	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

var allocOrphaned = Check{
	ID:    "alloc.orphaned",
	Title: "state.db keeps an allocation that the server has forgotten",
	Finds: "state.db has a dead allocation that the servers no longer have. At its next start the agent restores it, sets it up " +
		"again, and tries to delete services that are long gone.",
	Fixes: "Its idle executor and log shipper are ended, its network is released, its directory is set aside until the agent " +
		"has started, and its exited containers, empty cgroups and records are removed. Containers stay if the driver is set to " +
		"keep them, and cgroups unless they are under nomad or nomad.slice. This is safe, but needs confirming if a volume is " +
		"mounted in the directory. The allocation is kept if it has a batch result that no server received, a mounted CSI " +
		"volume, a poststop task still to run or a Consul token that the agent will revoke.",
	Symptom: "attempted to delete non-existent service registration (once)",
	needs:   provesDeath | node.Directories | node.Mounts,
	run: eachAlloc(func(_ *node.Node, a *node.Alloc, found func(Finding)) {
		// The record is still needed while a successor waits for its disk.
		if a.Local == nil || !a.Gone || !a.Dead() || a.Corrupt() || a.DiskAwaited() {
			return
		}
		f := Finding{
			Severity: Warning, Evidence: deathEvidence(a), Fix: prune(a),
			Message: "The server has forgotten this allocation, but the agent will restore it.",
		}
		if a.HoldsUnsentResult() {
			f.Severity = Notice
		}
		found(f)
	}),
}

// prune removes every trace of a dead allocation that the server no longer has.
// Pruning the records alone would leak its directory, and any executor or log
// shipper that is left, for good.
func prune(a *node.Alloc) *gate.Fix {
	return gate.Propose("release its network, set its directory aside and prune its records",
		step.Stop(a.Processes, nil), releaseNetwork(a), step.RemoveContainers(a.ExitedContainers(), false),
		step.SetAsideOf(a), step.RemoveCgroupsOf(a), step.Edits(boltstate.Prune(a.ID)))
}

// refetch removes the records of a dead allocation that the server still has. The
// agent fetches it again, and finds its directory and logs where they were.
func refetch(a *node.Alloc) *gate.Fix {
	return gate.Propose("release its network and prune its records, which the agent fetches again",
		step.Stop(a.Processes, nil), releaseNetwork(a), step.Edits(boltstate.Prune(a.ID)))
}

var allocStale = Check{
	ID:    "alloc.stale",
	Title: "the agent will set up an allocation that the servers have stopped",
	Finds: "The servers have stopped or lost an allocation and none of its tasks is alive, but state.db still says to run it. The " +
		"agent sets it up before it hears from a server, and starts a system job's tasks at once.",
	Fixes: "Its network is released and its record is marked as stopped, or removed if the servers already have its result. This " +
		"is safe. You only get advice if it has a CSI volume, a poststop task still to run, a batch result still to collect, " +
		"batch work that was cut short, a sticky disk still to hand over or a Consul token to revoke, since only Nomad can deal with those.",
	Symptom: "a stopped system job runs again for a moment after a reboot",
	needs:   provesDeath | node.Directories | node.Stopped,
	start:   atStart{from: Notice},
	run: eachAlloc(func(_ *node.Node, a *node.Alloc, found func(Finding)) {
		if !a.WillRestore() || a.Server == nil || a.Server.Wanted() || a.Disconnected() || a.Alive() != node.No || a.Corrupt() {
			return
		}
		f := Finding{
			Severity: Warning, Evidence: deathEvidence(a, "state.db has it as "+a.Local.LocalStatus()),
			Message: "The server has stopped this allocation, but the agent will set it up again first.",
		}
		if a.Spec().Type == node.SystemJob {
			f.Severity, f.Message = Error, "The server has stopped this allocation, but the agent will start its tasks again first."
		}
		if a.Reported() {
			// The client itself reported this result, so its records are out of date. If they were marked as stopped, the
			// agent would report a success over the real result.
			f.Fix = refetch(a)
		} else {
			f.Fix = gate.Propose("release its network and mark its record as stopped", releaseNetwork(a), step.Edits(boltstate.MarkStopped(a.ID)))
		}
		found(f)
	}),
}
