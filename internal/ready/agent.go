package ready

import (
	"errors"
	"fmt"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

const (
	// loopRestarts is how many restarts of the agent make a crash loop that waiting will not end.
	loopRestarts = 3
	// failedUnitPatience leaves time for a `systemctl start` that was given at the same moment.
	failedUnitPatience = 5 * time.Second
	// unreadablePatience outlasts a write of the agent to state.db, and its making of the file.
	unreadablePatience = 15 * time.Second
)

// judgeAgent returns why the agent does not let the node be judged, if it does not.
func (w *waiter) judgeAgent(l *look) (item, bool) {
	const kind = "agent"
	s, unit := l.agent, l.agent.Unit
	if pid := s.Process.PID; pid != 0 {
		w.starts[pid] = true
	}
	why := []string{"sudo statedoctor scan"}
	if unit != nil {
		why = append(why, text.Command("journalctl", "-u", unit.Name, "-n", "50"))
	}
	down := func(message string) item { return waiting(kind, message).advise("This may show why:", why...) }
	switch {
	case errors.Is(l.unreadable, agentconf.ErrNoClient):
		return waiting(kind, "No Nomad client has run here yet: "+l.unreadable.Error()+"."), true
	case s.GaveUp:
		return down("The agent was crash-looping, and systemd has given up on it.").finalAfter(failedUnitPatience), true
	case s.State == node.StateCrashLoop && s.Restarts >= loopRestarts, len(w.starts) > loopRestarts:
		return down("The agent keeps crashing.").finalAfter(atOnce), true
	case s.State == node.StateCrashLoop:
		return down("The agent has exited, and systemd is starting it again."), true
	case s.State == node.StateStopped && unit != nil && unit.ActiveState == "failed":
		return down(fmt.Sprintf("The agent is not running: %s has failed.", unit.Name)).finalAfter(failedUnitPatience), true
	case s.State == node.StateStopped && unit != nil:
		return waiting(kind, "The agent is not running.").advise("Start it:", text.Command("sudo", "systemctl", "start", unit.Name)), true
	case s.State == node.StateStopped:
		return waiting(kind, "The agent is not running.").advise("Start it. If it does not stay up, this may show why:", why...), true
	case s.State == node.StateStarting:
		return down("The agent has yet to start."), true
	case s.State == "" && s.Unseen != nil:
		return unknown(kind, "It is not known whether the agent runs: "+s.Unseen.Error()+".").finalAfter(unreadablePatience), true
	case s.State == "":
		return waiting(kind, "No agent runs with this directory."), true
	// In a restart, all that the node shows is from before it.
	case unit != nil && (unit.ActiveState == "deactivating" || unit.HasJob && unit.ActiveState == "active"):
		return down("The agent is being stopped."), true
	case l.unreadable != nil:
		return unknown("state", "The node cannot be read: "+l.unreadable.Error()+".").advise("This says more:", why[0]).finalAfter(unreadablePatience), true
	// It has exited since its status was read, or has yet to open state.db.
	case !l.AgentRuns() && l.Host.Sources.Processes.Known():
		return down("The agent has yet to start."), true
	case l.start().IsZero():
		return unknown(kind, "It is not known when the agent started.").finalAfter(unreadablePatience), true
	}
	return item{}, false
}
