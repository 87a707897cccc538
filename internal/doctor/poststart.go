package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/laststart"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Poststart watches a node come back after its agent has started. It does the
// looking and the writing; a watch makes the decisions.
type Poststart struct {
	*Doctor
	Log Log
	// ServersFile, if set, is kept filled with the cluster's peers.
	ServersFile string
	Staging     Staging
	// Record may be nil.
	Record *laststart.Recorder

	changes *hookRun
	reach   node.Reach
	repairs []Repair
	// onNode says that the directory was read, and is no copy.
	onNode bool
}

// Run waits for the node to be ready and its allocations to settle, has what is
// missing placed again, and returns what became of each allocation.
func (p *Poststart) Run(ctx context.Context) (*Result, Fates, error) {
	if p.Cluster == nil {
		return nil, Fates{}, errors.New("nothing can be watched with --offline")
	}
	p.changes = p.beginHook("poststart", p.Log, p.Staging)
	p.Record = cmp.Or(p.Record, new(laststart.Recorder))
	p.Record.Begin()
	w := newWatch(time.Now(), p.Log)
	w.services.allowed = p.Staging.Allow
	err := p.follow(ctx, w)
	recordRepairs(p.Record, slices.DeleteFunc(slices.Clone(p.repairs), func(r Repair) bool { return r.Status != Failed })...)
	var result *Result
	var fates Fates
	if err == nil {
		fates, err = w.conclude(context.Cause(ctx))
	}
	if err == nil {
		for _, a := range fates.NotSurvived {
			p.Record.Lost(node.LostAlloc{AllocID: a.AllocID, Namespace: a.Namespace, Job: a.Job, Reason: a.Reason})
		}
		result = p.finishHousekeeping(ctx, Judge(w.last.Node))
	}
	run := p.changes.finish()
	p.Record.Run(run)
	if p.onNode && !p.Staging.DryRun {
		p.expire(ctx, p.Log)
	}
	if err != nil {
		return nil, Fates{}, err
	}
	result.Run, result.Repairs = run, p.repairs
	return result, fates, nil
}

// follow looks and acts until the watch is over or the time is.
func (p *Poststart) follow(ctx context.Context, w *watch) error {
	serversFile := p.ServersFile
	for next := (move{reconnect: true}); !next.done && sleep(ctx, next.pause) == nil; {
		s := p.see(ctx, next)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // the look was cut short, and those before it still count
		}
		var err error
		next, err = w.decide(s)
		if p.Record.Agent(w.agentOutcome(s), w.agentStart); err != nil {
			return err
		}
		if w.last == s && (len(s.Cluster.Peers) > 0 || next.done) {
			p.changes.refreshServers(ctx, s.Node, serversFile)
			serversFile = ""
		}
		for _, r := range next.evaluate {
			job := r.last.Server
			f := checks.Finding{Check: r.check(), Severity: checks.Warning, AllocID: r.last.ID, Namespace: job.Namespace, Job: job.JobID, Evidence: []string{},
				Message: "Its group is not running since the restart.", Fix: r.evaluation()}
			if err := p.apply(ctx, s.Node, f); err == nil || ctx.Err() == nil {
				w.evaluated(s, r, err)
			}
		}
		for _, f := range next.fix {
			p.fix(ctx, w, s.Node, f)
		}
	}
	return nil
}

