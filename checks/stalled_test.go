package checks

import (
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// lastEvent gives the first task one event, of this age.
func lastEvent(kind string, age time.Duration) bend {
	return mainTask(func(t *boltstate.Task) { t.Events = []boltstate.Event{{Type: kind, Time: now.Add(-age)}} })
}

// sibling adds a task, of which state.db and the servers agree.
func sibling(t boltstate.Task) bend {
	t.Name, t.Driver, t.HasTaskState = "other", "raw_exec", true
	return func(s *scene) {
		s.local.Tasks = append(s.local.Tasks, t)
		s.server.Tasks = append(s.server.Tasks, node.ServerTask{Name: t.Name, Driver: t.Driver, State: node.TaskState(t.State)})
	}
}

func placedAndPending(s *scene) {
	both(agentUp(time.Hour), processesGone, serverHas("run", node.Pending))(s)
	s.server.Created, s.server.Modified, s.server.Tasks[0].State = now.Add(-time.Hour), now.Add(-time.Hour), ""
	s.local.Tasks[0] = boltstate.Task{Name: "t", Driver: "raw_exec", State: boltstate.TaskPending}
}

func TestStalledAllocation(t *testing.T) {
	replaces := func(s *scene) { s.local.PreviousAllocation = otherID }
	migrates := both(replaces, func(s *scene) { s.local.MigrateDisk = true })
	expect(t, allocStalled, placedAndPending,
		verdict{name: "no cause", want: "error advice", says: "nothing that can be seen"},
		verdict{name: "no cause yet", bend: agentUp(time.Minute), want: "notice advice"},
		verdict{name: "just placed", bend: func(s *scene) { s.server.Created = now }},
		verdict{name: "the agent has just started", bend: agentUp(5 * time.Second)},
		verdict{name: "the agent is stopped", bend: func(s *scene) { s.Live, s.Host.Agents = false, nil }},
		verdict{name: "replaced", bend: finished},
		verdict{name: "a disk on another node", bend: migrates, want: "warning advice", says: "send its disk"},
		verdict{name: "a predecessor on another node", bend: replaces, want: "warning advice", says: "on another node"},
		verdict{name: "a volume", bend: func(s *scene) { s.local.CSIRequested = []string{"v"} }, want: "warning advice", says: "CSI volume"},
		verdict{name: "its network", bend: rebooted, want: "error advice", says: "its network"},
		verdict{name: "stopped, and still pending", bend: serverHas("stop", node.Pending), want: "error advice", says: "have stopped it"},
		verdict{name: "never taken up", bend: unrecorded, want: "error advice", says: "has not taken it up"},
		verdict{name: "about to be taken up", bend: both(unrecorded, func(s *scene) { s.server.Modified = now })},
		verdict{name: "a lost record of a running one", bend: both(unrecorded, serverHas("run", node.Running))},
	)
}

func TestStalledTask(t *testing.T) {
	built := both(lastEvent("Task Setup", time.Hour), mainTask(func(t *boltstate.Task) { t.DirBuilt = true }))
	delayed := func(delay time.Duration) bend {
		return both(lastEvent("Restarting", time.Hour), mainTask(func(t *boltstate.Task) { t.Events[0].Delay = delay }))
	}
	prestart := boltstate.Task{Hook: "prestart", State: boltstate.TaskRunning}
	expect(t, allocStalled, placedAndPending,
		verdict{name: "a template", bend: lastEvent("Template", time.Hour), want: "warning advice", says: "a template reads"},
		verdict{name: "a template, for a minute", bend: lastEvent("Template", time.Minute), want: "notice advice"},
		verdict{name: "a template, for a moment", bend: lastEvent("Template", time.Second)},
		verdict{name: "a template, past the deployment's deadline", bend: events(time.Hour, "Template", "Alloc Unhealthy"), want: "warning advice", says: "a template reads"},
		verdict{name: "an artifact", bend: lastEvent("Downloading Artifacts", time.Hour), want: "notice advice", says: "artifact"},
		verdict{name: "an image", bend: both(driver("docker"), lastEvent("Driver", time.Hour)), want: "notice advice", says: "image"},
		verdict{name: "Vault", bend: both(built, mainTask(func(t *boltstate.Task) { t.HasVault = true })), want: "warning advice", says: "Vault"},
		verdict{name: "a driver that is down", bend: both(built, func(s *scene) { s.Cluster.Node.Fingerprint = &node.Fingerprint{} }), want: "warning advice", says: "not healthy"},
		verdict{name: "a driver that hangs", bend: built, want: "error advice", says: "raw_exec driver"},
		verdict{name: "its restart delay", bend: delayed(2 * time.Hour)},
		verdict{name: "long after that delay", bend: delayed(time.Second), want: "error advice"},
		verdict{name: "a long prestart task", bend: sibling(prestart), want: "notice advice", says: "prestart task other"},
		verdict{name: "a prestart task has just ended", bend: sibling(boltstate.Task{Hook: "prestart", State: boltstate.TaskDead, FinishedAt: now})},
		verdict{name: "behind a pending prestart task", want: "notice advice", says: "Task other", bend: sibling(boltstate.Task{
			Hook: "prestart", State: boltstate.TaskPending, Events: []boltstate.Event{{Type: "Downloading Artifacts", Time: now.Add(-time.Hour)}},
		})},
		verdict{name: "a poststop task that never starts", want: "error advice",
			bend: both(serverHas("stop", node.Pending), sibling(boltstate.Task{State: boltstate.TaskDead}), mainTask(func(t *boltstate.Task) { t.Hook = "poststop" }))},
		verdict{name: "a poststop task", bend: both(sibling(boltstate.Task{State: boltstate.TaskRunning}), mainTask(func(t *boltstate.Task) { t.Hook = "poststop" }))},
	)
}

func TestStalledRestart(t *testing.T) {
	expect(t, allocStalled, both(agentUp(time.Hour), lastEvent("Restart Signaled", time.Minute)),
		verdict{name: "it does not end", want: "warning advice", says: "has not finished"},
		verdict{name: "it has time", bend: mainTask(func(t *boltstate.Task) { t.KillTimeout = time.Minute })},
		verdict{name: "an earlier agent began it", bend: lastEvent("Restart Signaled", 2*time.Hour)},
		verdict{name: "it has started again", bend: lastEvent("Started", time.Minute)},
	)
}
