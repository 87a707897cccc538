package node

import (
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
)

// Fingerprint is what the node tells the scheduler that it can run.
type Fingerprint struct {
	// Drivers are those that are detected and healthy.
	Drivers []string `json:"drivers,omitempty"`
	// NetworkModes are such as "bridge" and "cni/NAME".
	NetworkModes []string `json:"network_modes,omitempty"`
	Consul       bool     `json:"consul,omitempty"`
}

// LastStep returns the latest event that tells how far a task has come. It is zero if there is none.
func LastStep(t *boltstate.Task) boltstate.Event {
	for _, e := range slices.Backward(t.Events) {
		if e.Type != "Alloc Unhealthy" && e.Type != "Reconnected" {
			return e
		}
	}
	return boltstate.Event{}
}

// AgentHasHad is how long, at least, the running agent has been able to act since all of these times.
func (n *Node) AgentHasHad(since ...time.Time) time.Duration {
	had := n.InTouchFor()
	for _, t := range since {
		had = min(had, n.Now.Sub(t))
	}
	return had
}

// QuietFor is how long, at least, neither the running agent nor the servers have changed the allocation.
func (a *Alloc) QuietFor() time.Duration {
	if a.Server == nil {
		return 0
	}
	quiet := a.node.AgentHasHad(a.Server.Modified)
	if a.Local == nil {
		return quiet
	}
	if a.Local.Deploy != nil {
		quiet = min(quiet, a.node.Now.Sub(a.Local.Deploy.Timestamp))
	}
	for i := range a.Local.Tasks {
		t := &a.Local.Tasks[i]
		quiet = min(quiet, a.node.Now.Sub(t.FinishedAt))
		if len(t.Events) > 0 {
			quiet = min(quiet, a.node.Now.Sub(t.Events[len(t.Events)-1].Time))
		}
	}
	return quiet
}

// Sound reports whether state.db has the allocation, with no bad record.
func (a *Alloc) Sound() bool { return a.Local != nil && a.Local.Usable && !a.Corrupt() }

// TimeToStop is how long its job allows for stopping the tasks that have not ended, one after another.
func (a *Alloc) TimeToStop() time.Duration {
	allowed := a.Local.ShutdownDelay
	for i := range a.Local.Tasks {
		if t := &a.Local.Tasks[i]; t.State != boltstate.TaskDead {
			allowed += t.ShutdownDelay + t.KillTimeout
		}
	}
	return allowed
}
