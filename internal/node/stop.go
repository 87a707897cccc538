package node

import (
	"fmt"
	"strings"
)

// Shutdown is what the agent's config says about leaving.
type Shutdown struct {
	// Drain says that the client has a drain_on_shutdown block.
	Drain            bool `json:"drain,omitempty"`
	LeaveOnInterrupt bool `json:"leave_on_interrupt,omitempty"`
	LeaveOnTerminate bool `json:"leave_on_terminate,omitempty"`
	// IgnoreSystemJobs is from the drain_on_shutdown block, and nil if no file sets it.
	IgnoreSystemJobs *bool `json:"ignore_system_jobs,omitempty"`
}

// The signals that Nomad handles as a request to exit, and the one that it cannot handle.
const (
	sigInt  = 2
	sigKill = 9
	sigTerm = 15
)

// UnitStop is how systemd stops the agent. It has no arguments, which may be secret.
type UnitStop struct {
	Unit     string `json:"unit"`
	KillMode string `json:"kill_mode"`
	// Signals are those that the agent gets: KillSignal, and any that ExecStop sends with kill.
	Signals []int `json:"signals"`
	// DrainCommand says that ExecStop or ExecStopPost has "drain" in it.
	DrainCommand bool `json:"drain_command,omitempty"`
	// Programs are the other programs of ExecStop and ExecStopPost.
	Programs []string `json:"programs,omitempty"`
	// Dependents are the active units that systemd stops with this one.
	Dependents []string `json:"dependents,omitempty"`
	// Dev and Server say that the agent's command line has -dev or -server.
	Dev    bool `json:"dev,omitempty"`
	Server bool `json:"server,omitempty"`
}

// StopEffect is what stopping the agent would do besides ending its process.
// Each field is a clause for an operator, or empty if it does not apply.
type StopEffect struct {
	Drains     string
	KillsTasks string
	// Unknown is why the stop cannot be proved harmless.
	Unknown string
	// Server is set if a server stops too.
	Server string
}

// Harm is the worst reason not to stop the agent, or empty if its tasks would keep running.
func (e StopEffect) Harm() string {
	switch {
	case e.Drains != "":
		return "a stop would drain the node: " + e.Drains
	case e.KillsTasks != "":
		return "a stop would kill the tasks: " + e.KillsTasks
	case e.Unknown != "":
		return "a stop may not be harmless: " + e.Unknown
	}
	return ""
}

// StopEffect says what stopping the agent through its unit would do. With a nil
// unit, the agent may get either SIGINT or SIGTERM, and nothing else is assumed.
func (s Settings) StopEffect(u *UnitStop) (e StopEffect) {
	if u == nil {
		u = &UnitStop{KillMode: "process", Signals: []int{sigInt, sigTerm}}
	}
	leaves := ""
	for _, signal := range u.Signals {
		switch {
		case signal == sigInt && s.Shutdown.LeaveOnInterrupt:
			leaves = "leave_on_interrupt"
		case signal == sigTerm && s.Shutdown.LeaveOnTerminate:
			leaves = "leave_on_terminate"
		case signal != sigInt && signal != sigTerm && signal != sigKill:
			e.Unknown = fmt.Sprintf("%s stops the agent with signal %d, which is not SIGINT or SIGTERM", u.Unit, signal)
		}
	}
	switch {
	case leaves != "" && s.Shutdown.Drain:
		e.Drains = "the agent's config has drain_on_shutdown and " + leaves
	case u.DrainCommand:
		e.Drains = u.Unit + " runs a drain command when it stops"
	}
	switch {
	case u.Dev:
		e.KillsTasks = "the agent runs with -dev"
	case u.KillMode == "none":
		e.Unknown = u.Unit + " has KillMode=none, so systemd does not end the agent"
	case u.KillMode != "process":
		e.KillsTasks = fmt.Sprintf("%s has KillMode=%s, and Nomad needs KillMode=process", u.Unit, u.KillMode)
	}
	switch {
	case len(u.Programs) > 0:
		e.Unknown = fmt.Sprintf("%s runs %s when it stops", u.Unit, strings.Join(u.Programs, " and "))
	case len(u.Dependents) > 0:
		e.Unknown = fmt.Sprintf("systemd stops %s along with %s", strings.Join(u.Dependents, " and "), u.Unit)
	}
	if s.IsServer || u.Server {
		e.Server = "this agent is also a server, and the cluster has no leader while it is down unless the other servers make a quorum"
		if leaves != "" {
			e.Server += "; with " + leaves + " it also leaves the Raft peer set"
		}
	}
	return e
}
