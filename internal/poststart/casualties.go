package poststart

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/symptom"
	"github.com/statedoctor/statedoctor/internal/text"
)

// prestartSpan is how long before the agent's start prestart may have rewritten a
// lost allocation as stopped: systemd's default timeout.
const prestartSpan = 90 * time.Second

func allocFate(a *node.Alloc, reason string) result.AllocFate {
	return result.AllocFate{AllocID: a.ID, Namespace: a.Server.Namespace, Job: a.Server.JobID, Reason: reason}
}

// fate is what a restart meant for an allocation.
type fate int

const (
	// unaffected allocations had ended before the restart, or were placed and ended after it.
	unaffected fate = iota
	stillRunning
	stillStarting
	stoppedOnPurpose
	notSurvived
)

// logFates logs each allocation that is not simply running, and then the verdict.
func (w *watch) logFates() result.Fates {
	fates, running := result.Fates{NotSurvived: []result.AllocFate{}, Starting: []result.AllocFate{}, Stopped: []result.AllocFate{}}, 0
	for _, a := range w.last.Allocs() {
		switch fate, why := w.fateOf(w.last, a); fate {
		case stillRunning:
			running++
		case stillStarting:
			fates.Starting = append(fates.Starting, allocFate(a, why))
			w.log.Printf(logs.Info, "%sis still starting: %s", logs.About(a.ID, a.Server.JobID), why)
		case stoppedOnPurpose:
			fates.Stopped = append(fates.Stopped, allocFate(a, why))
			w.log.Printf(logs.Info, "%shas ended as intended: %s", logs.About(a.ID, a.Server.JobID), why)
		case notSurvived:
			fates.NotSurvived = append(fates.NotSurvived, allocFate(a, why))
			w.log.Printf(logs.Warning, "%sdid not survive the restart: %s", logs.About(a.ID, a.Server.JobID), why)
		}
	}
	state := "ready"
	if !w.last.Cluster.Node.Eligible {
		state = "up but ineligible"
	}
	if f, found := checks.Ineligible(w.last.Node); found {
		w.log.Printf(logs.Warning, "%s: %s Run `statedoctor scan` for what to do", f.Check, f.Message)
	}
	verdict := fmt.Sprintf("the node is %s, with %s running; %d did not survive the restart", state, text.Count(running, "allocation"), len(fates.NotSurvived))
	if count := len(fates.Starting); count > 0 {
		verdict += fmt.Sprintf("; %d still starting", count)
	}
	if count := len(fates.Stopped); count > 0 {
		verdict += fmt.Sprintf("; %d stopped on purpose", count)
	}
	w.log(logs.Info, verdict)
	return fates
}

// fateOf returns an allocation's fate and, unless it is running or unaffected, the reason.
func (w *watch) fateOf(s *snapshot, a *node.Alloc) (fate, string) {
	server, kill := a.Server, w.killOf(a)
	fault, faulty := w.faults[a.ID]
	switch {
	case server == nil:
	case !server.Wanted():
		if !w.endedSinceStart(a) {
			break
		}
		if why := s.purposeOfStop(a); why != "" {
			return stoppedOnPurpose, why
		}
		if kill.underWay {
			return notSurvived, "it is dying: " + whyEnded(a)
		}
		return notSurvived, whyEnded(a)
	case kill.underWay && kill.workDone && kill.failed == nil:
		return stoppedOnPurpose, "it finished its work, and the agent is stopping its other tasks"
	case kill.underWay:
		return notSurvived, kill.whyDying(a)
	case server.ClientStatus == node.Pending, a.Alive() != node.Yes && pendingTask(a) != nil:
		return stillStarting, s.whyStarting(a)
	case a.Disconnected():
		return stillStarting, "the servers have not yet reconnected it"
	case w.beingRestored(s, a):
		return stillStarting, cmp.Or(s.obstacle(a), "its tasks run, and the agent has yet to take them over")
	case faulty && fault.stands:
		return notSurvived, "it runs with a fault: " + fault.reason()
	case faulty:
		return stillStarting, "it has yet to settle, and may have a fault: " + fault.reason()
	case a.Alive() != node.No || server.Created.After(w.since()):
		return stillRunning, ""
	default:
		return notSurvived, "the server shows it as running, but nothing of it is alive"
	}
	return unaffected, ""
}