// apply carries out a finding's fix if it may, and notes what became of it.
func (p *Poststart) apply(ctx context.Context, n *node.Node, f checks.Finding) error {
	proposed := gate.Propose(f.Fix.Summary, gate.Steps(f.Fix))
	err := p.changes.apply(ctx, n, gate.Origin{Check: f.Check, AllocID: f.AllocID, Job: f.Job}, proposed)
	f.Fix = cmp.Or(gate.Decide(n, proposed).Fix, proposed)
	r := Repair{Finding: f, Status: Applied, Actions: f.Fix.Actions()}
	switch _, refused := errors.AsType[refusal](err); {
	case errors.Is(err, errDryRun):
		r.Status = Planned
	case refused:
		r.Status, r.Detail = Held, err.Error()
	case err != nil:
		r.Status, r.Detail = Failed, err.Error()
	}
	// A failed fix may be tried again, and then only its last outcome counts.
	p.repairs = append(slices.DeleteFunc(p.repairs, func(earlier Repair) bool {
		return earlier.Status == Failed && earlier.Check == r.Check && earlier.AllocID == r.AllocID && earlier.Subject == r.Subject
	}), r)
	if r.Status != Failed {
		recordRepairs(p.Record, r)
	}
	return err
}

func (p *Poststart) fix(ctx context.Context, w *watch, n *node.Node, f checks.Finding) {
	switch err := p.apply(ctx, n, f); {
	case err == nil:
		w.deregistered(f, nil)
		p.Log.Printf(LogNotice, "%s: %sdeleted the registration %s", f.Check, about(f.AllocID, f.Job), f.Subject)
	case errors.Is(err, errDryRun) || !p.Staging.selects(f.Check):
		w.withheld(f)
		p.Log.Printf(LogNotice, "%s: %sthe registration %s is not deleted: %s", f.Check, about(f.AllocID, f.Job), f.Subject, err)
	default:
		w.deregistered(f, err)
	}
}

// agentOutcome is how far the agent has got, by the look that has just been decided on.
func (w *watch) agentOutcome(s *snapshot) node.AgentOutcome {
	switch {
	case s.agent == node.No && (!w.agentStart.IsZero() || s.at.Sub(w.began) >= agentTimeout):
		return node.AgentExited
	case w.last != nil && s.agent != node.No:
		return node.AgentReady
	case s.agentListens:
		return node.AgentRunning
	}
	return node.AgentUnknown
}

// see takes one look. With no server to ask it reads only state.db and the agent's process.
func (p *Poststart) see(ctx context.Context, asked move) *snapshot {
	s := &snapshot{hasToken: p.Cluster.Token != "", listsServers: len(p.Config().ServerAddrs()) > 0}
	if s.unreadable = p.reading(true, func(file *boltstate.File) (err error) {
		s.Node, err = p.Read(file)
		return err
	}); s.unreadable != nil {
		s.at = time.Now()
		return s
	}
	if p.onNode = s.Copied == ""; asked.reconnect {
		ctx, cancel := context.WithTimeout(ctx, p.RequestTimeout)
		p.reach = p.Connect(ctx, p.Request)
		cancel()
	}
	s.Live, s.Reach, p.Services = true, p.reach, gather.NoServices
	if asked.services {
		p.Services = gather.OwnServices
	}
	if began := time.Now(); p.reach.Address == "" {
		s.Link()
	} else {
		if n, _ := p.Look(ctx, p.reader(true)); n != nil {
			s.Node = n
		}
		s.took, s.withServices = time.Since(began), asked.services
		s.timedOut = s.took >= p.RequestTimeout
		s.Vault = append(s.Vault, p.AskVault(ctx, p.Request, s.vaultsToAsk())...)
	}
	p.seeAgent(ctx, s, asked.reconnect)
	s.at = time.Now()
	return s
}

func (p *Poststart) seeAgent(ctx context.Context, s *snapshot, knock bool) {
	agents, err := s.Host.Agents, error(nil)
	if !s.Host.Sources.Processes.Known() {
		agents, err = p.Host.Agents()
	}
	switch i := slices.IndexFunc(agents, func(a node.Agent) bool { return p.OwnedBy(a) || p.isConfiguredHere(a) }); {
	case i >= 0:
		s.agent = node.Yes
		s.agentStart, _ = p.Host.StartedAt(agents[i].PID)
		// A watch asks to reconnect for as long as it waits for anything.
		s.agentListens = !knock || p.Caller(p.Request).AgentListens(ctx)
	case err == nil && s.Copied == "":
		s.agent = node.No
	}
}
