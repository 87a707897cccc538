package checks

import (
	"slices"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

func stoppedAgo(d time.Duration) bend {
	return both(serverHas("stop", "running"), func(s *scene) { s.server.Modified = now.Add(-d) })
}

func agentWasTold(s *scene) { s.local.DesiredStatus = "stop" }
func suspended(s *scene)    { s.Host.Processes[0].Suspended = true }

func TestStopIsOverdue(t *testing.T) {
	task := func(change func(*boltstate.Task)) bend { return func(s *scene) { change(&s.local.Tasks[0]) } }
	done := both(agentWasTold, task(func(t *boltstate.Task) { t.State = boltstate.TaskDead }))
	expect(t, allocStuck, both(inTouchFor(time.Hour), stoppedAgo(time.Minute)),
		verdict{name: "the agent missed it", want: "error confirm", says: "has missed the stop"},
		verdict{name: "forgotten", bend: forgotten, want: "error advice", says: "still running: PID 101"},
		verdict{name: "the agent cannot stop it", bend: agentWasTold, want: "error advice"},
		verdict{name: "the agent missed its exit", bend: both(agentWasTold, processesGone), want: "error advice", says: "still has these tasks as running: t"},
		verdict{name: "a daemon is for host.orphan-process", bend: done},
		verdict{name: "just stopped", bend: stoppedAgo(20 * time.Second)},
		verdict{name: "the agent has just come back", bend: inTouchFor(20 * time.Second)},
		verdict{name: "the agent is stopped", bend: func(s *scene) { s.Host.Agents = nil }},
		verdict{name: "the node is down", bend: nodeIs("down")},
		verdict{name: "the group's shutdown_delay", bend: func(s *scene) { s.local.ShutdownDelay = 40 * time.Second }},
		verdict{name: "the task's shutdown_delay", bend: task(func(t *boltstate.Task) { t.ShutdownDelay = 40 * time.Second })},
		verdict{name: "kill_timeout", bend: task(func(t *boltstate.Task) { t.KillTimeout = 40 * time.Second })},
		verdict{name: "the agent is at it", bend: events(15*time.Second, "Killing")},
		verdict{name: "poststop", bend: task(func(t *boltstate.Task) { t.Hook = "poststop" })},
		verdict{name: "no handle", bend: task(func(t *boltstate.Task) { t.Handle = nil })},
		verdict{name: "wanted", bend: serverHas("run", "running")},
		verdict{name: "ended", bend: finished},
	)
}

func TestExecutorIsSuspended(t *testing.T) {
	expect(t, allocStuck, suspended,
		verdict{name: "with the agent stopped", want: "error confirm", says: "PID 100 is stopped by a signal"},
		verdict{name: "offline", bend: offline, want: "error confirm"},
		verdict{name: "and overdue", bend: both(inTouchFor(time.Hour), stoppedAgo(time.Hour)), want: "error confirm", says: "is suspended"},
		verdict{name: "only the task is", bend: func(s *scene) { s.Host.Processes[0].Suspended, s.Host.Processes[1].Suspended = false, true }},
		verdict{name: "resumed", bend: func(s *scene) { s.Host.Processes[0].Suspended = false }},
	)
}

func TestStuckNamesTheCommands(t *testing.T) {
	container := func(s *scene) {
		s.Host.Processes = s.Host.Processes[1:]
		s.Host.Containers = []node.Container{{ID: "c0ffee", Name: "t-" + webID, AllocID: webID, Task: "t", Running: true}}
	}
	for want, change := range map[string]bend{"kill -KILL 101 100": both(), "docker kill c0ffee": container} {
		s := newScene()
		both(inTouchFor(time.Hour), stoppedAgo(time.Hour), agentWasTold, change)(s)
		if got := s.findings(allocStuck)[0].Commands; !slices.Equal(got, []string{want}) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
