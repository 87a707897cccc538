package poststart

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/afterstart"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

const (
	// maxEvaluations allows for the first replacements failing as the original did.
	maxEvaluations = 4
	// evaluationTimeout is how long an evaluation gets to place something.
	evaluationTimeout = 5 * time.Second
	// noticeTime is how long the agent may take to tell the servers that Consul is back. They place
	// no job that uses it until then, and then do so by themselves.
	noticeTime = 30 * time.Second
)

// revival is a group that is being brought back.
type revival struct {
	// last is the newest allocation that was found failed or stopped.
	last *node.Alloc
	// tries counts the evaluations that the servers took, the latest at askedAt.
	tries   int
	askedAt time.Time
	// heldBy is why an evaluation would be wasted now, or why the last request for one failed.
	heldBy string
	// obstructedAt is when something on this node last kept the group from starting.
	obstructedAt time.Time
	// refused says that the last request was refused.
	refused bool
	// placed says that the group has a new allocation, which may not be running yet.
	placed bool
	// resolved says that nothing is awaited for now, and abandoned that nothing more will be tried.
	resolved, abandoned bool
}

func (r *revival) isSystem() bool { return r.last.Server.JobType == node.SystemJob }

// check is the ID of the check that describes the group's trouble.
func (r *revival) check() string {
	if r.isSystem() {
		return "job.system-missing"
	}
	return "reconnect.will-stop"
}

func (r *revival) evaluation() *gate.Fix {
	evaluate := step.Evaluate{Subject: step.SubjectOf(r.last.Server), Force: !r.isSystem()}
	return gate.Propose(evaluate.String(), step.List{evaluate})
}

// command does by hand what the evaluation would.
func (r *revival) command() string {
	words := []string{"nomad", "job", "eval", "-namespace=" + r.last.Server.Namespace}
	if !r.isSystem() {
		words = append(words, "-force-reschedule")
	}
	return "`" + text.Command(append(words, "--", r.last.Server.JobID)...) + "`"
}

// say logs a line about the revival's job. The format reads on from the job's name.
func (w *watch) say(priority logs.Priority, r *revival, format string, args ...any) {
	w.log.Printf(priority, "%s: job %s "+format, append([]any{r.check(), r.last.Server.JobID}, args...)...)
}

// revive returns the groups whose jobs are to be evaluated now.
func (w *watch) revive(s *snapshot) (due []*revival) {
	// A group that an earlier reconnect left empty has already been dealt with by its reschedule policy.
	stranded := slices.DeleteFunc(s.StrandedAllocs(), func(a *node.Alloc) bool { return w.watching(a) == nil && !w.endedByRestart(a) })
	missing := map[*revival]bool{}
	for _, a := range slices.Concat(s.UnreplacedSystemAllocs(), stranded) {
		r := w.watching(a)
		if r == nil {
			r = &revival{last: a}
			w.revivals = append(w.revivals, r)
			if r.isSystem() && a.Server.Exited() && !w.ranUntilRestart(s, a.Server) {
				w.abandon(logs.Warning, r, "is not evaluated: it was not running before the restart, and ends by itself: %s", afterstart.WhyEnded(a))
			}
		}
		if missing[r] = true; w.isDue(s, r, a) {
			due = append(due, r)
		}
	}
	for _, r := range w.revivals {
		if !r.resolved && !missing[r] {
			w.checkOn(s, r)
		}
	}
	return due
}

// isDue reports whether to evaluate for a group whose newest allocation, a, has ended.
func (w *watch) isDue(s *snapshot, r *revival, a *node.Alloc) bool {
	if r.abandoned || r.last.ID == a.ID && s.at.Sub(r.askedAt) < evaluationTimeout {
		return false
	}
	r.last, r.askedAt, r.resolved, r.placed = a, time.Time{}, false, false
	if obstacle := afterstart.Obstacle(s.Node, a); obstacle != "" {
		if r.heldBy == "" {
			w.say(logs.Warning, r, "will be evaluated once it can start: %s", obstacle)
		}
		r.heldBy, r.obstructedAt = obstacle, s.at
		return false
	}
	if r.tries == maxEvaluations {
		if s.at.Sub(r.obstructedAt) < noticeTime {
			return false
		}
		w.abandon(logs.Error, r, "is still not running after %d evaluations: %s", maxEvaluations, afterstart.WhyEnded(a))
	}
	return !r.abandoned
}

