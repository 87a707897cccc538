package checks

import (
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
)

func TestTaskFailedByAgent(t *testing.T) {
	failed := mainTask(func(t *boltstate.Task) { t.State, t.Failed = boltstate.TaskDead, true })
	second := func(change func(*boltstate.Event)) bend {
		return mainTask(func(t *boltstate.Task) { change(&t.Events[1]) })
	}
	hook, killed, exited := events(time.Minute, "Started", "Setup Failure"), events(time.Minute, "Started", "Killing", "Terminated"), events(time.Minute, "Started", "Terminated", "Not Restarting")
	expect(t, taskFailing, both(agentUp(time.Hour), failed),
		verdict{name: "a hook", bend: hook, want: "notice advice", says: "setup failure"},
		verdict{name: "the servers know why", bend: both(hook, func(s *scene) { s.server.Tasks[0].Cause = "Vault was sealed" }), want: "notice advice", says: "Vault was sealed"},
		verdict{name: "a template's kill", bend: both(killed, second(func(e *boltstate.Event) { e.FailsTask = true })), want: "notice advice"},
		verdict{name: "a lost executor", bend: both(exited, second(func(e *boltstate.Event) { e.ExitCode = -1 })), want: "notice advice"},

		verdict{name: "its own exit", bend: exited},
		verdict{name: "a plain kill", bend: killed},
		verdict{name: "it ran after the driver's failure", bend: events(time.Minute, "Driver Failure", "Started", "Terminated", "Not Restarting")},
		verdict{name: "it is tried again", bend: both(hook, mainTask(func(t *boltstate.Task) { t.State, t.Failed = boltstate.TaskPending, false }))},
		verdict{name: "long ago", bend: events(2*time.Hour, "Setup Failure")},
	)
}

func TestRestartLoop(t *testing.T) {
	restarts := func(count uint64, before, last time.Duration) bend {
		return mainTask(func(t *boltstate.Task) {
			t.Restarts, t.Events = count, []boltstate.Event{{Type: "Restarting", Time: now.Add(-before)}, {Type: "Restarting", Time: now.Add(-last)}}
		})
	}
	expect(t, taskFailing, agentUp(time.Hour),
		verdict{name: "a loop", bend: restarts(5, 20*time.Second, time.Second), want: "notice advice", says: "5 times"},
		verdict{name: "twice", bend: restarts(2, 20*time.Second, time.Second)},
		verdict{name: "it has stayed up since", bend: restarts(5, 10*time.Minute, 9*time.Minute)},
		verdict{name: "once a day", bend: restarts(5, 24*time.Hour, time.Second)},
		verdict{name: "stopped", bend: both(restarts(5, 20*time.Second, time.Second), finished)},
	)
}
