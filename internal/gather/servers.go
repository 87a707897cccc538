package gather

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// maxConnect is the longest deadline that Connect uses. A longer one is the whole command's.
const maxConnect = 20 * time.Second

// sameStart is how long, before a start, a look may reuse what the last one learnt of the node as a whole.
// That is enough for the look that follows a fix, and not for the next look of a wait.
const sameStart = 3 * time.Second

// connection is the way to the servers that was last found.
type connection struct {
	catalog cluster.Catalog

	// mu lets Connect and Client be called beside a look, to keep a heartbeat.
	mu  sync.Mutex
	way *way
}

// way is the outcome of one Connect.
type way struct {
	reach node.Reach
	// client is nil if none can be used. failure is why it failed a look, if it has.
	client  *cluster.Client
	failure error
}

// Caller says how to ask on the terms of a Request, for calls such as Consul and AgentListens. It is nil when offline.
func (g *Gatherer) Caller(r Request) *cluster.Caller { return g.begin(r).caller() }

func (l *look) caller() *cluster.Caller {
	if l.Cluster == nil {
		return nil
	}
	return &cluster.Caller{Options: l.Cluster, Agent: l.config, RequestTimeout: l.RequestTimeout, Locked: l.Access == Held, AnyServer: l.Watching}
}

// Connect looks for a leader afresh. Later looks use what it found. It may take
// until ctx's deadline if that is within 20 s, and else twice a request's timeout.
func (g *Gatherer) Connect(ctx context.Context, r Request) node.Reach { return g.begin(r).connect(ctx) }

func (l *look) connect(ctx context.Context) node.Reach {
	if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) > maxConnect {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 2*l.RequestTimeout)
		defer cancel()
	}
	// The TLS files may be on a mount that hangs.
	waiting, cancel := withExtraTime(ctx)
	defer cancel()
	found, err := start(func() (found way) {
		found.client, found.reach = cluster.Connect(ctx, l.caller())
		return found
	}).Wait(waiting)
	if err != nil {
		found.reach.Problem = err.Error()
	} else if found.client != nil {
		found.client = l.adopt(ctx, found.client)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.way = &found
	return found.reach
}

// adopt returns a client that asks on the terms of this look.
func (l *look) adopt(ctx context.Context, client *cluster.Client) *cluster.Client {
	caller := l.caller()
	caller.AgentRuns = client.ThroughAgent() && l.agentRuns(ctx)
	return client.For(caller)
}

// Client is the way to the servers that Connect found, or nil. It asks on the terms of the latest Connect or Look.
func (g *Gatherer) Client() *cluster.Client {
	_, now := g.lastWay()
	return now.client
}

// lastWay returns the latest way, or nil, and what it holds now.
func (c *connection) lastWay() (latest *way, now way) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.way != nil {
		now = *c.way
	}
	return c.way, now
}

