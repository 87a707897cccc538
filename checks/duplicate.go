package checks

import (
	"fmt"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

var taskDuplicate = Check{
	ID:    "task.duplicate",
	Title: "a copy of a task runs that nothing owns",
	Finds: "A task must run once, under the executor or container that its handle names. If its executor is killed, or the " +
		"agent cannot reattach, the agent starts the task again or fails it, and the first copy runs on with its ports, files " +
		"and secrets. A daemon of that copy is missed if it is younger than the task's executor, and has left both its parent " +
		"and its session.",
	Fixes: "The copy that nothing owns is stopped, with all that it started. This needs confirming, and --only task.duplicate. " +
		"The agent may keep running. If the task runs twice the copy gets SIGKILL, since its own shutdown code could remove the " +
		"other run's PID file or socket. If only the copy listens on a TCP port, or the agent will not start the task for over " +
		"a minute, the copy may be all that works. You then get the commands that end it and start the task at once.",
	Symptom: "a task runs twice, or keeps failing because its port is in use",
	needs:   node.State | node.Processes,
	start:   atStart{harm: copyHarm},
	breaks:  Error,
	// A second copy that finds its port taken is restarted over and over.
	settled: seenTwice,
	run: eachTask(func(n *node.Node, a *node.Alloc, t *boltstate.Task, found func(Finding)) {
		copies, _ := a.Strays(t)
		if copies.Empty() {
			return
		}
		names := nameStrays(copies)
		f := Finding{
			Severity: Error, Evidence: []string{"nothing owns " + describeStrays(copies.Processes, copies.Containers), serverSays(a)},
			Fix: gate.Propose("stop the copy that nothing owns", step.End(a.ID, t.Name, copies)),
		}
		switch runner := runnerOf(a, t); {
		case t.State == boltstate.TaskDead:
			f.Message = fmt.Sprintf("Task %s has ended, but a copy of it runs on, and Nomad will never stop it: %s.", t.Name, names)
			if !t.Failed {
				f.Severity = Warning
			}
		case runner != "":
			f.Message = fmt.Sprintf("Task %s runs twice, and Nomad will never stop this copy: %s.", t.Name, names)
			f.Evidence = append(f.Evidence, "its handle names "+runner+", which is left running")
			// A run that has only just started may have yet to listen, or to fail and be started again.
			if n.Now.Sub(t.StartedAt) < node.SettleTime {
				break
			}
			switch onlyTheCopyListens(a, t, copies) {
			case node.Yes:
				adviseEndingByHand(&f, "Only the copy listens on a port, and the owned run may not try again. End it, and restart the task at once:", copies, restartTaskCommand(a, t.Name))
			case node.Unknown:
				adviseEndingByHand(&f, "Their sockets could not be read, so the copy may be the only one that listens on a port. End it, and restart the task at once:", copies, restartTaskCommand(a, t.Name))
			}
		default:
			f.Message = fmt.Sprintf("Task %s has lost its executor, so the agent starts it again beside this copy, or fails it: %s.", t.Name, names)
			if wait := untilRestart(n, t); wait > longRestartDelay {
				adviseEndingByHand(&f, fmt.Sprintf("The agent will not start the task for %s, so the copy is all that runs. End it, and have the allocation replaced at once:", wait.Round(time.Second)), copies, stopCommand(a))
			}
		}
		found(f)
	}),
}

// onlyLostExecutors reports whether each of these tasks has sound records, and runs on without its executor. task.duplicate reports those.
func onlyLostExecutors(a *node.Alloc, tasks []string) bool {
	lost := 0
	for _, t := range a.InspectableTasks() {
		if copies, _ := a.Strays(t); slices.Contains(tasks, t.Name) && !copies.Empty() && !a.HasRunner(t.Name) {
			lost++
		}
	}
	return lost == len(tasks)
}

// longRestartDelay is well above Nomad's default of 15 s, and below the wait after the last attempt in its delay mode.
const longRestartDelay = time.Minute

// untilRestart is how long the running agent still waits before it starts a task again. A new agent does not wait.
func untilRestart(n *node.Node, t *boltstate.Task) time.Duration {
	last := lastStep(t)
	if agent, runs := n.Agent(); !runs || last.Time.Before(agent.Started) {
		return 0
	}
	return last.Time.Add(last.Delay).Sub(n.Now)
}

func onlyTheCopyListens(a *node.Alloc, t *boltstate.Task, copies node.Strays) node.Truth {
	all := a.TaskProcesses(t.Name)
	switch {
	case slices.ContainsFunc(all, func(p node.Process) bool { return p.Listens && !slices.Contains(copies.Processes, p) }):
		return node.No
	case slices.ContainsFunc(all, func(p node.Process) bool { return p.MayListen }):
		return node.Unknown
	case slices.ContainsFunc(all, func(p node.Process) bool { return p.Listens }):
		return node.Yes
	}
	return node.No
}

// adviseEndingByHand replaces the fix with commands. The fix would leave nothing working, since only the agent can start the task.
func adviseEndingByHand(f *Finding, advice string, copies node.Strays, start string) {
	f.Fix, f.Advice, f.Commands = nil, advice, []string{signalCommand("KILL", copies.Processes), start}
}

// nameStrays leaves out the children of a task's processes, which come and go.
func nameStrays(s node.Strays) string {
	var tasks node.Strays
	var helpers []node.Process
	for _, p := range s.Processes {
		if p.Role == node.RoleTask {
			tasks.Processes = append(tasks.Processes, p)
		} else {
			helpers = append(helpers, p)
		}
	}
	return describeStrays(append(tasks.Roots(), helpers...), s.Containers)
}

// runnerOf names the live executor or container that a task's handle leads to, or is empty.
func runnerOf(a *node.Alloc, t *boltstate.Task) string {
	if executor, ok := a.Executor(t.Name); ok {
		return fmt.Sprintf("the executor with PID %d", executor.PID)
	}
	if c, ok := a.Container(t.Name); ok {
		return "container " + c.Name
	}
	return ""
}

func copyHarm(_ Start, f Finding, a *node.Alloc) Effect {
	switch t := a.Local.Task(f.Task); {
	case t.State == boltstate.TaskDead:
		return Effect{}
	case runnerOf(a, t) != "":
		return Effect{Why: "a second copy of task " + t.Name + " keeps running"}
	}
	return Effect{MayFail, "task " + f.Task + " is started beside a copy of itself"}
}
