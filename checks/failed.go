package checks

import (
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// recentFailure is how long a failure stays worth a notice.
const recentFailure = time.Hour

var taskFailedByAgent = Check{
	ID:    "task.failed-by-agent",
	Title: "a task has failed, and not through its own program",
	Finds: "The agent is running, and in the last hour it has failed a task because a hook, a template, an artifact or the driver " +
		"failed, or because the executor died. The cause may be in the job, on the node or in Nomad, so it is a notice.",
	Fixes:   "You get the command that shows the task's events.",
	Symptom: "Setup Failure, Driver Failure or Task hook failed, in a task that used to work",
	needs:   node.State,
	start:   atStart{harm: costsNothing},
	settled: always,
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		if _, runs := n.Agent(); !runs || !n.Live || a.Local == nil || !a.Local.Usable || a.Gone {
			return
		}
		for _, t := range a.Local.Tasks {
			e, byAgent := agentsFailure(t)
			if !byAgent || n.Now.Sub(e.Time) > recentFailure {
				continue
			}
			found(Finding{
				Severity: Notice, Subject: t.Name, Task: t.Name, Message: "The agent failed task " + t.Name + ": " + causeOfFailure(a, t.Name, e) + ".",
				Evidence: []string{"its event of " + e.Time.UTC().Format(time.RFC3339) + " is " + e.Type, serverSays(a)},
				Advice:   "This shows Nomad's own message:", Commands: []string{allocCommand(a, "status")},
			})
			return
		}
	}),
}

// agentsFailure returns the event by which a failed task's last run, or last try, was ended from outside.
func agentsFailure(t boltstate.Task) (boltstate.Event, bool) {
	if t.State != boltstate.TaskDead || !t.Failed {
		return boltstate.Event{}, false
	}
	for _, e := range slices.Backward(t.Events) {
		switch e.Type {
		case "Setup Failure", "Driver Failure", "Task hook failed", "Failed Artifact Download":
			return e, true
		case "Killing":
			if e.FailsTask {
				return e, true
			}
		case "Terminated":
			// No program can exit with this code. The driver gives it when it has lost the task.
			if e.ExitCode == -1 {
				return e, true
			}
		case "Started":
			return boltstate.Event{}, false
		}
	}
	return boltstate.Event{}, false
}

// causeOfFailure prefers the servers' copy of the events, which has their messages.
func causeOfFailure(a *node.Alloc, task string, e boltstate.Event) string {
	if a.Server != nil {
		if i := slices.IndexFunc(a.Server.Tasks, func(t node.ServerTask) bool { return t.Name == task && t.Cause != "" }); i >= 0 {
			return a.Server.Tasks[i].Cause
		}
	}
	return strings.ToLower(e.Type)
}
