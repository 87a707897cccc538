package checks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	// loopRestarts is how many restarts make a loop.
	loopRestarts = 3
	// recentFailure is how long a failure stays worth a notice.
	recentFailure = time.Hour
)

var taskFailing = Check{
	ID:    "task.failing",
	Title: "a task keeps restarting, or the agent has failed it",
	Finds: "A task has restarted three times or more, the last two within 10 minutes of each other, and has not stayed up for " +
		"twice that long since. Or the agent has failed a task in the last hour, because a hook, a template, an artifact or the " +
		"driver failed, or the executor died. Both are notices, since the cause may be in the job, on the node or in Nomad. It " +
		"runs only beside a running agent.",
	Fixes:   "You get the commands that show the task's events and its errors.",
	Symptom: "a task's restarts keep rising, or Setup Failure, Driver Failure or Task hook failed",
	needs:   node.State,
	start:   atStart{harm: costsNothing},
	settled: alwaysSettled,
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		if !n.AgentRuns() || !n.Live || a.Local == nil || !a.Local.Usable || a.Gone {
			return
		}
		checkFailedByAgent(n, a, found)
		for _, t := range a.TasksToRun() {
			checkRestartLoop(n, a, t, found)
		}
	}),
}

func checkRestartLoop(n *node.Node, a *node.Alloc, t *boltstate.Task, found func(Finding)) {
	restarts := slices.DeleteFunc(slices.Clone(t.Events), func(e boltstate.Event) bool { return e.Type != "Restarting" })
	if t.Restarts < loopRestarts || len(restarts) < 2 {
		return
	}
	last := restarts[len(restarts)-1]
	gap := last.Time.Sub(restarts[len(restarts)-2].Time)
	if gap > 2*longWait || n.Now.Sub(last.Time.Add(last.Delay)) > 2*gap+node.SettleTime {
		return
	}
	found(Finding{
		Severity: Notice, Subject: t.Name, Task: t.Name, Message: "Task " + t.Name + " keeps restarting.",
		Evidence: []string{fmt.Sprintf("it has restarted %d times, the last two %s apart", t.Restarts, gap.Round(time.Second))},
		Advice:   "These show why:", Commands: []string{allocCommand(a, "status"), allocCommand(a, "logs", "-stderr", "-tail", "-task="+t.Name)},
	})
}

// checkFailedByAgent reports the first task that failed recently, and not through its own program.
func checkFailedByAgent(n *node.Node, a *node.Alloc, found func(Finding)) {
	for _, t := range a.Local.Tasks {
		e, byAgent := failureByAgent(t)
		if !byAgent || n.Now.Sub(e.Time) > recentFailure {
			continue
		}
		// Only the servers' copy of the events has the messages that show the cause.
		cause := cmp.Or(a.ServerTask(t.Name).Cause, strings.ToLower(e.Type))
		found(Finding{
			Severity: Notice, Subject: t.Name, Task: t.Name, Message: "The agent failed task " + t.Name + ": " + cause + ".",
			Evidence: []string{"its event of " + e.Time.UTC().Format(time.RFC3339) + " is " + e.Type, serverSays(a)},
			Advice:   "This shows Nomad's own message:", Commands: []string{allocCommand(a, "status")},
		})
		return
	}
}

// failureByAgent returns the event that shows that a task has failed for another reason than its program's exit.
func failureByAgent(t boltstate.Task) (boltstate.Event, bool) {
	if t.State == boltstate.TaskDead && t.Failed {
		for _, e := range slices.Backward(node.LastAttempt(t.Events)) {
			// No program can exit with -1. The driver reports that code when it has lost the task.
			if node.FailedToStart(e) || e.Type == "Killing" && e.FailsTask || e.Type == "Terminated" && e.ExitCode == -1 {
				return e, true
			}
		}
	}
	return boltstate.Event{}, false
}
