package poststart

import (
	"cmp"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/symptom"
)

// The servers call an allocation running, or pending during a shutdown_delay, until its tasks have ended. That
// takes as long as the job allows. The agent stores each event at once, so state.db shows a kill from its beginning.

// kill is what the agent is doing to an allocation from before its start.
type kill struct {
	// underWay says that a task has yet to end, or that the servers have yet to hear that one has failed.
	underWay bool
	// failed is a task that has failed the allocation, or nil.
	failed *boltstate.Task
	// workDone says that the other tasks are killed because the leader or the main ones have ended.
	workDone bool
}

// killOf goes by the latest state.db, which may be newer than the servers' answers.
func (w *watch) killOf(a *node.Alloc) (k kill) {
	local, server := w.state.Alloc(a.ID), a.Server
	if local == nil || server == nil || server.Created.After(w.since()) {
		return k
	}
	for i := range local.Tasks {
		t := &local.Tasks[i]
		live := t.State != boltstate.TaskDead && node.Lifecycle(t.Hook) != node.Poststop
		// A group's shutdown_delay comes before any event.
		doomed := server.DesiredStatus != node.DesiredRun && a.SeenRunning(t.Name)
		for _, e := range slices.Backward(t.Events) {
			// An agent does not go on with a kill that the one before it began.
			if e.Time.Before(w.since()) || e.Type == "Started" {
				break
			}
			switch {
			case e.FailsTask:
				doomed, k.failed = true, cmp.Or(k.failed, t)
			case e.Type == "Leader Task Dead", e.Type == "Main Tasks Dead":
				doomed, k.workDone = true, true
			case e.Type == "Killing", e.Type == "Sibling Task Failed":
				doomed = true
			}
		}
		k.underWay = k.underWay || live && doomed
	}
	k.underWay = k.underWay || k.failed != nil && !server.Finished()
	return k
}

// noteKills reports whether the agent is killing an allocation.
func (w *watch) noteKills(s *snapshot) (underWay bool) {
	for _, a := range s.Allocs() {
		switch {
		case w.killOf(a).underWay:
			w.dying[a.ID], underWay = true, true
		case w.dying[a.ID]:
			// It may have left its registrations behind.
			w.dying[a.ID], w.services.done = false, false
		}
	}
	return underWay
}

// whyDying is for a kill that outlasts the watch, of an allocation that the servers still want.
func (k kill) whyDying(a *node.Alloc) string {
	const dying = "it is dying"
	if causes := failureCauses(a); causes != "" {
		return dying + ": " + causes
	}
	if k.failed == nil {
		return dying + ": the agent is killing its tasks"
	}
	events := make([]symptom.Event, len(k.failed.Events))
	for i, e := range k.failed.Events {
		events[i].Event = e
	}
	_, cause := symptom.Ending(events)
	return dying + ": task " + k.failed.Name + ": " + cmp.Or(cause, "it has failed")
}
