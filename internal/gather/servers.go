package gather

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// maxConnect is the longest deadline that Connect takes as meant for it.
const maxConnect = 20 * time.Second

// connection is how the servers are asked, and the way to them that was last found.
type connection struct {
	// Locked says that the caller holds the exclusive lock on state.db or, if there is
	// none, has seen no agent. It allows the calls that stand in for the agent's connection.
	Locked bool
	// OwnServices asks only for the service names of this node's allocations,
	// instead of searching the whole catalog once.
	OwnServices bool
	// CopyOf, if set, is the start of the ID of an allocation to fetch whole, however sound its record looks.
	CopyOf string

	wired   sync.Once
	catalog cluster.Catalog

	// mu lets Connect and Client be called beside a Gather, to keep a heartbeat.
	mu      sync.Mutex
	client  *cluster.Client
	reach   *node.Reach
	failure error
	records boltstate.AllocRecords
}

// Connect looks for a leader afresh. Gather then uses what it found. It may take
// until ctx's deadline if that is within 20 s, and else twice a request's timeout.
func (g *Gatherer) Connect(ctx context.Context) node.Reach {
	g.wired.Do(func() {
		g.Cluster.Locked = func() bool { return g.Locked }
		g.Cluster.AgentRuns = g.agentRuns
	})
	if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) > maxConnect {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, 2*g.Cluster.RequestTimeout)
		defer cancel()
	}
	client, reach := cluster.Connect(ctx, g.Cluster)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.client, g.reach, g.failure = client, &reach, nil
	return reach
}

// Client is the way to the servers that Connect found, or nil.
func (g *Gatherer) Client() *cluster.Client {
	client, _, _ := g.last()
	return client
}

func (c *connection) last() (*cluster.Client, *node.Reach, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.client, c.reach, c.failure
}

func (g *Gatherer) agentRuns() bool {
	agents, _ := g.Host.Agents()
	return slices.ContainsFunc(agents, g.OwnedBy)
}

// findServers notes how the servers can be reached. It needs nothing of the host.
func (g *Gatherer) findServers(ctx context.Context, n *node.Node) {
	if _, reach, _ := g.last(); reach != nil {
		n.Reach = *reach
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*g.Cluster.RequestTimeout)
	defer cancel()
	n.Reach = g.Connect(ctx)
}

// askServers asks about every allocation that state.db or the host names.
func (g *Gatherer) askServers(ctx context.Context, n *node.Node) {
	client, _, failure := g.last()
	if n.Offline || client == nil || n.Identity.ID == "" {
		return
	}
	// A server that has failed once is not waited for again before the next Connect.
	if failure == nil {
		n.Link()
		n.Cluster, failure = client.Gather(ctx, g.question(n))
	}
	if n.Cluster != nil {
		g.lookForRescue(ctx, n)
	}
	n.Reach.SecretRefused = g.Cluster.SecretRefused() && (n.Cluster == nil || n.Cluster.Node != nil)
	if failure != nil {
		n.ClusterProblem, n.Reach.Refused = failure.Error(), cluster.IsRefusal(failure)
		g.mu.Lock()
		defer g.mu.Unlock()
		if g.client == client {
			g.failure = failure
		}
	} else if n.MayBeClone() && g.agentRuns() {
		// Without the lock, this node's agent may have started since the host was read.
		n.Cluster.OtherAgent, n.Cluster.OtherAgentDetail = node.OtherAgentNotAsked, ""
	}
}

func (g *Gatherer) question(n *node.Node) cluster.Question {
	mayRun := n.Live && !n.Host.Sources.Processes.Known() || slices.ContainsFunc(n.Host.Agents, g.OwnedBy)
	q := cluster.Question{
		NodeID: n.Identity.ID, StoredIndex: n.StoredIndex(), AgentStopped: n.Copied == "" && !mayRun,
		StoredVolumes: n.State.VolumeNames,
		Stored:        map[string]cluster.StoredServices{}, SkipServices: g.SkipServices, Progress: g.Counter("asking the server"),
	}
	if !g.OwnServices {
		q.Catalog = &g.catalog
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
	q.Compare = g.storedRecords().Differences
	q.WantCopy = func(copy *node.ServerAlloc) bool {
		if g.CopyOf != "" && strings.HasPrefix(copy.ID, strings.ToLower(g.CopyOf)) {
			return true
		}
		if a := n.Alloc(copy.ID); a != nil && a.Local != nil {
			return a.NeedsServerCopy() || len(copy.Differences) > 0 || !copy.Finished() && (len(a.BadRecords) > 0 || a.HasLooseTask() || a.MayRereadSecrets())
		}
		return copy.NodeID == n.Identity.ID && !copy.Finished()
	}
	return q
}
