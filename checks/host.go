package checks

import (
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/text"
	"github.com/statedoctor/statedoctor/repair"
)

var leakedDir = Check{
	ID:    "host.leaked-dir",
	Title: "a directory is left from an allocation that nobody remembers",
	Finds: "The directory, alloc_mounts entries or empty CSI folders of a dead allocation that neither state.db nor the server has. " +
		"Nomad never looks for them, so they fill the disk and their mounts stay.",
	Fixes: "Needs confirming: unmount what is in it and set it aside. No symlink is followed and no volume's data is touched.",
	needs: provesDeath | evidence.Directories | evidence.Mounts,
	run: func(n *evidence.Node, found func(Finding)) {
		migrating := awaitedDirs(n)
		for _, a := range n.Allocs() {
			// While the server lists it, the agent adopts the directory and serves its logs.
			if a.Local != nil || !a.Gone || !a.Dead() || migrating[a.ID] {
				continue
			}
			steps := repair.SetAside(a.Dirs)
			if len(steps) == 0 {
				continue
			}
			f := Finding{
				Severity: Warning, AllocID: a.ID, Subject: a.Dirs[0].Path,
				Message:  "Its directory is still on disk, and Nomad will never remove it.",
				Evidence: deathEvidence(a, "state.db has no record of it"),
				Fix:      repair.New("unmount what is in it and set it aside", steps),
			}
			if dir, _ := a.Dir(); dir.Unfamiliar {
				f.Severity, f.Subject, f.Fix = Notice, dir.Path, nil
				f.Message = "A directory is named like a forgotten allocation, but is not laid out like one."
				f.Advice = "It may be someone else's data. Look inside, and remove it by hand if it is not."
			} else {
				noteForeignMounts(a, &f)
			}
			found(f)
		}
	},
}

var orphanProcess = Check{
	ID:    "host.orphan-process",
	Title: "something is running that no record owns",
	Finds: "An executor, log shipper, task or container of a stopped allocation for which state.db has no handle. " +
		"The agent will never stop it, nor remove such a container once it has exited.",
	Fixes: "Needs confirming: stop it, after checking that the PID is still that process, or remove the container. " +
		"If a task is among them, it also needs --only host.orphan-process.",
	Symptom: "a task lives on after job stop",
	needs:   evidence.State | evidence.Processes,
	run: eachAlloc(func(_ *evidence.Node, a *evidence.Alloc, found func(Finding)) {
		if exited := unownedExited(a); len(exited) > 0 {
			names := describeStrays(nil, exited)
			found(Finding{
				Severity: Warning, Subject: names, Evidence: deathEvidence(a, "state.db has no handle for it"),
				Message: "Nothing will ever remove the exited " + names + ".",
				Fix:     repair.New("remove the exited container", repair.RemoveContainers(exited)),
			})
		}
		processes, containers := unowned(a)
		// What the server still wants is for alloc.missing to save.
		if len(processes)+len(containers) == 0 || a.Server != nil && a.Server.Wanted() || a.Disconnected() {
			return
		}
		f := Finding{
			Severity: Warning, Subject: describeStrays(processes, containers),
			Evidence: []string{serverSays(a), "state.db has no handle for them"},
			Message:  "Nothing will ever stop " + describeStrays(processes, containers) + ".",
		}
		switch {
		case a.Server == nil && !a.Gone && !a.Tied():
			return
		case a.Server == nil && !a.Gone:
			f.Advice = "They may be wanted. Look again with a server to ask."
		default:
			f.Fix = repair.Stop("stop them", processes, containers)
			// An executor takes its task with it, even one that cannot be seen.
			f.Fix.StopsTask = f.Fix.StopsTask || a.Alive() == evidence.Unknown
		}
		found(f)
	}),
}

// unowned returns what Nomad started for an allocation and could not find again.
func unowned(a *evidence.Alloc) (processes []host.Process, containers []host.Container) {
	owned := func(task string) bool {
		if a.Local == nil {
			return false
		}
		t := a.Local.Task(task)
		return task == "" || isCorrupt(a) || t != nil && (t.Handle != nil || t.Logmon.PID != 0 && len(a.TaskProcesses(task)) == 0)
	}
	for _, c := range a.OwnContainers("") {
		if !owned(c.Task) {
			containers = append(containers, c)
		}
	}
	for _, p := range a.Processes {
		inContainer := p.Role == host.RolePause || p.Role == host.RoleTask && len(a.TaskContainers(p.Task)) > 0
		if p.Strong && !inContainer && !owned(p.Task) {
			processes = append(processes, p)
		}
	}
	return processes, containers
}

// unownedExited returns the stopped task containers of a dead allocation that
// neither Nomad nor the removal of its pause container will take away.
func unownedExited(a *evidence.Alloc) []host.Container {
	if len(a.Containers) == 0 || !a.Abandoned() || !a.Tied() || isCorrupt(a) || len(a.Network().Containers) > 0 {
		return nil
	}
	return slices.DeleteFunc(a.ExitedContainers(), func(c host.Container) bool {
		return a.Local != nil && (a.Gone || a.Local.Task(c.Task) != nil && a.Local.Task(c.Task).Handle != nil)
	})
}

// describeStrays names processes and containers, tasks first.
func describeStrays(processes []host.Process, containers []host.Container) string {
	var tasks, helpers []string
	for _, c := range containers {
		tasks = append(tasks, "container "+c.Name)
	}
	for _, p := range processes {
		if p.Role == host.RoleTask {
			tasks = append(tasks, fmt.Sprintf("PID %d (%s, task %s)", p.PID, p.Comm, p.Task))
		} else {
			helpers = append(helpers, fmt.Sprintf("PID %d (%s)", p.PID, p.Role))
		}
	}
	return text.Some(slices.Concat(tasks, helpers), 8)
}
