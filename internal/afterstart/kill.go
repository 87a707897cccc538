package afterstart

import (
	"cmp"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/symptom"
)

// The servers call an allocation running, or pending during a shutdown_delay, until its tasks have ended. That
// takes as long as the job allows. The agent stores each event at once, so state.db shows a kill from its beginning.

// Kill is what the agent is doing to an allocation from before its start.
type Kill struct {
	// UnderWay says that a task has yet to end, or that the servers have yet to hear that one has failed.
	UnderWay bool
	// Failed is a task that has failed the allocation, or nil.
	Failed *boltstate.Task
	// WorkDone says that the other tasks are killed because the leader or the main ones have ended.
	WorkDone bool
}

// KillOf goes by local, the allocation's latest record in state.db, which may be newer than the servers' answers.
func KillOf(a *node.Alloc, local *boltstate.Alloc, start time.Time) (k Kill) {
	server := a.Server
	if local == nil || server == nil || server.Created.After(start) {
		return k
	}
	for i := range local.Tasks {
		t := &local.Tasks[i]
		live := t.State != boltstate.TaskDead && node.Lifecycle(t.Hook) != node.Poststop
		// A group's shutdown_delay comes before any event.
		doomed := server.DesiredStatus != node.DesiredRun && a.SeenRunning(t.Name)
		for _, e := range slices.Backward(t.Events) {
			// An agent does not go on with a kill that the one before it began.
			if e.Time.Before(start) || e.Type == "Started" {
				break
			}
			switch {
			case e.FailsTask:
				doomed, k.Failed = true, cmp.Or(k.Failed, t)
			case e.Type == "Leader Task Dead", e.Type == "Main Tasks Dead":
				doomed, k.WorkDone = true, true
			case e.Type == "Killing", e.Type == "Sibling Task Failed":
				doomed = true
			}
		}
		k.UnderWay = k.UnderWay || live && doomed
	}
	k.UnderWay = k.UnderWay || k.Failed != nil && !server.Finished()
	return k
}

// Why describes a kill that is under way, of an allocation that the servers still want.
func (k Kill) Why(a *node.Alloc) string {
	const dying = "it is dying"
	if causes := FailureCauses(a); causes != "" {
		return dying + ": " + causes
	}
	if k.Failed == nil {
		return dying + ": the agent is killing its tasks"
	}
	return dying + ": " + WhyFailed(k.Failed)
}

// WhyFailed goes by state.db alone, which has no event's message.
func WhyFailed(t *boltstate.Task) string {
	events := make([]symptom.Event, len(t.Events))
	for i, e := range t.Events {
		events[i].Event = e
	}
	_, cause := symptom.Ending(events)
	return "task " + t.Name + ": " + cmp.Or(cause, "it has failed")
}
