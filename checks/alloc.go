package checks

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/text"
	"github.com/statedoctor/statedoctor/repair"
)

var allocOrphaned = Check{
	ID:    "alloc.orphaned",
	Title: "state.db keeps an allocation that the server has forgotten",
	Finds: "A dead allocation that the server no longer has. The agent restores it at the next start, " +
		"sets up whatever it was running, and tries to delete services that are long gone.",
	Fixes: "Safe: end its idle executor and log shipper, release its network, set its directory aside, and prune its records. " +
		"Needs confirming if a volume is mounted in the directory. " +
		"A batch result that no server received is kept, and so is a poststop task still to run.",
	Symptom: "attempted to delete non-existent service registration (once)",
	needs:   provesDeath | evidence.Directories | evidence.Mounts,
	run: func(n *evidence.Node, found func(Finding)) {
		migrating := awaitedDirs(n)
		for _, a := range n.Allocs() {
			if a.Local == nil || !a.Gone || !a.Dead() || isCorrupt(a) || migrating[a.ID] {
				continue
			}
			f := Finding{
				Severity: Warning, AllocID: a.ID, Evidence: deathEvidence(a),
				Message: "The server has forgotten this allocation, but the agent will restore it.",
			}
			switch {
			case a.HoldsUnsentResult():
				f.Severity = Notice
				f.Advice = "It ended as " + a.Local.LocalStatus() + ", which no server was told, so it is kept. " +
					"Read its logs before the agent starts and deletes it."
			case a.WillRestore() && a.HasCSIMount():
				f.Advice = csiAdvice
			case owesPoststop(a):
				f.Advice = poststopAdvice
			default:
				f.Fix = prune(a, &f)
			}
			found(f)
		}
	},
}

const (
	csiAdvice      = "It has a CSI volume that only Nomad can give back. Start the agent and let it stop the allocation."
	poststopAdvice = "Its poststop task has yet to run, and needs the allocation set up. Start the agent and let it finish."
)

// owesPoststop reports whether a poststop task is still to run. The agent runs
// one even for an allocation that the server has forgotten.
func owesPoststop(a *evidence.Alloc) bool {
	return slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool { return t.Hook == "poststop" && t.State != boltstate.TaskDead })
}

// prune removes every trace of a dead allocation that the server no longer has.
// Pruning the records alone would leak its directory, and any executor or log
// shipper that is left, for good.
func prune(a *evidence.Alloc, f *Finding) *repair.Fix {
	return repair.Stop("release its network, set its directory aside and prune its records", a.Processes, nil,
		releaseNetwork(a), repair.RemoveContainers(a.ExitedContainers()),
		repair.SetAside(a.Dirs), repair.Edit(boltstate.Prune(a.ID)),
	).SafeIf(!noteForeignMounts(a, f) && !owesPoststop(a))
}

// noteForeignMounts adds any volumes in the allocation's directories to the
// evidence, and reports whether there are some.
func noteForeignMounts(a *evidence.Alloc, f *Finding) bool {
	mounts := repair.ForeignMounts(a.Dirs)
	if len(mounts) > 0 {
		f.Evidence = append(f.Evidence, "to be unmounted, with their data left whole: "+text.Some(mounts, 5))
	}
	return len(mounts) > 0
}

// awaitedDirs are the allocations whose successor has yet to take over their ephemeral disk.
func awaitedDirs(n *evidence.Node) map[string]bool {
	awaited := map[string]bool{}
	for _, a := range n.Allocs() {
		if a.Server != nil && a.Server.Wanted() && a.Server.ClientStatus == "pending" {
			awaited[a.Server.PreviousAllocation] = true
		}
	}
	return awaited
}

