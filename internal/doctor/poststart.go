package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/text"
)

const (
	watchPoll = time.Second
	// agentPatience is how long an agent gets to appear, and then to open its HTTP port.
	agentPatience = 4 * time.Second
	// settlePatience is how long allocations get to run or fail. One that takes
	// longer is probably pulling an image.
	settlePatience = 20 * time.Second
	// maxEvaluations allows for the first replacements failing as the original did.
	maxEvaluations = 4
	// evaluationPatience is how long an evaluation gets to place something.
	evaluationPatience = 5 * time.Second
)

// Poststart watches a node come back after its agent has started.
type Poststart struct {
	*Doctor
	Log Log

	began, readyAt time.Time
	// agentStart is zero until the agent has been seen.
	agentStart time.Time
	revivals   []*revival
}

// revival is a group that is being brought back.
type revival struct {
	check string
	// last is the newest allocation that was found failed or stopped.
	last     *evidence.Alloc
	tries    int
	askedAt  time.Time
	resolved bool
}

// Casualty is an allocation that did not survive the restart.
type Casualty struct {
	AllocID   string `json:"alloc_id"`
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	Reason    string `json:"reason"`
}

// Run waits for the node to be ready and its allocations to settle, has what is
// missing placed again, and returns what did not survive.
func (p *Poststart) Run(ctx context.Context) (*Result, []Casualty, error) {
	if p.Cluster == nil {
		return nil, nil, errors.New("nothing can be watched with --offline")
	}
	p.began, p.SkipServices = time.Now(), true
	var last *evidence.Node
	waitingFor, calm := "the agent", 0
	// Two calm looks in a row, since a failure takes a moment to reach the servers.
	for pause := time.Duration(0); calm < 2 && sleep(ctx, pause) == nil; pause = watchPoll {
		if waitingFor != "" {
			p.Connect(ctx)
		}
		n, err := p.look(ctx, true)
		if ctx.Err() != nil {
			break
		}
		if err == nil {
			waitingFor, err = p.awaited(ctx, n)
		}
		if err != nil {
			return nil, nil, err
		}
		if calm++; waitingFor != "" {
			calm = 0
			continue
		}
		if last = n; p.revive(ctx, n) || p.unsettled(n) {
			calm = 0
		}
	}
	if last == nil {
		return nil, nil, fmt.Errorf("gave up waiting for %s: %w", waitingFor, context.Cause(ctx))
	}
	return Judge(last), p.conclude(last), nil
}

// awaited is what must still happen before the node can be judged. It is an
// error if waiting cannot help.
func (p *Poststart) awaited(ctx context.Context, n *evidence.Node) (string, error) {
	patient := time.Since(p.began) < agentPatience
	i := slices.IndexFunc(n.Host.Agents, func(a host.Agent) bool { return p.Holds(a) || p.isConfiguredHere(a) })
	if i >= 0 && p.agentStart.IsZero() {
		p.agentStart, _ = p.Host.StartedAt(n.Host.Agents[i].PID)
	}
	switch {
	case n.Reach.Refused && n.Reach.Outage == "":
		return "", errors.New("cannot watch the node: " + n.Distrust())
	case i < 0 && n.Host.Sources.Processes.Known() && n.Copied == "" && !patient:
		return "", errors.New("the agent is not running")
	case patient && (i < 0 || !p.Cluster.AgentListens(ctx)):
		return "the agent", nil
	case n.Reach.Outage != "":
		return "a leader", nil
	case n.Reach.Address == "" && !patient:
		return "", errors.New("cannot watch the node: " + n.Distrust())
	case n.Cluster != nil && n.Cluster.Node != nil && n.Distrust() != "":
		return "", errors.New("cannot watch the node: " + n.Distrust())
	case n.Distrust() != "" || n.Cluster.Node.Status != "ready":
		return "the node to be ready", nil
	}
	if p.readyAt.IsZero() {
		p.readyAt = time.Now()
	}
	return "", nil
}

// unsettled reports whether an allocation has yet to show how its restore went.
// The servers' word is not enough: they call it running until they hear otherwise.
func (p *Poststart) unsettled(n *evidence.Node) bool {
	return time.Since(p.readyAt) < settlePatience && slices.ContainsFunc(n.Allocs(), func(a *evidence.Alloc) bool {
		if a.Server == nil || a.Finished() {
			return false
		}
		restored := a.Server.ClientStatus != "pending" && a.Server.Wanted() && a.Alive() == evidence.No
		return restored || a.Disconnected() || !a.Server.Wanted()
	})
}

