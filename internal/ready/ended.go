package ready

import (
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/afterstart"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

const (
	// reschedulePatience is how long the scheduler gets to answer a failure.
	reschedulePatience = 10 * time.Second
	// shutdownTime is how long before the agent's start the machine's shutdown may have been.
	shutdownTime = 15 * time.Minute
	// maxReplacements bounds the chain of replacements that is followed.
	maxReplacements = 20
)

// An ending is what the end of an allocation means for this start.
type ending int

const (
	// unrelated ones were stopped on purpose, have been replaced here, or were batch work.
	unrelated ending = iota
	// failedEarlier is a failure from before the start, or from long ago.
	failedEarlier
	// displaced ones were drained, or given up while the node was away. They should run somewhere.
	displaced
	// failedHere is a failure since the start.
	failedHere
)

// counts reports whether the node is to be judged by it.
func (e ending) counts() bool { return e == displaced || e == failedHere }

// endedAt is when its last task ended, or else when the servers last changed it.
func endedAt(a *node.Alloc) (at time.Time) {
	for _, t := range a.Server.Tasks {
		if t.FinishedAt.After(at) {
			at = t.FinishedAt
		}
	}
	if at.IsZero() {
		return a.Server.Modified
	}
	return at
}

// endingOf is for an allocation that the servers no longer want.
func (w *waiter) endingOf(l *look, a *node.Alloc) ending {
	s, at, start := a.Server, endedAt(a), l.start()
	if a.Spec().RunsOnce() || s.NotNeeded || isReplacedHere(l, a) || isNoLongerAsked(l, a) {
		return unrelated
	}
	drain := l.Cluster.Node.Drain
	// No allocation comes back to a node that takes no work, so its time counts from the moment that it does again.
	recent := l.at.Sub(start) < longAgo || drain != nil && l.at.Sub(w.openedAt) < longAgo
	switch failed := s.ClientStatus == node.Failed; {
	// A lost one that the agent restores before it has heard so may fail, too.
	case s.WasLost && (afterstart.EndedSince(a, start) || !slices.ContainsFunc(s.Tasks, func(t node.ServerTask) bool { return !t.FinishedAt.IsZero() })):
		return when(recent || l.at.Sub(at) < longAgo, displaced)
	case s.WasLost:
		return unrelated
	// Nothing replaces a system job, so its failure does not age.
	case failed && !at.Before(start) && (l.at.Sub(at) < longAgo || s.JobType == node.SystemJob):
		return failedHere
	case failed && recent && at.After(start.Add(-shutdownTime)) && wasTerminated(a):
		return displaced
	case failed:
		return failedEarlier
	case s.WasMoved && drain != nil && (!at.Before(drain.Started) || !s.Finished()):
		return when(recent && drain.Updated.After(start.Add(-24*time.Hour)), displaced)
	case s.DisconnectedAt.After(start.Add(-24*time.Hour)) && !s.WasMoved, afterstart.IsWorkDone(s):
		return when(recent && afterstart.EndedSince(a, start), displaced)
	}
	return unrelated
}

func when(applies bool, e ending) ending {
	if applies {
		return e
	}
	return unrelated
}

// wasTerminated reports whether a task failed on a SIGTERM, as when a shutdown ends it before it ends the agent.
func wasTerminated(a *node.Alloc) bool {
	const sigterm = 15
	return a.Local != nil && slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool {
		for _, e := range slices.Backward(t.Events) {
			if e.Type == "Terminated" {
				return t.Failed && (e.Signal == sigterm || e.ExitCode == 128+sigterm)
			}
		}
		return false
	})
}

// isReplacedHere reports whether a later allocation on this node has taken its place. That one is then judged instead.
func isReplacedHere(l *look, a *node.Alloc) bool {
	s, at := a.Server, endedAt(a)
	return slices.ContainsFunc(l.Allocs(), func(other *node.Alloc) bool {
		o := other.Server
		if o == nil || o.CreateIndex <= s.CreateIndex || o.Namespace != s.Namespace || o.JobID != s.JobID {
			return false
		}
		return o.Name == s.Name || o.Wanted() && o.Created.After(at) && (o.Group == s.Group || o.JobVersion > s.JobVersion)
	})
}

// isNoLongerAsked reports whether its job is known to have been stopped, purged or scaled to nothing. With ACLs on, that takes a token.
func isNoLongerAsked(l *look, a *node.Alloc) bool {
	if job := l.Cluster.Job(a.Server.Namespace, a.Server.JobID); job != nil {
		return job.Stopped || job.Counts[a.Server.Group] == 0
	}
	return slices.Contains(l.followed, a.ID) && !l.Cluster.WantsToken.Jobs && l.Cluster.JobProblem == ""
}

// judgeEnded judges the allocations that no longer run here. Without them, a node that has failed them all would look clean.
func (w *waiter) judgeEnded(l *look) (items []item) {
	// The agent may have collected these, and without a token the servers do not list a node's allocations.
	if l.LastStart != nil && l.at.Sub(l.LastStart.Time) < longAgo {
		for _, lost := range l.LastStart.NotSurvived {
			w.follow[lost.AllocID] = true
		}
	}
	for _, a := range l.Allocs() {
		if a.Server == nil || a.Server.Wanted() {
			continue
		}
		e := w.endingOf(l, a)
		var i item
		switch e {
		case unrelated:
			continue
		case failedEarlier:
			// Old failures of service jobs are common, and their reschedule policy has dealt with them.
			if a.Server.JobType != node.SystemJob {
				continue
			}
			i = notice("failed", "This system job failed here before the agent started, and was not replaced.").
				advise("If it should run here, have it evaluated:", jobCommand(a, "eval"))
		case failedHere:
			i = w.judgeFailure(l, a)
		case displaced:
			i = w.judgeDisplaced(l, a)
		}
		// This has its job read, and keeps it in sight if the agent collects it.
		if i.holds() && i.Kind != kindUnasked {
			w.follow[a.ID] = true
		}
		items = append(items, i.about(a))
	}
	return items
}