// evaluated records the outcome of a request for an evaluation. Only one that the servers accepted counts as a
// try.
func (w *watch) evaluated(s *snapshot, r *revival, err error) {
	why, forbidden := errors.AsType[doctor.Refusal](err)
	refusedBefore := r.refused
	r.refused, r.heldBy = err != nil && cluster.IsRefusal(err), ""
	switch job := r.last.Server.JobID; {
	case forbidden:
		w.abandon(logs.Warning, r, "is not evaluated: %s", why)
	case r.refused && !s.hasToken && s.Cluster.WantsToken != (node.WantsToken{}):
		w.abandon(logs.Warning, r, "is not evaluated: "+needsToken, r.command())
	case r.refused && refusedBefore:
		w.abandon(logs.Error, r, "could not be evaluated: %s. Run %s", err, r.command())
	case err != nil:
		r.heldBy = "it could not be evaluated: " + err.Error()
	case r.isSystem():
		r.tries, r.askedAt = r.tries+1, s.at
		w.log.Printf(logs.Notice, "%s: had job %s evaluated (try %d of %d)", r.check(), job, r.tries, maxEvaluations)
	default:
		r.tries, r.askedAt = r.tries+1, s.at
		w.log.Printf(logs.Notice, "%s: forced the reschedule of job %s (try %d of %d)", r.check(), job, r.tries, maxEvaluations)
	}
}

const needsToken = "that needs an ACL token, and none was given with --token-file. If the job should still run here, run %s"

// abandon gives up on a group, and says why.
func (w *watch) abandon(priority logs.Priority, r *revival, format string, args ...any) {
	r.resolved, r.abandoned = true, true
	w.say(priority, r, format, args...)
}

// ranUntilRestart reports whether the allocation's group may have been running here as the agent started.
func (w *watch) ranUntilRestart(s *snapshot, of *node.ServerAlloc) bool {
	oldest := of.Created
	for _, a := range s.Allocs() {
		if a.Server == nil || !afterstart.SameGroup(a.Server, of) {
			continue
		}
		if w.endedByRestart(a) {
			return true
		}
		if a.Server.Created.Before(oldest) {
			oldest = a.Server.Created
		}
	}
	// The agent may have started up to a second later than it seems.
	return oldest.After(w.since()) && oldest.Sub(w.since()) < time.Second
}

func (w *watch) watching(a *node.Alloc) *revival {
	if i := slices.IndexFunc(w.revivals, func(r *revival) bool { return afterstart.SameGroup(r.last.Server, a.Server) }); i >= 0 {
		return w.revivals[i]
	}
	return nil
}

func (w *watch) reviving() bool {
	return slices.ContainsFunc(w.revivals, func(r *revival) bool { return !r.resolved })
}

// checkOn resolves a revival once its group runs again, or is no longer wanted.
func (w *watch) checkOn(s *snapshot, r *revival) {
	old := r.last.Server
	job := s.Cluster.Job(old.Namespace, old.JobID)
	candidates := slices.Collect(maps.Values(s.Cluster.Allocs))
	if job != nil && job.Type != node.SystemJob {
		candidates = append(candidates, job.Allocs...)
	}
	candidates = slices.DeleteFunc(candidates, func(a *node.ServerAlloc) bool { return !afterstart.SameGroup(a, old) || !a.Wanted() })
	i := slices.IndexFunc(candidates, func(a *node.ServerAlloc) bool { return a.ClientStatus == node.Running })
	if i >= 0 {
		w.say(logs.Notice, r, "is running again, as allocation %s", text.ShortID(candidates[i].ID))
	}
	// With nothing placed and nothing missing, the job was stopped, changed or purged.
	unwanted := len(candidates) == 0 && s.unanswered() == ""
	r.resolved, r.placed, r.heldBy = i >= 0 || unwanted || !s.TakesWork(), len(candidates) > 0, ""
}

// logUnrevived names the groups that are still missing at the end of the watch.
func (w *watch) logUnrevived() {
	for _, r := range w.revivals {
		switch {
		case r.resolved:
		case r.placed:
			w.say(logs.Warning, r, "was not yet running when the time ran out: its new allocation is still starting")
		default:
			w.say(logs.Error, r, "was not yet running when the time ran out: %s. Once that is corrected, run %s",
				cmp.Or(r.heldBy, "the scheduler has placed nothing"), r.command())
		}
	}
	for _, a := range w.last.AllocsOfUnreadJobs() {
		if r := (&revival{last: a}); w.endedByRestart(a) {
			w.say(logs.Warning, r, "is not evaluated: "+needsToken, r.command())
		}
	}
}