var allocStale = Check{
	ID:    "alloc.stale",
	Title: "an allocation that the server has stopped will be set up again",
	Finds: "An allocation that is stopped or lost on the server and has nothing alive, but that state.db says to run. " +
		"The agent sets it up before it hears from a server, and starts a system job's tasks at once.",
	Fixes: "Safe: release its network and rewrite it as stopped, or prune its records if the server already has its result. " +
		"With a CSI volume, a poststop task still to run or a batch result still to collect there is only advice, since Nomad must see to those.",
	Symptom: "a stopped system job runs again for a moment after a reboot",
	needs:   provesDeath | evidence.Directories | evidence.Stopped,
	run: eachAlloc(func(_ *evidence.Node, a *evidence.Alloc, found func(Finding)) {
		if !a.WillRestore() || a.Server == nil || a.Server.Wanted() || a.Disconnected() || a.Alive() != evidence.No || isCorrupt(a) {
			return
		}
		f := Finding{
			Severity: Warning, Evidence: deathEvidence(a, "state.db has it as "+a.Local.LocalStatus()),
			Message: "The server has stopped this allocation, but the agent will set it up again first.",
		}
		if a.Local.JobType == "system" {
			f.Severity, f.Message = Error, "The server has stopped this allocation, but the agent will start its tasks again first."
		}
		switch {
		case a.HasCSIMount():
			f.Advice = csiAdvice
		case owesPoststop(a):
			f.Advice = poststopAdvice
		case a.Spec().RunsOnce() && holdsExitStatus(a):
			f.Advice = "Its task has ended, and the agent has yet to collect the result. Start the agent and let it report."
		case a.Reported():
			// The client itself reported this result, so its records are out of date.
			// Rewritten as stopped, they would be sent as a success in its place.
			f.Fix = repair.Stop("release its network and prune its records, which the agent fetches again", a.Processes, nil,
				releaseNetwork(a), repair.Edit(boltstate.Prune(a.ID))).SafeIf(true)
		default:
			f.Fix = repair.New("release its network and rewrite it as stopped",
				releaseNetwork(a), repair.Edit(boltstate.MarkStopped(a.ID))).SafeIf(true)
		}
		found(f)
	}),
}

// holdsExitStatus reports whether an executor or a container can still say how a task ended.
func holdsExitStatus(a *evidence.Alloc) bool {
	return slices.ContainsFunc(a.Processes, func(p host.Process) bool { return p.Role == host.RoleExecutor }) ||
		slices.ContainsFunc(a.Containers, func(c host.Container) bool { return !c.Pause })
}

var allocDirMissing = Check{
	ID:    "alloc.dir-missing",
	Title: "an allocation to be restored has lost its directory",
	Finds: "A live record whose directory is gone. Nomad does not build a task's directory twice, so its tasks fail.",
	Fixes: "Needs confirming: have the agent build the directories, artifacts and templates again. What the tasks wrote is lost. " +
		"If alloc_dir looks like a disk that is not mounted, there is only advice.",
	Symptom: "allocation directory is inaccessible",
	needs:   evidence.State | evidence.Directories,
	run: eachAlloc(func(n *evidence.Node, a *evidence.Alloc, found func(Finding)) {
		if _, exists := a.Dir(); exists || !a.WillRestore() || a.Finished() {
			return
		}
		var edits []boltstate.Edit
		for _, t := range a.Local.Tasks {
			if t.DirBuilt && t.State != boltstate.TaskDead {
				edits = append(edits, boltstate.ResetTaskDir(a.ID, t.Name))
			}
		}
		if len(edits) == 0 {
			return
		}
		f := Finding{
			Severity: Error, Subject: n.AllocPath(a.ID), Evidence: []string{"state.db says that its task directories are built"},
			Message: "The allocation's directory is gone, so its tasks will fail.",
		}
		if n.AllocDiskMayBeUnmounted() {
			f.Advice = n.Layout.AllocDir + " is missing or empty. Mount its disk before the agent starts."
		} else {
			f.Fix = repair.New("have the agent build the directory again, empty", repair.Edit(edits...))
		}
		found(f)
	}),
}
