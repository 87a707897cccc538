package checks

import (
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

var leakedDir = Check{
	ID:    "host.leaked-dir",
	Title: "a directory is left from an allocation that no longer exists",
	Finds: "A dead allocation that neither state.db nor the servers have has left its directory, entries in alloc_mounts or empty " +
		"CSI folders. Nomad never looks for these, so they fill the disk and their mounts stay.",
	Fixes: "What is mounted in the directory is unmounted, and the directory is set aside. This needs confirming. No symlink is " +
		"followed, and no volume's data is touched.",
	needs: provesDeath | node.Directories | node.Mounts,
	run: func(n *node.Node, found func(Finding)) {
		for _, a := range n.Allocs() {
			// While the server lists it, the agent adopts the directory and serves its logs.
			if a.Local != nil || !a.Gone || !a.Dead() || a.DiskAwaited() {
				continue
			}
			steps := step.SetAsideAll(a.Dirs)
			if len(steps) == 0 {
				continue
			}
			f := Finding{
				Severity: Warning, AllocID: a.ID, Subject: a.Dirs[0].Path,
				Message:  "Its directory is still on disk, and Nomad will never remove it.",
				Evidence: deathEvidence(a, "state.db has no record of it"),
				Fix:      gate.Propose("unmount what is in it and set it aside", steps),
			}
			if dir, _ := a.Dir(); dir.Unfamiliar {
				f.Severity, f.Subject, f.Fix = Notice, dir.Path, nil
				f.Message = "A directory is named like a forgotten allocation, but is not laid out like one."
				f.Advice = "It may be someone else's data. Look inside, and remove it by hand if it is not."
			}
			found(f)
		}
	},
}

var orphanProcess = Check{
	ID:    "host.orphan-process",
	Title: "a process or container is left from a task that has ended",
	Finds: "A task that has ended must leave no executor, log helper, process or container, and a running one has one helper of each " +
		"kind. The running agent stops no other, nor anything of a stopped allocation for which state.db has no handle. A daemon " +
		"in an allocation that still runs is only a notice, with no fix. An executor that holds a result for the agent is no leftover.",
	Fixes: "The process is stopped, after a check that its PID has not been reused, or the container is removed. This needs " +
		"confirming. If a task or a daemon is among them, it also needs --only host.orphan-process.",
	Symptom: "a task lives on after job stop",
	needs:   node.State | node.Processes,
	run: func(n *node.Node, found func(Finding)) {
		unrecordedLeftovers(n, found)
		taskLeftovers(n, found)
	},
}

var unrecordedLeftovers = eachAlloc(func(_ *node.Node, a *node.Alloc, found func(Finding)) {
	if exited := unownedExited(a); len(exited) > 0 {
		names := describeStrays(nil, exited)
		found(Finding{
			Severity: Warning, Subject: names, Evidence: deathEvidence(a, "state.db has no handle for it"),
			Message: "Nothing will ever remove the exited " + names + ".",
			Fix:     gate.Propose("remove the exited container", step.RemoveContainers(exited, true)),
		})
	}
	if !hasLostTrack(a) {
		return
	}
	processes, containers := unowned(a)
	found(Finding{
		Severity: Warning, Subject: describeStrays(processes, containers),
		Evidence: []string{serverSays(a), "state.db has no handle for them"},
		Message:  "Nomad has lost track of " + describeStrays(processes, containers) + ", which may run on for good.",
		Fix:      gate.Propose("stop them", step.StopStrays(processes, containers)),
	})
})

// hasLostTrack reports whether something of a stopped allocation has no handle. alloc.missing handles one that the server still wants to run.
func hasLostTrack(a *node.Alloc) bool {
	if a.Server != nil && a.Server.Wanted() || a.Disconnected() || !a.Gone && !a.Tied() {
		return false
	}
	processes, containers := unowned(a)
	return len(processes)+len(containers) > 0
}

// unowned returns what Nomad started for an allocation and could not find again.
func unowned(a *node.Alloc) (processes []node.Process, containers []node.Container) {
	owned := func(task string) bool {
		if a.Local == nil {
			return false
		}
		t := a.Local.Task(task)
		return task == "" || a.Corrupt() || t != nil && (t.Handle != nil || t.Logmon.PID != 0 && len(a.TaskProcesses(task)) == 0)
	}
	for _, c := range a.OwnContainers("") {
		if !owned(c.Task) {
			containers = append(containers, c)
		}
	}
	for _, p := range a.Processes {
		inContainer := p.Role == node.RolePause || p.Role == node.RoleTask && len(a.TaskContainers(p.Task)) > 0
		if p.Strong && !inContainer && !owned(p.Task) {
			processes = append(processes, p)
		}
	}
	return processes, containers
}

// unownedExited returns the stopped task containers of a dead allocation that
// neither Nomad nor the removal of its pause container will take away.
func unownedExited(a *node.Alloc) []node.Container {
	if len(a.Containers) == 0 || !a.Abandoned() || !a.Tied() || a.Corrupt() || len(a.Network().Containers) > 0 {
		return nil
	}
	return slices.DeleteFunc(a.ExitedContainers(), func(c node.Container) bool {
		return a.Local != nil && (a.Gone || a.Local.Task(c.Task) != nil && a.Local.Task(c.Task).Handle != nil)
	})
}

// describeStrays names processes and containers, tasks first.
func describeStrays(processes []node.Process, containers []node.Container) string {
	var tasks, helpers []string
	for _, c := range containers {
		tasks = append(tasks, "container "+c.Name)
	}
	for _, p := range processes {
		if p.Role == node.RoleTask {
			tasks = append(tasks, fmt.Sprintf("PID %d (%s, task %s)", p.PID, p.Comm, p.Task))
		} else {
			helpers = append(helpers, fmt.Sprintf("PID %d (%s)", p.PID, p.Role))
		}
	}
	return text.Some(slices.Concat(tasks, helpers), 8)
}
