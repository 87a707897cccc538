package node

import (
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
)

// LimitsRawExec puts a raw_exec task in a cgroup with its memory limit.
var LimitsRawExec = Change{"1.7.0", nil}

// StoredPID says what holds a task's stored PID in some role. It is zero if none is stored.
func (a *Alloc) StoredPID(task string, role Role) StoredPID {
	if i := slices.IndexFunc(a.StoredPIDs, func(p StoredPID) bool { return p.Task == task && p.Role == role }); i >= 0 {
		return a.StoredPIDs[i]
	}
	return StoredPID{}
}

// FirstProcess returns the process that the executor or container which a task's handle names has started as the task.
func (a *Alloc) FirstProcess(t *boltstate.Task) (Process, bool) {
	c, _ := a.Container(t.Name)
	pid := c.PID
	if _, ok := a.Executor(t.Name); ok {
		pid = t.Handle.TaskPID
	}
	if i := slices.IndexFunc(a.Processes, func(p Process) bool { return p.PID == pid && p.Strong && p.Role == RoleTask }); i >= 0 {
		return a.Processes[i], true
	}
	return Process{}, false
}

// SeenTwice reports whether two looks beside the agent gave the allocation the same findings.
func (a *Alloc) SeenTwice() bool { return !slices.Contains(a.node.Changing, a.ID) }

// AgentIsNew reports whether an agent runs that may have yet to attach to its tasks' helpers.
func (n *Node) AgentIsNew() bool {
	agent, runs := n.Agent()
	return runs && n.Now.Sub(agent.Started) < SettleTime
}

// longestRestore is how long an agent may take to restore its tasks, where no server shows that it has.
const longestRestore = 5 * time.Minute

// AgentHasRestored reports whether an agent runs, and has had time to find out which of its tasks are alive. It registers only after that.
func (n *Node) AgentHasRestored() bool {
	agent, runs := n.Agent()
	return n.Live && runs && !agent.Started.IsZero() &&
		(n.Now.Sub(agent.Started) >= longestRestore || n.AgentRegistered() && n.InTouchFor() >= SettleTime)
}
