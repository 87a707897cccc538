package node

import (
	"slices"
	"time"
)

// AgentState is what a client's agent is doing. It is empty if that is not known.
type AgentState string

// The states of an agent.
const (
	StateRunning AgentState = "running"
	// StateStarting is a start that is under way, and that is not known to end in a crash.
	StateStarting AgentState = "starting"
	// StateCrashLoop says that the agent keeps dying, that systemd waits to start it again, or that systemd has given up.
	StateCrashLoop AgentState = "crash-looping"
	StateStopped   AgentState = "stopped"
)

// AgentStatus is the state of this client's agent, as its process and its unit show it.
type AgentStatus struct {
	State AgentState `json:"state,omitempty"`
	PID   int        `json:"pid,omitempty"`
	// Unit is empty unless the agent is known to have one.
	Unit string `json:"unit,omitempty"`
	// Restarts counts how often systemd has started it again by itself.
	Restarts int `json:"restarts,omitempty"`
	// GaveUp says of a crash loop that the unit has reached its limit of starts.
	GaveUp bool `json:"gave_up,omitempty"`
}

// Agent returns this client's agent, if one was seen running.
func (n *Node) Agent() (Agent, bool) {
	i := slices.IndexFunc(n.Host.Agents, func(agent Agent) bool { return agent.StateDB == n.Layout.StateDB })
	if i < 0 {
		return Agent{}, false
	}
	return n.Host.Agents[i], true
}

// AgentRuns reports whether this client's agent was seen running.
func (n *Node) AgentRuns() bool {
	_, runs := n.Agent()
	return runs
}

// Down reports whether the servers have given up on the node. One that they
// keep as disconnected, for the sake of its jobs' settings, is not down.
func (n *Node) Down() bool { return n.distrust == "" && n.Cluster.Node.Status == NodeDown }

// InTouchFor is how long, at least, the running agent has been registered and ready, and
// so able to act on what the servers want. It is zero if the agent is not, or may not be.
func (n *Node) InTouchFor() time.Duration {
	agent, runs := n.Agent()
	if !n.Live || !runs || n.distrust != "" || n.Cluster.Node.Status != NodeReady {
		return 0
	}
	return max(0, min(n.Now.Sub(agent.Started), n.Now.Sub(n.Cluster.Node.StatusUpdatedAt)))
}

// AgentRegistered reports whether the running agent has registered since it started. Until
// then the node may be ready only because a new leader has yet to miss its heartbeat.
func (n *Node) AgentRegistered() bool {
	agent, _ := n.Agent()
	// Both times are rounded down to the second.
	return n.InTouchFor() > 0 && !agent.Started.IsZero() && n.Cluster.Node.StatusUpdatedAt.After(agent.Started.Add(-time.Second))
}

// Agent is a running "nomad agent". Its paths are absolute.
type Agent struct {
	PID int `json:"pid"`
	// Started is zero if it is not known.
	Started time.Time `json:"started,omitzero"`
	// StartTicks is the same moment, to compare with a Process.
	StartTicks uint64 `json:"start_ticks,omitempty"`
	// StateDB is the client state.db that it has open, if any.
	StateDB  string   `json:"state_db,omitempty"`
	Configs  []string `json:"configs,omitempty"`
	DataDir  string   `json:"data_dir,omitempty"`
	StateDir string   `json:"state_dir,omitempty"`
	// Unreadable says that its open files could not be listed, so StateDB is unknown.
	Unreadable bool `json:"unreadable,omitempty"`
}

// longestRestore is how long an agent may take to restore its tasks, where no server shows that it has.
const longestRestore = 5 * time.Minute

// AgentHasRestored reports whether an agent runs, and has had time to find out which of its tasks are alive. It registers only after that.
func (n *Node) AgentHasRestored() bool {
	agent, runs := n.Agent()
	return n.Live && runs && !agent.Started.IsZero() &&
		(n.Now.Sub(agent.Started) >= longestRestore || n.AgentRegistered() && n.InTouchFor() >= SettleTime)
}
