package checks

import (
	"fmt"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// This file says how long a running agent has had to act, so that no check reports what the agent is about to put right.

const (
	// syncMargin is how long a busy agent may take to act on an update from the servers, or to send them one.
	syncMargin = 2 * node.SettleTime
	// longWait is Nomad's default healthy_deadline, by which a deployment has given an allocation up.
	longWait = 5 * time.Minute
)

// stopMargin is how long a busy agent may take to stop an allocation, beyond the time that its job asks for.
const stopMargin = 30 * time.Second

// lastStep returns the latest event that tells how far a task has come. It is zero if there is none.
func lastStep(t *boltstate.Task) boltstate.Event {
	for _, e := range slices.Backward(t.Events) {
		if e.Type != "Alloc Unhealthy" && e.Type != "Reconnected" {
			return e
		}
	}
	return boltstate.Event{}
}

// agentHasHad is how long, at least, the running agent has been able to act since all of these times.
func agentHasHad(n *node.Node, since ...time.Time) time.Duration {
	had := n.InTouchFor()
	for _, t := range since {
		had = min(had, n.Now.Sub(t))
	}
	return had
}

// quietFor is how long, at least, neither the running agent nor the servers have changed the allocation.
func quietFor(n *node.Node, a *node.Alloc) time.Duration {
	if a.Server == nil {
		return 0
	}
	quiet := agentHasHad(n, a.Server.Modified)
	if a.Local == nil {
		return quiet
	}
	if a.Local.Deploy != nil {
		quiet = min(quiet, n.Now.Sub(a.Local.Deploy.Timestamp))
	}
	for i := range a.Local.Tasks {
		t := &a.Local.Tasks[i]
		quiet = min(quiet, n.Now.Sub(t.FinishedAt))
		if len(t.Events) > 0 {
			quiet = min(quiet, n.Now.Sub(t.Events[len(t.Events)-1].Time))
		}
	}
	return quiet
}

// timeToStop is how long its job allows for stopping the tasks that have not ended, one after another.
func timeToStop(a *node.Alloc) time.Duration {
	allowed := a.Local.ShutdownDelay
	for i := range a.Local.Tasks {
		if t := &a.Local.Tasks[i]; t.State != boltstate.TaskDead {
			allowed += t.ShutdownDelay + t.KillTimeout
		}
	}
	return allowed
}

// agentIsNew reports whether an agent runs that may have yet to attach to its tasks' helpers.
func agentIsNew(n *node.Node) bool {
	agent, runs := n.Agent()
	return runs && n.Now.Sub(agent.Started) < node.SettleTime
}

// jobSettled reports whether the agent has had time to act on the job that it has stored.
func jobSettled(n *node.Node, a *node.Alloc) bool {
	l := a.Local
	return l != nil && l.Usable && a.SeenTwice() &&
		(l.AllocModifyIndex == l.CreateIndex || n.Now.Sub(l.ModifyTime) >= node.SettleTime)
}

// networkSettled reports whether the agent is done with setting the allocation's network up,
// and has not begun to take it down. Its tasks may come and go meanwhile, and they do if it is broken.
func networkSettled(_ *node.Node, a *node.Alloc) bool {
	if !a.MeantToRun() || !a.SeenTwice() {
		return false
	}
	return a.RunsTasks() || slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool {
		return t.State == boltstate.TaskPending && len(t.Events) > 0 && t.Events[len(t.Events)-1].Type == "Restarting"
	})
}

func quietEvidence(quiet time.Duration) string {
	return fmt.Sprintf("nothing has happened to it for at least %s", quiet.Round(time.Second))
}

func seenTwice(_ *node.Node, a *node.Alloc) bool { return a.SeenTwice() }

// alwaysSettled is for a check that has waits of its own.
func alwaysSettled(*node.Node, *node.Alloc) bool { return true }