// revive has missing groups placed, and reports whether any is still awaited.
func (p *Poststart) revive(ctx context.Context, n *evidence.Node) bool {
	for _, a := range n.UnreplacedSystemAllocs() {
		p.evaluate(ctx, "job.system-missing", a)
	}
	for _, a := range n.StrandedAllocs() {
		// A group that an earlier reconnect left empty has had its reschedule policy's say.
		if p.watching(a) != nil || a.Server.Modified.After(p.since()) {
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

func sameGroup(a, b *cluster.Alloc) bool {
	return a.Namespace == b.Namespace && a.JobID == b.JobID && a.Group == b.Group
}

func (p *Poststart) watching(a *evidence.Alloc) *revival {
	if i := slices.IndexFunc(p.revivals, func(r *revival) bool { return sameGroup(r.last.Server, a.Server) }); i >= 0 {
		return p.revivals[i]
	}
	return nil
}

func (p *Poststart) evaluate(ctx context.Context, check string, a *evidence.Alloc) {
	r := p.watching(a)
	if r == nil {
		r = &revival{check: check, last: a}
		p.revivals = append(p.revivals, r)
	}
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
	err := p.Client().EvaluateJob(ctx, a.Server.Namespace, job, !system)
	if err != nil && system {
		// A token may have node write and not submit-job.
		err = p.Client().EvaluateNode(ctx, a.Server.NodeID)
	}
	switch {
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

// since is the moment from which an ending is put down to the restart.
func (p *Poststart) since() time.Time {
	return cmp.Or(p.agentStart, p.began.Add(-agentPatience))
}

func (p *Poststart) conclude(n *evidence.Node) []Casualty {
	for _, r := range p.revivals {
		if !r.resolved {
			p.Log.Printf(LogError, "%s: job %s was not yet running when the time ran out", r.check, r.last.Server.JobID)
		}
	}
	casualties, running := []Casualty{}, 0
	for _, a := range n.Allocs() {
		if a.Server != nil && a.Server.Wanted() && a.Server.ClientStatus == "running" {
			running++
		}
		if why := p.loss(a); why != "" {
			casualties = append(casualties, Casualty{a.ID, a.Server.Namespace, a.Server.JobID, why})
			p.Log.Printf(LogWarning, "%sdid not survive the restart: %s", about(a.ID, a.Server.JobID), why)
		}
	}
	p.Log.Printf(LogInfo, "the node is ready, with %s running; %d did not survive the restart", text.Count(running, "allocation"), len(casualties))
	return casualties
}

// loss is why an allocation from before the start has ended since, or empty if it has not.
func (p *Poststart) loss(a *evidence.Alloc) string {
	s := a.Server
	if s == nil || s.Created.After(p.since()) || s.ClientStatus == "complete" && s.DesiredStatus == "run" {
		return ""
	}
	if s.Wanted() {
		if s.ClientStatus == "running" && a.Alive() == evidence.No {
			return "the server shows it as running, but nothing of it is alive"
		}
		return ""
	}
	ended := !a.Finished()
	for _, t := range s.Tasks {
		ended = ended || t.FinishedAt.After(p.since())
	}
	if a.Local != nil {
		for _, t := range a.Local.Tasks {
			ended = ended || t.FinishedAt.After(p.since())
		}
	}
	if !ended {
		return ""
	}
	return reason(a)
}

func reason(a *evidence.Alloc) string {
	var causes []string
	for _, t := range a.Server.Tasks {
		if t.Failed && t.Cause != "" {
			causes = append(causes, "task "+t.Name+": "+t.Cause)
		}
	}
	switch s := a.Server; {
	case s.ClientStatus == "lost":
		return "the servers marked it lost while the node was away"
	case len(causes) > 0:
		return strings.Join(causes, "; ")
	case s.ClientStatus == "failed":
		return "it failed; see " + text.Command("nomad", "alloc", "status", "-namespace="+s.Namespace, a.ID)
	case !s.DisconnectedAt.IsZero():
		return "the scheduler stopped it as the node reconnected"
	}
	return "the servers had stopped it"
}