// endedSinceStart reports whether an allocation from before the start has ended since, or is about to.
func (w *watch) endedSinceStart(a *node.Alloc) bool {
	s, since := a.Server, w.since()
	if s.Wanted() || s.Created.After(since) {
		return false
	}
	if s.WasLost {
		since = since.Add(-prestartSpan)
	}
	return !a.Finished() || slices.ContainsFunc(s.Tasks, func(t node.ServerTask) bool { return t.FinishedAt.After(since) }) ||
		a.Local != nil && slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool { return t.FinishedAt.After(since) })
}

// endedByRestart is endedSinceStart, but not for an allocation whose work was done.
func (w *watch) endedByRestart(a *node.Alloc) bool {
	return w.endedSinceStart(a) && !isWorkDone(a.Server)
}

func isWorkDone(s *node.ServerAlloc) bool {
	return s.ClientStatus == node.Complete && s.DesiredStatus == node.DesiredRun
}

// purposeOfStop is why an allocation would have ended without the restart too, or empty if it would not.
func (s *snapshot) purposeOfStop(a *node.Alloc) string {
	server := a.Server
	job := s.Cluster.Job(server.Namespace, server.JobID)
	newerHere := slices.ContainsFunc(s.Allocs(), func(other *node.Alloc) bool {
		return other.Server != nil && sameGroup(other.Server, server) && other.Server.JobVersion > server.JobVersion
	})
	switch {
	case isWorkDone(server):
		return "it finished its work"
	case server.WasLost || server.ClientStatus == node.Failed:
		return ""
	case job != nil && job.Stopped:
		return "its job was stopped"
	case newerHere || job != nil && job.Version > server.JobVersion:
		return "its job was updated"
	case s.Cluster.Node.Draining:
		return "the node is being drained"
	case !server.DisconnectedAt.IsZero():
		return ""
	}
	return "the servers stopped it, as for a job stop, an update or a drain"
}

// failureCauses says why its tasks have failed, as far as the servers know.
func failureCauses(a *node.Alloc) string {
	var causes []string
	for _, t := range a.Server.Tasks {
		if t.Failed && t.Cause != "" {
			cause := "task " + t.Name + ": " + t.Cause
			if check := symptom.CheckFor(t.Ending); check != "" {
				cause += " (" + check + ")"
			}
			causes = append(causes, cause)
		}
	}
	return strings.Join(causes, "; ")
}

// whyEnded is for an allocation that did not end on purpose.
func whyEnded(a *node.Alloc) string {
	switch s, causes := a.Server, failureCauses(a); {
	case s.WasLost:
		return "the servers marked it lost while the node was away"
	case causes != "":
		return causes
	case s.ClientStatus == node.Failed:
		return "it failed; see " + text.Command("nomad", "alloc", "status", "-namespace="+s.Namespace, a.ID)
	}
	return "the scheduler stopped it as the node reconnected"
}

// pendingTask returns the task that the agent has yet to start and has most lately worked on, or nil.
func pendingTask(a *node.Alloc) (latest *boltstate.Task) {
	if !a.WillRestore() {
		return nil
	}
	for i := range a.Local.Tasks {
		t := &a.Local.Tasks[i]
		if t.State == boltstate.TaskPending && node.Lifecycle(t.Hook) != node.Poststop &&
			(latest == nil || latestEvent(t).Time.After(latestEvent(latest).Time)) {
			latest = t
		}
	}
	return latest
}

func latestEvent(t *boltstate.Task) (e boltstate.Event) {
	if len(t.Events) > 0 {
		e = t.Events[len(t.Events)-1]
	}
	return e
}

// startingSteps says what a pending task is doing, by the type of its latest event.
var startingSteps = map[string]string{
	"Downloading Artifacts": "is downloading its artifacts",
	"Driver":                "is waiting for its driver, which may be pulling an image",
	"Template":              "is waiting for what its template reads",
	"Restarting":            "is waiting for its restart delay",
}

func (s *snapshot) whyStarting(a *node.Alloc) string {
	t := pendingTask(a)
	switch obstacle := s.obstacle(a); {
	case obstacle != "":
		return obstacle
	case t == nil:
		return "the agent has yet to report it as running"
	}
	doing := "has yet to start"
	if t.HasTemplates {
		doing += ", and may be waiting for a template"
	}
	return "task " + t.Name + " " + cmp.Or(startingSteps[latestEvent(t).Type], doing)
}
