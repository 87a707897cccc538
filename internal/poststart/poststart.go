// Package poststart watches a node come back after its agent has started. This file does the looking
// and the writing, through the loop's session; a watch makes the decisions.
package poststart

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/laststart"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/pause"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/serversfile"
)

// requestTimeout is the time for each request. The agent is running by now, so a slow server costs the node nothing.
const requestTimeout = 5 * time.Second

// Options are what poststart has beside those of any repair.
type Options struct {
	// ServersFile, if set, is kept filled with the cluster's peers.
	ServersFile string
	// Record may be nil.
	Record *laststart.Recorder
}

// hook is one run of poststart.
type hook struct {
	*doctor.Session
	Options

	// onNode says that the directory was read, and is no copy.
	onNode bool
	// process is the agent as it was last seen, or zero.
	process node.Agent
}

// Run waits for the node to be ready and its allocations to settle, has what is
// missing placed again, and returns what became of each allocation.
func Run(ctx context.Context, d *doctor.Doctor, repair doctor.Options, o Options) (*result.Result, result.Fates, error) {
	if d.Cluster == nil {
		return nil, result.Fates{}, errors.New("nothing can be watched with --offline")
	}
	p := &hook{Options: o}
	p.Record = cmp.Or(p.Record, new(laststart.Recorder))
	repair.Command, repair.Policy.SafeOnly, repair.Policy.AgentRuns = "poststart", true, true
	repair.OnOutcome = func(repairs []result.Repair) { p.Log.Repairs(p.Record, repairs) }
	p.Session = d.Begin(repair)
	p.Next.Access, p.Next.Services, p.Next.Budget, p.Next.RequestTimeout = gather.Beside, gather.OwnServices, 3*requestTimeout, requestTimeout
	p.Next.Watching = true
	p.Record.Begin()
	defer p.expire(ctx)

	found, fates, err := p.watch(ctx)
	run, unfinished := p.Finish()
	if p.Record.Run(run); unfinished != nil {
		p.Log.Printf(logs.Warning, "the journal of this run could not be completed: %s", unfinished)
	} else if p.UntilReboot {
		p.Log(logs.Warning, result.KeptUntilReboot)
	}
	return found, fates, err
}

func (p *hook) watch(ctx context.Context) (*result.Result, result.Fates, error) {
	w := newWatch(time.Now(), p.Log)
	err := p.follow(ctx, w)
	logs.Record(p.Record, slices.DeleteFunc(slices.Clone(p.Done), func(r result.Repair) bool { return r.Status != result.Failed })...)
	var fates result.Fates
	if err == nil {
		fates, err = w.conclude(context.Cause(ctx))
	}
	if err != nil {
		w.recordOwnFates(p.Record)
		return nil, result.Fates{}, err
	}
	w.recordFates(p.Record, fates)
	p.Next.Registered = w.services.registered
	return p.lastFixes(ctx, result.Of(w.last.Node)), fates, nil
}

// follow looks and acts until the watch is over or the time is.
func (p *hook) follow(ctx context.Context, w *watch) error {
	serversFile := p.ServersFile
	for next := (move{reconnect: true}); !next.done && pause.For(ctx, next.pause) == nil; {
		s := p.see(ctx, w, next)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // the look was cut short, and those before it still count
		}
		var err error
		next, err = w.decide(s)
		if p.Record.Agent(w.agentOutcome(s), p.process); err != nil {
			return err
		}
		if serversFile != "" && w.last == s && (next.done || p.knowsPeers(ctx)) {
			serversfile.Refresh(ctx, p.Session, s.Node, serversFile)
			serversFile = ""
		}
		for _, r := range next.evaluate {
			job := r.last.Server
			f := checks.Finding{Check: r.check(), Severity: checks.Warning, AllocID: r.last.ID, Namespace: job.Namespace, Job: job.JobID, Evidence: []string{},
				Message: "Its group is not running since the restart.", Fix: r.evaluation()}
			if err := p.propose(ctx, s.Node, f); err == nil || ctx.Err() == nil {
				w.evaluated(s, r, err)
			}
		}
		for _, f := range next.fix {
			p.deregister(ctx, w, s.Node, f)
		}
		if next.fixNetworks && !p.DryRun {
			p.Next.Registered = maps.Clone(w.services.registered)
			p.fixNetworks(ctx, result.Of(s.Node))
		}
	}
	return nil
}

