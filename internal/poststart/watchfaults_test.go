package poststart

import (
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// underExecutor gives the task its executor and handle, and shows the agent among the processes.
func underExecutor(v *view) {
	task := &v.local.Tasks[0]
	task.HasTaskState, task.Handle = true, &boltstate.Handle{Executor: boltstate.Plugin{PID: 100}, TaskPID: 101}
	v.Host.Agents = []node.Agent{{PID: 9, Started: agentStarted, StateDB: v.Layout.StateDB}}
	v.Host.Processes = []node.Process{
		{PID: 100, AllocID: watchedID, Task: "t", Role: node.RoleExecutor, Strong: true, Plugin: node.Plugin{Child: 101}},
		{PID: 101, AllocID: watchedID, Task: "t", Role: node.RoleTask, Strong: true, Lineage: node.Lineage{Parent: 100, Session: 100}},
	}
}

func TestWatchAsksTheChecksBeforeItCountsASurvivor(t *testing.T) {
	suspended := func(v *view) { v.Host.Processes[1].Suspended = true }
	noShipper := func(v *view) { v.local.Tasks[0].Logmon.PID = 99 }
	startedAt := func(v *view, at time.Time) { v.local.Tasks[0].Events = []boltstate.Event{{Type: "Started", Time: at}} }
	justStarted := func(v *view) { startedAt(v, agentStarted) }
	const lost = "0 allocations running; 1 did not survive"
	playAll(t, underExecutor,
		plot{name: "a healthy task that has just started", change: justStarted, says: []string{allWell, noWarnings}, from: 1, to: 1},
		plot{name: "a fault", change: suspended, says: []string{"it runs with a fault: A signal has suspended task t", "(task.not-running)", lost}, from: 1, to: 1},
		plot{name: "a fault of a task that has just started", change: twists(justStarted, suspended), says: []string{lost}, from: 10, to: 15},
		plot{name: "a fault that one look shows", change: between(1, 2, suspended), says: []string{allWell, noWarnings}, from: 2, to: 3},
		plot{name: "lost logs", change: noShipper, says: []string{"(task.no-logs)", lost}, from: 10, to: 15},
		plot{name: "a log shipper that the agent replaces", change: between(0, 3, noShipper), says: []string{allWell, noWarnings}, from: 3, to: 5},
		plot{
			name: "a task that never settles", change: twists(suspended, func(v *view) { startedAt(v, v.Now) }),
			says: []string{"may have a fault", "0 did not survive the restart; 1 still starting"}, from: 20, to: 25,
		},
	)
}

func TestWatchDoesNotCallAnIneligibleNodeReady(t *testing.T) {
	ineligible := func(v *view) { v.Cluster.Node.Eligible = false }
	drainedItself := func(v *view) {
		before := agentStarted.Add(-time.Minute)
		v.Cluster.Node.Drain = &node.Drain{ByShutdown: true, Started: before, Updated: before}
	}
	playAll(t, twists(underExecutor, ineligible),
		plot{name: "its own drain", change: drainedItself, says: []string{"<4>node.ineligible", "the node is up but ineligible", "!is ready"}, from: 1, to: 1},
		plot{name: "a person's wish", says: []string{"the node is up but ineligible", noWarnings}, from: 1, to: 1},
	)
}
