package node

import (
	"fmt"
	"slices"
)

// SuspendedExecutors are the executors of its tasks that a signal has stopped.
func (a *Alloc) SuspendedExecutors() []Process {
	return slices.DeleteFunc(slices.Clone(a.Processes), func(p Process) bool {
		return !p.Suspended || !p.Strong || p.Role != RoleExecutor || !a.HandleLeadsTo(p)
	})
}

// StopWouldHang says why the agent's stop or its next start would hang, or is empty. Before it does anything else,
// the agent calls each executor, Docker logger and plugin whose PID it has stored, and a suspended one never answers.
// A suspended log shipper holds up only its own task, and systemd resumes a suspended agent to stop it.
func (n *Node) StopWouldHang() string {
	for _, p := range n.Host.StoredPIDs {
		if !p.Suspended || p.State != PIDExpected || p.Reattached() == "" || p.Role == RoleLogShipper {
			continue
		}
		what := "a plugin of the agent"
		if p.AllocID != "" {
			what = fmt.Sprintf("the %s of task %s of allocation %.8s", helperNames[p.Role], p.Task, p.AllocID)
		}
		return fmt.Sprintf("%s is suspended, and the agent would wait for it; `kill -CONT %d` resumes it", what, p.PID)
	}
	return ""
}

var helperNames = map[Role]string{RoleExecutor: "executor", RoleDockerLogger: "Docker logger"}
