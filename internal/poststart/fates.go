package poststart

import (
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/afterstart"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/text"
)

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
		if !afterstart.EndedSince(a, w.since()) {
			break
		}
		if why := s.purposeOfStop(a); why != "" {
			return stoppedOnPurpose, why
		}
		if kill.UnderWay {
			return notSurvived, "it is dying: " + afterstart.WhyEnded(a)
		}
		return notSurvived, afterstart.WhyEnded(a)
	case kill.UnderWay && kill.WorkDone && kill.Failed == nil:
		return stoppedOnPurpose, "it finished its work, and the agent is stopping its other tasks"
	case kill.UnderWay:
		return notSurvived, kill.Why(a)
	case server.ClientStatus == node.Pending, a.Alive() != node.Yes && afterstart.PendingTask(a) != nil:
		return stillStarting, afterstart.WhyStarting(s.Node, a)
	case a.Disconnected():
		return stillStarting, "the servers have not yet reconnected it"
	case w.beingRestored(s, a):
		return stillStarting, afterstart.WhyBeingRestored(s.Node, a)
	case faulty && fault.confirmed:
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

// endedByRestart is afterstart.EndedSince, but not for an allocation whose work was done.
func (w *watch) endedByRestart(a *node.Alloc) bool {
	return afterstart.EndedSince(a, w.since()) && !afterstart.IsWorkDone(a.Server)
}

// purposeOfStop is why an allocation would have ended without the restart too, or empty if it would not.
func (s *snapshot) purposeOfStop(a *node.Alloc) string {
	server := a.Server
	job := s.Cluster.Job(server.Namespace, server.JobID)
	newerHere := slices.ContainsFunc(s.Allocs(), func(other *node.Alloc) bool {
		return other.Server != nil && afterstart.SameGroup(other.Server, server) && other.Server.JobVersion > server.JobVersion
	})
	switch {
	case afterstart.IsWorkDone(server):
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
