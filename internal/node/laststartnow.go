package node

import (
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
)

const (
	// More than these passes before the agent's start: from the end of prestart, and from that of poststart.
	afterPrestart  = 30 * time.Second
	afterPoststart = 5 * time.Second
	// lateLoss is how long after a start the end of an allocation that had not settled is put down to it.
	// It covers the default restart policies, and the default retries of a template.
	lateLoss = 15 * time.Minute
)

// AgentProcess tells one run of the agent from another, however the clock is set in between.
type AgentProcess struct {
	PID        int    `json:"pid"`
	StartTicks uint64 `json:"start_ticks"`
}

// Process is zero if the agent's start is not known.
func (a Agent) Process() AgentProcess {
	if a.StartTicks == 0 {
		return AgentProcess{}
	}
	return AgentProcess{a.PID, a.StartTicks}
}

// LastStartNow returns a copy of LastStart with what has happened since the hooks wrote it:
// a start without them, or the death of an allocation that had not settled. It is nil if that is.
func (n *Node) LastStartNow() *LastStart {
	if n.LastStart == nil {
		return nil
	}
	s := *n.LastStart
	agent, _ := n.Agent()
	s.Outdated = s.precedes(agent)
	s.NotSurvived, s.Unsettled = slices.Clone(s.NotSurvived), nil
	for _, id := range n.LastStart.Unsettled {
		if why := s.lostLate(n.Alloc(id)); why != "" {
			spec := n.Alloc(id).Spec()
			s.NotSurvived = append(s.NotSurvived, LostAlloc{AllocID: id, Namespace: spec.Namespace, Job: spec.Job, Reason: why})
			s.NotSurvivedCount++
		} else {
			s.Unsettled = append(s.Unsettled, id)
		}
	}
	return &s
}

// precedes reports whether the record is of a start before this agent's. The agent is zero if none runs.
func (s *LastStart) precedes(agent Agent) bool {
	seconds := func(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }
	switch unknown := (AgentProcess{}); {
	case s.Watched != unknown && agent.Process() != unknown:
		return s.Watched != agent.Process()
	case s.Poststart != nil:
		return agent.Started.After(s.Poststart.Time.Add(seconds(s.Poststart.Seconds) + afterPoststart))
	}
	return agent.Started.After(s.Time.Add(seconds(s.HeldSeconds) + afterPrestart))
}

// lostLate says how an allocation that had not settled was lost, and is empty if it was not. a may be nil.
func (s *LastStart) lostLate(a *Alloc) string {
	if a == nil {
		return ""
	}
	const unsettled = "it had not settled when poststart ended, and "
	soon := func(at time.Time) bool { return at.After(s.Time) && at.Before(s.Time.Add(lateLoss)) }
	if task, at := FirstFailure(a.Local); soon(at) {
		return unsettled + "task " + task.Name + " has failed since"
	}
	if a.Server == nil {
		return ""
	}
	// The client may have collected it already.
	if i := slices.IndexFunc(a.Server.Tasks, func(t ServerTask) bool { return t.Failed && soon(t.FinishedAt) }); i >= 0 {
		return unsettled + "task " + a.Server.Tasks[i].Name + " has failed since"
	}
	if a.Server.WasLost && soon(a.Server.Modified) {
		return unsettled + "the servers have marked it lost"
	}
	return ""
}

// FirstFailure returns the task that has failed an allocation, and when. The
// agent stores the event at once, long before a slow kill ends. a may be nil.
func FirstFailure(a *boltstate.Alloc) (first *boltstate.Task, when time.Time) {
	if a == nil {
		return nil, when
	}
	for i := range a.Tasks {
		t := &a.Tasks[i]
		at := t.FinishedAt
		if e := slices.IndexFunc(t.Events, func(e boltstate.Event) bool { return e.FailsTask }); e >= 0 {
			at = t.Events[e].Time
		}
		if t.Failed && (first == nil || at.Before(when)) {
			first, when = t, at
		}
	}
	return first, when
}
