package checks

import (
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

var endedHere = mainTask(func(t *boltstate.Task) { t.State = boltstate.TaskDead })

func TestOutOfSync(t *testing.T) {
	updated := func(s *scene) { s.server.AllocModifyIndex, s.server.JobVersion = 15, 1 }
	unjudged := func(s *scene) { s.server.VerdictDue = 5 * time.Minute }
	expect(t, allocOutOfSync, agentUp(time.Hour),
		verdict{name: "they agree"},
		verdict{name: "an unreported end", bend: both(jobType("batch"), endedHere, processesGone), want: "error advice", says: "have not heard"},
		verdict{name: "it has only just ended", bend: both(endedHere, lastEvent("Terminated", time.Second))},
		verdict{name: "the agent has just started", bend: both(endedHere, agentUp(time.Second))},
		verdict{name: "the agent is stopped", bend: both(endedHere, func(s *scene) { s.Live, s.Host.Agents = false, nil })},
		verdict{name: "reported", bend: finished},
		verdict{name: "an unreported stop", bend: both(finished, serverHas("stop", node.Running)), want: "warning advice"},
		verdict{name: "lost", bend: serverHas("stop", node.Lost)},
		verdict{name: "an unreported start", bend: serverHas("run", node.Pending), want: "warning advice"},
		verdict{name: "failed at the servers only", bend: serverHas("run", node.Failed), want: "error advice", says: "still runs it"},
		verdict{name: "a task's state", bend: func(s *scene) { s.server.Tasks[0].State = boltstate.TaskPending }, want: "warning advice", says: "task t as pending"},
		verdict{name: "lost task records", bend: mainTask(func(t *boltstate.Task) { t.State, t.HasTaskState = boltstate.TaskPending, false })},
		verdict{name: "unknown on a ready node", bend: serverHas("run", node.StatusUnknown), want: "warning advice", says: "as unknown"},
		verdict{name: "unknown on a disconnected node", bend: both(serverHas("run", node.StatusUnknown), func(s *scene) { s.Cluster.Node.Status = "disconnected" })},
		verdict{name: "a missed update", bend: updated, want: "warning advice", says: "version 1"},
		verdict{name: "an update on its way", bend: both(updated, func(s *scene) { s.server.Modified = now })},
		verdict{name: "no verdict", bend: unjudged, want: "warning advice", says: "not judged"},
		verdict{name: "no verdict yet", bend: both(unjudged, agentUp(time.Minute))},
		verdict{name: "an unreported verdict", want: "warning advice", says: "has a verdict", bend: both(unjudged, agentUp(time.Minute), func(s *scene) {
			s.local.Deploy = &boltstate.DeployStatus{Healthy: new(true)}
		})},
	)
}

func TestHalfDead(t *testing.T) {
	dead, running := boltstate.TaskDead, boltstate.TaskRunning
	sidecar := func(state string) bend { return sibling(boltstate.Task{Hook: "prestart", Sidecar: true, State: state}) }
	expect(t, allocHalfDead, agentUp(time.Hour),
		verdict{name: "all run", bend: sidecar(running)},
		verdict{name: "a sidecar is gone", bend: sidecar(dead), want: "error advice", says: "not be started again: other"},
		verdict{name: "a main task is gone", bend: sibling(boltstate.Task{State: dead}), want: "error advice"},
		verdict{name: "it has only just gone", bend: sibling(boltstate.Task{State: dead, FinishedAt: now})},
		verdict{name: "one of a batch job's is done", bend: both(jobType("batch"), sibling(boltstate.Task{State: dead}))},
		verdict{name: "a prestart task is done", bend: sibling(boltstate.Task{Hook: "prestart", State: dead})},
		verdict{name: "a sidecar is left", bend: both(jobType("batch"), endedHere, sidecar(running)), want: "warning advice", says: "main tasks have ended"},
		verdict{name: "it has time to stop", bend: both(endedHere, sibling(boltstate.Task{Sidecar: true, State: running, KillTimeout: 2 * time.Hour}))},
		verdict{name: "the leader is done", bend: both(jobType("batch"), sibling(boltstate.Task{Leader: true, State: dead})), want: "warning advice", says: "leader"},
		verdict{name: "a sibling has failed", bend: sibling(boltstate.Task{Hook: "poststart", State: dead, Failed: true}), want: "error advice", says: "has failed"},
		verdict{name: "a poststop task runs", bend: both(endedHere, sibling(boltstate.Task{Hook: "poststop", State: running}))},
		verdict{name: "stopped", bend: both(sidecar(dead), serverHas("stop", node.Running))},
	)
}

func TestLostFingerprint(t *testing.T) {
	offers := func(change func(*node.Fingerprint)) bend {
		return func(s *scene) { change(s.Cluster.Node.Fingerprint) }
	}
	noDriver, inConsul := offers(func(f *node.Fingerprint) { f.Drivers = nil }), func(s *scene) { s.local.Services[0].Provider = "consul" }
	expect(t, lostFingerprint, both(agentUp(time.Hour), func(s *scene) {
		s.Cluster.Node.Fingerprint = &node.Fingerprint{Drivers: []string{"raw_exec"}, NetworkModes: []string{"host", "bridge"}}
	}),
		verdict{name: "all is offered"},
		verdict{name: "its driver", bend: noDriver, want: "warning advice", says: "raw_exec driver"},
		verdict{name: "the agent has just started", bend: both(noDriver, agentUp(time.Second))},
		verdict{name: "stopped", bend: both(noDriver, finished)},
		verdict{name: "its network", bend: func(s *scene) { s.local.NetworkMode = "cni/own" }, want: "warning advice", says: "cni/own"},
		verdict{name: "Consul", bend: inConsul, want: "warning advice", says: "Consul"},
		verdict{name: "Consul is back", bend: both(inConsul, offers(func(f *node.Fingerprint) { f.Consul = true }))},
		verdict{name: "an earlier release's bundle", bend: func(s *scene) { s.Cluster.Node.Fingerprint = nil }},
	)
}
