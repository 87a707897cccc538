package checks

import (
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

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

// hasLostTrack reports whether a stopped allocation has a process or a container that no handle leads to.
// alloc.missing reports one that the servers still want to run.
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

// taskLeftovers is the part of host.orphan-process that is about the tasks that state.db has.
var taskLeftovers = eachTask(func(_ *node.Node, a *node.Alloc, t *boltstate.Task, found func(Finding)) {
	if daemons := a.Daemons(t); !daemons.Empty() {
		found(Finding{
			Severity: Notice, Message: fmt.Sprintf("A run of task %s that has ended has left behind %s.", t.Name, nameStrays(daemons)),
			Evidence: []string{serverSays(a)}, Commands: []string{signalCommand("TERM", daemons.Processes)},
			Advice: "The allocation still runs, and may rely on that daemon. If it does not:",
		})
	}
	_, left := a.Strays(t)
	if left.Empty() || hasLostTrack(a) {
		return
	}
	names := nameStrays(left)
	f := Finding{
		Severity: Warning, Message: fmt.Sprintf("Task %s has ended, and has left behind %s.", t.Name, names),
		Evidence: []string{"state.db has the task as " + t.State, serverSays(a)},
		Fix:      gate.Propose("stop what is left", step.End(a.ID, t.Name, left)),
	}
	if t.State != boltstate.TaskDead {
		f.Message = fmt.Sprintf("An earlier start of task %s has left behind %s.", t.Name, names)
	}
	found(f)
})
