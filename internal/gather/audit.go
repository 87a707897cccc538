package gather

import (
	"context"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/mounts"
	"github.com/statedoctor/statedoctor/internal/node"
)

// mostForAudit bounds the look at the running tasks' mounts and files.
const mostForAudit = 5 * time.Second

// There is no audit before a start, since what it finds has no fix.
func wantsAudit(l *look, n *node.Node) bool {
	return !l.Starting && n.Copied == "" && n.Host.Sources.Processes.Known()
}

func (l *look) auditTasks(ctx context.Context, n *node.Node) facts {
	var lost []node.TaskLosses
	if tasks := runningTasks(n); len(tasks) > 0 {
		ctx, cancel := machine.Share(ctx, 2, mostForAudit)
		defer cancel()
		agent, _ := n.Agent()
		lost = mounts.Audit(ctx, &l.Host.Host, agent.PID, tasks)
	}
	return func(n *node.Node) { n.Host.Losses = lost }
}

// runningTasks returns the tasks whose handles lead to a live process or container.
func runningTasks(n *node.Node) (tasks []mounts.RunningTask) {
	type owned struct {
		allocID string
		pid     int
	}
	alive := make(map[owned]int, len(n.Host.Processes))
	for _, p := range n.Host.Processes {
		alive[owned{p.AllocID, p.PID}] = p.PID
	}
	containers := make(map[string]int, len(n.Host.Containers))
	for _, c := range n.Host.Containers {
		if c.Running {
			containers[c.ID] = c.PID
		}
	}
	for _, a := range n.State.Allocs {
		if !a.WillRestore() {
			continue
		}
		for i := range a.Tasks {
			t := &a.Tasks[i]
			if t.State != boltstate.TaskRunning || t.Handle == nil || node.DriverNamed(t.Driver).Runtime == node.Uninspectable {
				continue
			}
			task := mounts.RunningTask{Alloc: a, Task: t, PID: containers[t.Handle.ContainerID]}
			if t.Handle.ContainerID == "" {
				task.PID, task.Executor = alive[owned{a.ID, t.Handle.TaskPID}], alive[owned{a.ID, t.Handle.Executor.PID}]
			}
			if task.PID > 0 {
				tasks = append(tasks, task)
			}
		}
	}
	return tasks
}
