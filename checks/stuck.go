package checks

import (
	"fmt"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

var allocStuck = Check{
	ID:    "alloc.stuck",
	Title: "the agent does not stop an allocation, or cannot control its task",
	Finds: "The servers have stopped or purged an allocation, the agent is running, and the allocation is still alive 30 s " +
		"after its shutdown_delay and kill_timeout have passed. Any scan also finds an executor that a signal has suspended. " +
		"Its task cannot be stopped or restarted, and the next start of the agent waits 20 s for it and then starts the task a " +
		"second time. An executor that hangs without being suspended is not found until its allocation is stopped.",
	Fixes: "A suspended executor is resumed, and an agent that has missed the stop is restarted. Both need confirming. " +
		"Otherwise you get the command that ends what is left.",
	Symptom: "a stopped job's allocation stays running, or failed to kill task",
	needs:   node.State | node.Processes,
	start:   atStart{mended: func(a *node.Alloc) bool { return a.Alive() == node.No }},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		if a.Local == nil || !a.Local.Usable {
			return
		}
		if suspended := a.SuspendedExecutors(); len(suspended) > 0 {
			found(suspendedExecutor(a, suspended))
		} else if f, overdue := overdueStop(n, a); overdue {
			found(f)
		}
	}),
}

func suspendedExecutor(a *node.Alloc, executors []node.Process) Finding {
	f := Finding{
		Severity: Error, Subject: describeStrays(executors, nil), Evidence: []string{serverSays(a)},
		Message: "The executor of task " + executors[0].Task + " is suspended, so the agent cannot stop or restart the task. Its next start will wait for it, and then start the task a second time.",
	}
	var steps step.List
	for _, p := range executors {
		f.Evidence = append(f.Evidence, fmt.Sprintf("PID %d is stopped by a signal", p.PID))
		steps = append(steps, step.ResumeProcess{Process: p})
	}
	f.Fix = gate.Propose("resume the executor", steps)
	return f
}

// overdueStop is about an allocation that the servers do not want, and that the running agent has had time to stop.
func overdueStop(n *node.Node, a *node.Alloc) (Finding, bool) {
	if !a.Gone && (a.Server == nil || a.Server.DesiredStatus == node.DesiredRun || a.Disconnected()) {
		return Finding{}, false
	}
	waited, allowed := n.InTouchFor(), a.Local.ShutdownDelay
	since := func(t time.Time) { waited = min(waited, n.Now.Sub(t)) }
	if a.Server != nil {
		since(a.Server.Modified)
	}
	var processes []node.Process
	var containers []node.Container
	var running []string
	for _, t := range a.Local.Tasks {
		// A poststop task starts now, and may take any time. What has no handle or has ended is for host.orphan-process.
		if node.Lifecycle(t.Hook) == node.Poststop || t.Handle == nil {
			continue
		}
		if len(t.Events) > 0 {
			since(t.Events[len(t.Events)-1].Time)
		}
		if t.State != boltstate.TaskRunning {
			continue
		}
		// The agent stops the leader, the other tasks and the sidecars in turn.
		running, allowed = append(running, t.Name), allowed+t.ShutdownDelay+t.KillTimeout
		if own := a.OwnContainers(t.Name); len(own) > 0 {
			containers = append(containers, own...)
		} else {
			processes = append(processes, slices.DeleteFunc(a.TaskProcesses(t.Name), func(p node.Process) bool { return !p.Strong })...)
		}
	}
	left := describeStrays(processes, containers)
	if waited < allowed+stopMargin || len(running) == 0 {
		return Finding{}, false
	}
	f := Finding{
		Severity: Error, Subject: left,
		Message: "The server has stopped this allocation, but it is still running: " + left + ".",
		Evidence: []string{serverSays(a),
			fmt.Sprintf("nothing has happened to it for %s, and its job allows %s for a stop", waited.Round(time.Second), allowed)},
	}
	if left == "" {
		f.Subject = text.Some(running, 5)
		f.Message = "The server has stopped this allocation, but the agent still has these tasks as running: " + f.Subject + "."
	}
	switch {
	// The agent stops an allocation that the servers have deleted without recording that it should.
	case a.Local.DesiredStatus == string(node.DesiredRun) && !a.Gone:
		f.Evidence = append(f.Evidence, "state.db still says to run it, so the agent has missed the stop")
		f.Fix, f.Advice = gate.ProposeRestart(), restartAdvice
	default:
		f.Advice = "The agent knows of the stop, so its driver or executor may be hung. " + restartAdvice
		for _, p := range a.Processes {
			if p.Role == node.RoleExecutor && p.Strong && slices.Contains(running, p.Task) {
				processes = append(processes, p)
			}
		}
		if f.Commands = killCommands(processes, containers); len(f.Commands) > 0 {
			f.Advice += " Or end it by force:"
		}
	}
	return f, true
}
