package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/host"
)

const (
	watchPoll = time.Second
	// agentPatience is how long an agent gets to appear, and then to open its HTTP port.
	agentPatience = 4 * time.Second
	// settlePatience is how long allocations get to run or fail. One that takes
	// longer is probably pulling an image.
	settlePatience = 20 * time.Second
	// reconnectPatience covers the scheduler's second look at an allocation that
	// has reconnected, which is when a faulty one stops it.
	reconnectPatience = 5 * time.Second
)

// Poststart watches a node come back after its agent has started.
type Poststart struct {
	*Doctor
	Log Log
	// ServersFile, if set, is kept filled with the cluster's peers.
	ServersFile string

	began, readyAt time.Time
	// agentStart is zero until the agent has been seen.
	agentStart time.Time
	// registered says that the servers have heard from this very agent.
	registered bool
	// firstStatusAt is when the node's status had last been set, at the first look.
	firstStatusAt time.Time
	revivals      []*revival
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
		p.noteRegistration(ctx, n)
		if last = n; p.revive(ctx, n) || p.unsettled(n) {
			calm = 0
		}
	}
	if last == nil {
		return nil, nil, fmt.Errorf("gave up waiting for %s: %w", waitingFor, context.Cause(ctx))
	}
	refreshServers(ctx, p.Doctor, last, p.ServersFile, p.Log)
	p.logUnresolved()
	return Judge(last), p.casualties(last), nil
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
	case n.Reach.Address == "" && i >= 0 && (len(p.Config.ServerAddrs()) == 0 || p.Cluster.AgentListens(ctx)):
		// The way to the servers is through the agent, once it has found them.
		return "the agent to reach a server", nil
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

// noteRegistration looks for the agent's first word to the servers. After a quick
// restart they call the node ready all along, even if the agent cannot reach them.
// A status that changes during the watch counts whatever the two clocks say.
func (p *Poststart) noteRegistration(ctx context.Context, n *evidence.Node) {
	if p.registered {
		return
	}
	at, err := p.Client().NodeStatusSetAt(ctx, n.Identity.ID)
	if err != nil {
		return
	}
	p.firstStatusAt = cmp.Or(p.firstStatusAt, at)
	p.registered = at.After(p.firstStatusAt) || !at.Before(p.since().Truncate(time.Second))
}

// unsettled reports whether the node has yet to show how its restore went. The
// servers' word is not enough: they call an allocation running until they hear otherwise.
func (p *Poststart) unsettled(n *evidence.Node) bool {
	ready := time.Since(p.readyAt)
	if ready >= settlePatience {
		return false
	}
	return !p.registered || slices.ContainsFunc(n.Allocs(), func(a *evidence.Alloc) bool {
		s := a.Server
		if s == nil || a.Finished() {
			return false
		}
		restoring := s.ClientStatus != "pending" && a.Alive() == evidence.No
		reconnected := !s.DisconnectedAt.IsZero() && s.Modified.After(p.since()) && ready < reconnectPatience
		return restoring || reconnected || a.Disconnected() || !s.Wanted()
	})
}

// since is the moment from which an ending is put down to the restart.
func (p *Poststart) since() time.Time {
	return cmp.Or(p.agentStart, p.began.Add(-agentPatience))
}
