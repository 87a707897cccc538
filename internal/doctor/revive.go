package doctor

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/text"
)

const (
	// maxEvaluations allows for the first replacements failing as the original did.
	maxEvaluations = 4
	// evaluationPatience is how long an evaluation gets to place something.
	evaluationPatience = 5 * time.Second
)

// revival is a group that is being brought back.
type revival struct {
	check string
	// last is the newest allocation that was found failed or stopped.
	last     *evidence.Alloc
	tries    int
	askedAt  time.Time
	resolved bool
}

// revive has missing groups placed, and reports whether any is still awaited.
func (p *Poststart) revive(ctx context.Context, n *evidence.Node) bool {
	for _, a := range n.UnreplacedSystemAllocs() {
		if why := p.objection(n, a); why != "" {
			p.leave("job.system-missing", a, why)
		} else {
			p.evaluate(ctx, "job.system-missing", a)
		}
	}
	for _, a := range n.StrandedAllocs() {
		// A group that an earlier reconnect left empty has had its reschedule policy's say.
		if p.watching(a) != nil || p.loss(a) != "" {
			p.evaluate(ctx, "reconnect.will-stop", a)
		}
	}
	awaited := false
	for _, r := range p.revivals {
		if !r.resolved {
			p.checkOn(n, r)
		}
		awaited = awaited || !r.resolved
	}
	return awaited
}

// objection is why a system job must not be evaluated for its allocation's sake, or empty.
func (p *Poststart) objection(n *evidence.Node, a *evidence.Alloc) string {
	if old := n.Cluster.Job(a.Server.Namespace, a.Server.JobID).Outdated(); old > 0 {
		return "that would carry on its update, which has yet to replace " + text.Count(old, "allocation")
	}
	if p.watching(a) == nil && a.Server.Exited() && !p.ranUntilRestart(n, a.Server) {
		return "it was not running before the restart, and ends by itself: " + reason(a)
	}
	return ""
}

// ranUntilRestart reports whether the allocation's group may have been running here as the agent started.
func (p *Poststart) ranUntilRestart(n *evidence.Node, of *cluster.Alloc) bool {
	oldest := of.Created
	for _, a := range n.Allocs() {
		if a.Server == nil || !sameGroup(a.Server, of) {
			continue
		}
		if p.loss(a) != "" {
			return true
		}
		if a.Server.Created.Before(oldest) {
			oldest = a.Server.Created
		}
	}
	// The agent may have started up to a second later than it seems.
	return oldest.After(p.since()) && oldest.Sub(p.since()) < time.Second
}

func sameGroup(a, b *cluster.Alloc) bool {
	return a.Namespace == b.Namespace && a.JobID == b.JobID && a.Group == b.Group
}

func (p *Poststart) watching(a *evidence.Alloc) *revival {
	if i := slices.IndexFunc(p.revivals, func(r *revival) bool { return sameGroup(r.last.Server, a.Server) }); i >= 0 {
		return p.revivals[i]
	}
	return nil
}

func (p *Poststart) watch(check string, a *evidence.Alloc) *revival {
	r := p.watching(a)
	if r == nil {
		r = &revival{check: check, last: a}
		p.revivals = append(p.revivals, r)
	}
	return r
}

// leave gives up on a group, and says so once.
func (p *Poststart) leave(check string, a *evidence.Alloc, why string) {
	if r := p.watch(check, a); r.tries <= maxEvaluations {
		r.resolved, r.tries = true, maxEvaluations+1
		p.Log.Printf(LogWarning, "%s: job %s is not evaluated: %s", check, a.Server.JobID, why)
	}
}

func (p *Poststart) evaluate(ctx context.Context, check string, a *evidence.Alloc) {
	r := p.watch(check, a)
	if r.tries > maxEvaluations || r.last.ID == a.ID && time.Since(r.askedAt) < evaluationPatience {
		return
	}
	job, system := a.Server.JobID, a.Server.JobType == "system"
	r.last, r.askedAt, r.resolved = a, time.Now(), false
	if r.tries++; r.tries > maxEvaluations {
		r.resolved = true
		p.Log.Printf(LogError, "%s: job %s is still not running after %d evaluations: %s", check, job, maxEvaluations, reason(a))
		return
	}
	// Evaluating the node instead would carry on the update of every system job.
	switch err := p.Client().EvaluateJob(ctx, a.Server.Namespace, job, !system); {
	case err != nil:
		r.resolved, r.tries = true, maxEvaluations+1
		p.Log.Printf(LogError, "%s: job %s could not be evaluated: %s", check, job, err)
	case system:
		p.Log.Printf(LogNotice, "%s: had job %s evaluated (try %d of %d)", check, job, r.tries, maxEvaluations)
	default:
		p.Log.Printf(LogNotice, "%s: forced the reschedule of job %s (try %d of %d)", check, job, r.tries, maxEvaluations)
	}
}

// checkOn resolves a revival once its group runs again, or is no longer wanted.
func (p *Poststart) checkOn(n *evidence.Node, r *revival) {
	old := r.last.Server
	job := n.Cluster.Job(old.Namespace, old.JobID)
	candidates := slices.Collect(maps.Values(n.Cluster.Allocs))
	if job != nil && job.Type != "system" {
		candidates = append(candidates, job.Allocs...)
	}
	i := slices.IndexFunc(candidates, func(a *cluster.Alloc) bool {
		return sameGroup(a, old) && a.Wanted() && a.ClientStatus == "running"
	})
	if i >= 0 {
		p.Log.Printf(LogNotice, "%s: job %s is running again, as allocation %s", r.check, old.JobID, text.ShortID(candidates[i].ID))
	}
	r.resolved = i >= 0 || !n.TakesWork() || job != nil && job.Stopped
}

func (p *Poststart) logUnresolved() {
	for _, r := range p.revivals {
		if !r.resolved {
			p.Log.Printf(LogError, "%s: job %s was not yet running when the time ran out", r.check, r.last.Server.JobID)
		}
	}
}