func jobCommand(a *node.Alloc, verb string, flags ...string) string {
	return text.Command(slices.Concat([]string{"nomad", "job", verb, "-namespace=" + a.Server.Namespace}, flags, []string{"--", a.Server.JobID})...)
}

// replacement follows the chain of an allocation's replacements to its end. It returns nil if there is none, and
// known is false if the servers have yet to tell of it.
func (w *waiter) replacement(l *look, a *node.Alloc) (last *node.ServerAlloc, known bool) {
	for id, count := a.Server.NextAllocation, 0; id != "" && count < maxReplacements; id, count = last.NextAllocation, count+1 {
		w.follow[id] = true
		if last = l.Cluster.Allocs[id]; last == nil {
			return nil, l.Cluster.Gone[id]
		}
	}
	if last != nil && last.Wanted() {
		return last, true
	}
	// One that had to wait for room is not linked to the one that it replaces. Only the job's list shows it.
	if job := l.Cluster.Job(a.Server.Namespace, a.Server.JobID); job != nil {
		if i := slices.IndexFunc(job.Allocs, func(o *node.ServerAlloc) bool { return o.Name == a.Server.Name && o.Wanted() }); i >= 0 && job.Type != node.SystemJob {
			return job.Allocs[i], true
		}
	}
	return last, true
}

const kindUnasked = "replacement"

// unaskedReplacement usually lasts for one look.
var unaskedReplacement = unknown(kindUnasked, "The servers have yet to tell of its replacement.")

func (w *waiter) judgeFailure(l *look, a *node.Alloc) item {
	const kind = "failed"
	message, events := "It has failed here since the agent started", allocCommand(a, "status")
	if causes := afterstart.FailureCauses(a); causes != "" {
		message += ": " + causes
	}
	const mend = "The first command shows why. Once that is mended, the second "
	next, known := w.replacement(l, a)
	switch at := endedAt(a); {
	case !known:
		return unaskedReplacement
	case a.Server.JobType == node.SystemJob:
		return waiting(kind, message+". Nothing replaces a system job.").
			advise(mend+"runs it here again:", events, jobCommand(a, "eval")).finalAfter(reschedulePatience)
	case next == nil && a.Server.AwaitsReschedule:
		return waiting(kind, message+". It is being rescheduled, perhaps here.").withEvents(a)
	// On a node that has worked for long, the program is the likelier cause.
	case (next != nil || a.Server.NextAllocation != "") && at.Sub(l.start()) > longAgo && at.Sub(w.openedAt).Abs() > longAgo:
		return notice(kind, message+". The node had been up for over an hour by then, and it was rescheduled.").withEvents(a)
	case next != nil:
		return waiting(kind, message+". It was rescheduled on node "+text.ShortID(next.NodeID)+".").
			advise("This shows why. The node passes once the job runs here again or is stopped, or an hour after the failure:", events).finalAfter(atOnce)
	case a.Server.NextAllocation != "":
		return waiting(kind, message+". It was rescheduled.").withEvents(a).finalAfter(atOnce)
	}
	return waiting(kind, message+". Nothing has replaced it.").
		advise(mend+"has it placed again:", events, jobCommand(a, "eval", "-force-reschedule")).finalAfter(reschedulePatience)
}

func (w *waiter) judgeDisplaced(l *look, a *node.Alloc) item {
	const kind = "displaced"
	s, what := a.Server, "It ended as the node restarted"
	switch {
	case s.WasLost || !s.DisconnectedAt.IsZero() && !s.WasMoved:
		what = "The servers gave it up while the node was away"
	case s.WasMoved:
		what = "It was drained"
	}
	next, known := w.replacement(l, a)
	var i item
	switch {
	case !known:
		return unaskedReplacement
	case next != nil && next.Wanted() && next.ClientStatus == node.Running:
		return notice(kind, what+". It runs on node "+text.ShortID(next.NodeID)+", as "+text.ShortID(next.ID)+".")
	case next != nil && !next.Wanted() && next.ClientStatus != node.Failed, next == nil && s.NextAllocation != "":
		return notice(kind, what+". It was replaced, and that allocation has been stopped since.")
	case !l.TakesWork():
		return notice(kind, what+". It cannot come back while the node is ineligible.")
	case next != nil:
		i = waiting(kind, what+". Its replacement on node "+text.ShortID(next.NodeID)+" is "+string(next.ClientStatus)+".")
	case s.JobType == node.SystemJob:
		i = waiting(kind, what+", and this system job has not come back.")
	default:
		i = waiting(kind, what+", and no replacement is known to run anywhere.")
	}
	advice := []string{"This shows what keeps it from being placed:"}
	if l.Cluster.WantsToken.Jobs {
		advice = slices.Insert(advice, 0, "Without an ACL token (--token-file), a job that was stopped or placed later looks the same.")
	}
	commands := []string{jobCommand(a, "status")}
	if s.JobType == node.SystemJob {
		advice[len(advice)-1], commands = "The first command has it placed, and the second shows what prevents that:", slices.Insert(commands, 0, jobCommand(a, "eval"))
	}
	return i.advise(strings.Join(advice, " "), commands...)
}
