package poststart

import (
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// stores adds events to the task's record, at a time after the agent's start.
func stores(after time.Duration, events ...boltstate.Event) twist {
	return func(v *view) {
		for _, e := range events {
			e.Time = agentStarted.Add(after)
			v.local.Tasks[0].Events = append(v.local.Tasks[0].Events, e)
		}
	}
}

func TestWatchFollowsAKillToItsEnd(t *testing.T) {
	const (
		lost, dying = "1 did not survive", "did not survive the restart: it is dying: "
		notDying    = "!dying"
	)
	setupFailure := boltstate.Event{Type: "Setup Failure", FailsTask: true}
	hookFails := stores(0, setupFailure)
	endsAt := func(second time.Duration) twist {
		return between(second, 99, failsWith(node.EndingSetup, "its hook failed"))
	}
	inShutdownDelay := func(v *view) { v.server.ClientStatus, v.local.Tasks[0].State = node.Pending, boltstate.TaskPending }
	sidecarLivesOn := func(v *view) {
		v.local.Tasks = append(v.local.Tasks, boltstate.Task{
			Name: "proxy", Hook: "prestart", Sidecar: true, State: boltstate.TaskRunning,
			Events: []boltstate.Event{{Type: "Sibling Task Failed", Time: agentStarted}},
		})
	}
	playAll(t, twists(),
		plot{name: "the default kill_timeout", change: twists(hookFails, endsAt(5)), says: []string{lost, "task t: its hook failed", notDying}, from: 5, to: 8},
		plot{name: "a long one", change: twists(hookFails, endsAt(30)), says: []string{lost, notDying}, from: 30, to: 34},
		plot{name: "a shutdown_delay", change: twists(hookFails, inShutdownDelay, endsAt(25)), says: []string{lost, "!still starting"}, from: 25, to: 29},
		plot{name: "the watch ends first", change: hookFails, says: []string{lost, dying + "task t: setup failure", "0 allocations running"}, from: 45, to: 45},
		plot{name: "a template's kill", change: stores(0, boltstate.Event{Type: "Killing", FailsTask: true}), says: []string{lost, dying}, from: 45, to: 45},
		plot{
			name: "the servers know the cause", says: []string{dying + "task t: Consul was down"}, from: 45, to: 45,
			change: twists(hookFails, func(v *view) { v.server.Tasks[0].Failed, v.server.Tasks[0].Cause = true, "Consul was down" }),
		},
		plot{
			name: "the servers never hear of it", says: []string{lost, dying, "!still starting"}, from: 45, to: 45,
			change: twists(hookFails, inShutdownDelay, tasksGone, func(v *view) { v.local.Tasks[0].State = boltstate.TaskDead }),
		},
		plot{name: "the servers go before it begins", change: between(1, 99, leaderless, hookFails), says: []string{lost, dying}, from: 45, to: 45},
		plot{name: "a sidecar is slow", change: twists(hookFails, endsAt(0), between(0, 12, sidecarLivesOn)), says: []string{lost, notDying}, from: 12, to: 16},
		plot{name: "a sidecar outlasts the watch", change: twists(hookFails, endsAt(0), sidecarLivesOn), says: []string{lost, dying}, from: 45, to: 45},
		plot{
			name: "its main task is done", change: stores(0, boltstate.Event{Type: "Main Tasks Dead"}, boltstate.Event{Type: "Killing"}),
			says: []string{"0 did not survive", "1 stopped on purpose"}, from: 45, to: 45,
		},
		plot{
			name: "a group's shutdown_delay", says: []string{"0 did not survive", "1 stopped on purpose"}, from: 30, to: 34,
			change: twists(func(v *view) { v.server.DesiredStatus = "stop" }, between(30, 99, endsAs("stop", node.Complete))),
		},
		plot{name: "the last agent's kill was cut short", change: stores(-time.Minute, setupFailure), says: []string{allWell, noWarnings}, from: 1, to: 1},
		plot{
			name: "a restart is no kill", says: []string{allWell, noWarnings}, from: 1, to: 1,
			change: stores(0, boltstate.Event{Type: "Restart Signaled"}, boltstate.Event{Type: "Terminated"}, boltstate.Event{Type: "Restarting"}),
		},
	)
}
