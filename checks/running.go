package checks

import (
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

var taskNotRunning = Check{
	ID:    "task.not-running",
	Title: "a task that the agent has as running has ended, or is suspended",
	Finds: "A running task must have a live process or container that is not suspended, paused or frozen. The agent misses an exit " +
		"while the task's executor hangs, or while a restored task waits for a template or a token. It never notices a suspension.",
	Fixes:   "You get the command that resumes the task, or that has the allocation replaced.",
	Symptom: "an allocation is running, and does nothing",
	needs:   node.State | node.Processes,
	start:   atStart{harm: costsNothing},
	breaks:  Error,
	run: eachTask(func(n *node.Node, a *node.Alloc, t *boltstate.Task, found func(Finding)) {
		if !isToRun(a, t) {
			return
		}
		if f, held := suspendedTask(a, t); held {
			found(f)
		} else if why := whyEnded(a, t); why != "" && n.AgentHasRestored() {
			found(missedExit(a, t, why))
		}
	}),
}

// isToRun reports whether state.db has a task as running, and nobody has asked for its stop.
func isToRun(a *node.Alloc, t *boltstate.Task) bool {
	return t.State == boltstate.TaskRunning && t.Handle != nil && a.MeantToRun()
}

// whyEnded says what shows that a task has ended, or is empty. A task that runs where its handle does not lead has not.
func whyEnded(a *node.Alloc, t *boltstate.Task) string {
	if node.DriverNamed(t.Driver).Runtime != node.InExecutor {
		if _, runs := a.Container(t.Name); runs || len(a.TaskContainers(t.Name)) > 0 || t.Handle.ContainerID == "" {
			return ""
		}
		return fmt.Sprintf("container %.12s has exited or was removed", t.Handle.ContainerID)
	}
	_, named := a.Executor(t.Name)
	state := storedPID(a, t.Name, node.RoleTask).State
	if state != node.PIDGone && state != node.PIDOther || !named && len(a.TaskProcesses(t.Name)) > 0 {
		return ""
	}
	return fmt.Sprintf("its process, PID %d, has exited", t.Handle.TaskPID)
}

func missedExit(a *node.Alloc, t *boltstate.Task, why string) Finding {
	f := Finding{
		Severity: Error, Message: "Task " + t.Name + " has ended, but the agent has it as running and does not restart it.",
		Evidence: []string{why, serverSays(a)}, Advice: "Have the allocation replaced:", Commands: []string{stopCommand(a)},
	}
	if executor, ok := a.Executor(t.Name); ok && executor.Suspended {
		f.Advice, f.Commands = "Its executor is suspended. Resume it:", []string{signalCommand("CONT", []node.Process{executor})}
	}
	return f
}

// suspendedTask is about a task that is paused, frozen or suspended.
func suspendedTask(a *node.Alloc, t *boltstate.Task) (Finding, bool) {
	f := Finding{Severity: Error, Evidence: []string{serverSays(a)}, Advice: "Unless that is meant, let it go on:"}
	const idle = ", so it does nothing while the agent has it as running."
	if c, _ := a.Container(t.Name); c.Paused {
		f.Message, f.Commands = "The container of task "+t.Name+" is paused"+idle, []string{engineCommand(c, "unpause")}
		return f, true
	}
	first, runs := firstProcess(a, t)
	if !runs {
		return f, false
	}
	if first.Limits.Frozen {
		f.Message = "The cgroup of task " + t.Name + " is frozen" + idle
		f.Advice = fmt.Sprintf("Unless that is meant, write THAWED to the freezer.state, or 0 to the cgroup.freeze, of the cgroup that /proc/%d/cgroup names.", first.PID)
		return f, true
	}
	// One in another session may be a job that someone has suspended in an `alloc exec`.
	suspended := slices.DeleteFunc(a.TaskProcesses(t.Name), func(p node.Process) bool {
		return !p.Suspended || !p.Strong || p.PID != first.PID && p.Lineage.Session != first.Lineage.Session
	})
	if len(suspended) == 0 {
		return f, false
	}
	f.Message, f.Commands = "A signal has suspended task "+t.Name+idle, []string{signalCommand("CONT", suspended)}
	f.Evidence = append(f.Evidence, "suspended: "+describeStrays(suspended, nil))
	if !first.Suspended {
		f.Severity, f.Message = Warning, "A signal has suspended a part of task "+t.Name+"."
	}
	return f, true
}

// storedPID says what holds a task's stored PID in some role. It is zero if none is stored.
func storedPID(a *node.Alloc, task string, role node.Role) node.StoredPID {
	if i := slices.IndexFunc(a.StoredPIDs, func(p node.StoredPID) bool { return p.Task == task && p.Role == role }); i >= 0 {
		return a.StoredPIDs[i]
	}
	return node.StoredPID{}
}

// firstProcess returns the process that the executor or container which a task's handle names has started as the task.
func firstProcess(a *node.Alloc, t *boltstate.Task) (node.Process, bool) {
	c, _ := a.Container(t.Name)
	pid := c.PID
	if _, ok := a.Executor(t.Name); ok {
		pid = t.Handle.TaskPID
	}
	if i := slices.IndexFunc(a.Processes, func(p node.Process) bool { return p.PID == pid && p.Strong && p.Role == node.RoleTask }); i >= 0 {
		return a.Processes[i], true
	}
	return node.Process{}, false
}