func (c *connection) update(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

// agentRuns reports whether this client's agent is seen to run now.
func (l *look) agentRuns(ctx context.Context) bool {
	ctx, cancel := machine.Share(ctx, 2, l.RequestTimeout)
	defer cancel()
	return l.agent.Runs(ctx)
}

// findServers notes how the servers can be reached. It needs nothing of the host.
func (l *look) findServers(ctx context.Context, _ *node.Node) facts {
	latest, now := l.lastWay()
	if latest == nil {
		ctx, cancel := context.WithTimeout(ctx, 2*l.RequestTimeout)
		defer cancel()
		now.reach = l.connect(ctx)
	}
	return func(n *node.Node) { n.Reach = now.reach }
}

// askServers asks about every allocation that state.db or the host names.
func (l *look) askServers(ctx context.Context, asked *node.Node) facts {
	if latest, now := l.lastWay(); now.client != nil {
		client := l.adopt(ctx, now.client)
		l.update(func() { latest.client = client })
		if asked.Identity.ID != "" {
			failure := l.askClient(ctx, client, now.failure, asked)
			l.update(func() { latest.failure = failure })
		}
	}
	return func(n *node.Node) {
		n.Reach, n.Cluster, n.ClusterProblem = asked.Reach, asked.Cluster, asked.ClusterProblem
		n.Vault, n.ConsulClusters = asked.Vault, asked.ConsulClusters
	}
}

// askClient returns why the servers could not be asked. A server that has failed once is not waited for again before the next Connect.
func (l *look) askClient(ctx context.Context, client *cluster.Client, failure error, n *node.Node) error {
	if failure == nil {
		n.Link()
		n.Cluster, failure = client.Gather(ctx, l.question(n))
	}
	if n.Cluster != nil && !l.Watching {
		l.lookForRescue(ctx, client, n)
		if n.Copied == "" && node.ConsulTokensStored.In(n.ClientVersion()) == node.No {
			// Any stored token is from before a downgrade.
			l.askMoreConsul(ctx, n, n.ConsulClustersInUse(false))
		}
	}
	n.Reach.SecretRefused = l.Cluster.SecretRefused() && (n.Cluster == nil || n.Cluster.Node != nil)
	if failure != nil {
		n.ClusterProblem, n.Reach.Refused = failure.Error(), cluster.IsRefusal(failure)
	} else if n.MayBeClone() && l.agentRuns(ctx) {
		// Without the lock, this node's agent may have started since the host was read.
		n.Cluster.OtherAgent, n.Cluster.OtherAgentDetail = node.OtherAgentNotAsked, ""
	}
	return failure
}

func (l *look) question(n *node.Node) cluster.Question {
	mayRun := n.Live && !n.Host.Sources.Processes.Known() || slices.ContainsFunc(n.Host.Agents, l.agent.Owns)
	q := cluster.Question{
		NodeID: n.Identity.ID, StoredIndex: n.StoredIndex(), AgentStopped: n.Copied == "" && !mayRun,
		StoredVolumes: n.State.VolumeNames, AllocIDs: slices.Clone(l.Follow), JobsOf: l.Follow,
		Stored: map[string]cluster.StoredServices{}, SkipServices: l.Services == NoServices, Progress: l.counter("asking the server"),
	}
	if l.Services == WholeCatalog {
		q.Catalog = &l.catalog
	}
	switch {
	case l.Hurried:
		q.ServicesOf, q.MaxAge = cluster.OfFinished, sameStart
	case l.Watching:
		q.ServicesOf, q.Except, q.Brief = cluster.OfStarted, map[string]bool{}, true
		if l.NodeIsBack {
			q.MaxAge = node.SettleTime
		}
		for _, a := range n.State.Allocs {
			// Until the agent has a deferred job back, its registrations show nothing.
			q.Except[a.ID] = l.Registered[a.ID] || len(a.DeferredServices) > 0
		}
	}
	for _, a := range n.AllAllocs() {
		if uuid.Is(a.ID) {
			q.AllocIDs = append(q.AllocIDs, a.ID)
		}
		if a.Local != nil && a.Local.Usable {
			names := slices.Clone(a.Local.DeferredServices)
			for _, service := range a.Services("nomad") {
				names = append(names, service.Name)
			}
			q.Stored[a.ID] = cluster.StoredServices{Namespace: a.Local.Namespace, Names: names}
		}
	}
	q.Compare = l.records.Differences
	q.WantCopy = func(copy *node.ServerAlloc) bool {
		if l.Watching {
			return false
		}
		if l.CopyOf != "" && strings.HasPrefix(copy.ID, strings.ToLower(l.CopyOf)) {
			return true
		}
		if a := n.Alloc(copy.ID); a != nil && a.Local != nil {
			return a.NeedsServerCopy() || len(copy.Differences) > 0 || !copy.Finished() && (len(a.BadRecords) > 0 || a.HasLooseTask() || a.MayRereadSecrets())
		}
		return copy.NodeID == n.Identity.ID && !copy.Finished()
	}
	return q
}