// propose applies a finding's fix if it may. A failure is recorded only at the end, since it may be tried again.
func (p *hook) propose(ctx context.Context, n *node.Node, f checks.Finding) error {
	err := p.Propose(ctx, n, f)
	if r := p.Done[len(p.Done)-1]; r.Status != result.Failed {
		logs.Record(p.Record, r)
	}
	return err
}

func (p *hook) deregister(ctx context.Context, w *watch, n *node.Node, f checks.Finding) {
	err := p.propose(ctx, n, f)
	switch _, refused := errors.AsType[doctor.Refusal](err); {
	case refused:
		w.withheld(f)
		p.Log.Printf(logs.Notice, "%s: %sthe registration %s is not deleted: %s", f.Check, logs.About(f.AllocID, f.Job), f.Subject, err)
		return
	case err == nil:
		p.Log.Printf(logs.Notice, "%s: %sdeleted the registration %s", f.Check, logs.About(f.AllocID, f.Job), f.Subject)
	}
	w.deregistered(f, err)
}

// expire deletes old runs, also after a watch that has used up its time.
func (p *hook) expire(ctx context.Context) {
	if !p.onNode || p.DryRun {
		return
	}
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), doctor.ExpiryInAHurry)
		defer cancel()
	}
	if err := p.Expire(ctx, p.UpSince(ctx)); err != nil {
		p.Log.Printf(logs.Warning, "an old run could not be deleted: %s", err)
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

// see takes one look. With no server to ask, or no reason to ask one yet, it reads only state.db and the agent's process.
func (p *hook) see(ctx context.Context, w *watch, asked move) (s *snapshot) {
	s, r := &snapshot{hasToken: p.Cluster.Token != "", listsServers: len(p.Config().ServerAddrs()) > 0}, p.Next
	defer func() { s.at = time.Now() }()
	r.NodeIsBack, r.Registered = w.registered && w.waitingFor == "", maps.Clone(w.services.registered)
	if !asked.services {
		r.Services = gather.NoServices
	}
	if asked.reconnect && !p.reconnect(ctx, w, s) {
		return s
	}
	began := time.Now()
	if s.Node, s.unreadable = p.Gatherer.Look(ctx, r); s.unreadable != nil {
		return s
	}
	s.took, s.withServices = time.Since(began), asked.services
	s.timedOut = s.took >= r.RequestTimeout
	s.Vault = append(s.Vault, p.AskVault(ctx, r, s.vaultsToAsk())...)
	s.ConsulClusters = append(s.ConsulClusters, p.AskConsul(ctx, r, s.consulsToAsk())...)
	if !asked.reconnect {
		p.seeAgent(ctx, w, s)
	}
	return s
}

// reconnect reports whether there is a server to ask. If not, it leaves in s all that can be seen without one.
func (p *hook) reconnect(ctx context.Context, w *watch, s *snapshot) bool {
	// This also gives the search for a leader the node's credentials.
	if s.Node, s.unreadable = p.ReadState(ctx, p.Next); s.unreadable != nil {
		return false
	}
	p.onNode = s.Copied == ""
	p.seeAgent(ctx, w, s)
	if s.at = time.Now(); !w.tooEarly(s) {
		ctx, cancel := context.WithTimeout(ctx, p.Next.RequestTimeout)
		defer cancel()
		s.Reach = p.Connect(ctx, p.Next)
	}
	s.Link()
	return s.Reach.Address != ""
}

// knowsPeers reports whether the servers' addresses can be had now.
func (p *hook) knowsPeers(ctx context.Context) bool {
	peers, _ := p.Client().ServerAddrs(ctx) // Refresh says why not, once the watch is over.
	return len(peers) > 0
}

// seeAgent looks for the agent's process. It tries the agent's port only while the watch waits for something, since a TLS agent logs each try.
func (p *hook) seeAgent(ctx context.Context, w *watch, s *snapshot) {
	switch process, found, unseen := p.Agent.Process(ctx); {
	case found:
		s.agent, s.agentStart, p.process = node.Yes, process.Started, process
		s.taskAPIs = processes.TaskAPIs(&p.Host.Host, process.PID)
		s.agentListens = w.waitingFor == "" || p.Caller(p.Next).AgentListens(ctx)
	case unseen == nil && s.Copied == "":
		s.agent = node.No
	}
}
