package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sourcegraph/conc/pool"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/cluster/httpapi"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Question is what to find out about a node.
type Question struct {
	NodeID string
	// AllocIDs are asked for by ID unless the node's list has them.
	AllocIDs []string
	// JobsOf are allocations whose jobs are read, with all their allocations, whatever their state.
	JobsOf []string
	// StoredIndex is the highest Raft index among the stored allocations.
	StoredIndex uint64
	// WantCopy picks the allocations to fetch whole.
	WantCopy func(*node.ServerAlloc) bool
	// Compare, if set, names the fields in which a stored allocation is not the one that was sent.
	Compare func(allocID string, sent []byte) []string
	// AgentStopped says that no agent runs under the ID here, so any that answers is another.
	AgentStopped bool

	// MaxAge is how old an earlier Gather's answer may be, for the node's record, the IDs and volumes that the node
	// has, and the absence of another agent. What is said of each allocation, job and service is always new,
	// and so is all the rest if an allocation has been stopped, disconnected or forgotten since.
	MaxAge time.Duration
	// Brief leaves out what does not change as an agent starts: the servers' addresses
	// and release, the volumes' own records, and whether the node's credentials are accepted.
	Brief bool

	// StoredVolumes are the dynamic host volumes in state.db.
	StoredVolumes []boltstate.VolumeName

	// Stored has the Nomad services of each allocation that state.db can tell of.
	Stored map[string]StoredServices
	// Catalog, if set, has the whole catalog searched, and remembers what that found.
	// Otherwise only the names of the node's own allocations are asked for.
	Catalog *Catalog
	// ServicesOf and Except narrow that. Those in Except are left out unless they have finished.
	ServicesOf ServicesOf
	Except     map[string]bool
	// SkipServices leaves the catalog unread.
	SkipServices bool

	// Progress, if set, counts the allocations asked for by ID.
	Progress func(done, total int)
}

// gathering is a node.Cluster in the making.
type gathering struct {
	*Client
	Question
	// routes are those that are worth trying, best first.
	routes []route
	// listed are the IDs that the node's own list gave.
	listed []string

	mu   sync.Mutex
	view node.Cluster
}

// Gather asks the servers about a node. It fails only if they cannot even say
// whether they know it; later failures are noted in the view.
func (c *Client) Gather(ctx context.Context, q Question) (*node.Cluster, error) {
	last, reused := c.learnt.node.within(q.MaxAge)
	record, routes, err := last.record, c.routes(), error(nil)
	if !reused {
		// Nothing older than the node's record is used with it.
		q.MaxAge = 0
		c.learnt.node.forget()
		record, routes, err = c.readNode(ctx, q.NodeID)
	}
	if err != nil {
		return nil, fmt.Errorf("%s %w", c.address, err)
	}
	g := &gathering{Client: c, Question: q, routes: routes, view: node.Cluster{
		Allocs: map[string]*node.ServerAlloc{}, Gone: map[string]bool{}, OtherAgent: node.OtherAgentNotAsked,
	}}
	if record == nil {
		g.view.Credentials = g.judgeCredentials(ctx)
		return &g.view, nil
	}
	g.view.Node = record.node()
	if !q.Brief {
		// The servers' addresses and release only refine advice, so a failure leaves them empty.
		servers, _ := c.listServers(ctx)
		g.view.Peers, g.view.ServerVersion = servers.reached, servers.version
	}

	g.view.AllocProblem = problem(g.allocs(ctx))
	switch {
	case reused && g.hasEndingsBeyond(last.ended):
		// The cause may be a drain, a missed heartbeat or a restored snapshot, which only new answers show.
		q.MaxAge = 0
		return c.Gather(ctx, q)
	// If the operator was denied, a later Gather needs to learn the order of the routes too.
	case !reused && g.view.AllocProblem == "" && (c.http == nil || routes[0] == route(c.http)):
		c.learnt.node.keep(nodeAnswer{record, g.endings()})
	}
	g.view.Credentials = g.judgeCredentials(ctx)
	g.volumes(ctx, record)
	g.view.JobProblem = g.problem(g.jobs(ctx), &g.view.WantsToken.Jobs)
	if !q.SkipServices {
		g.view.ServiceProblem = g.problem(g.services(ctx), &g.view.WantsToken.Services)
		g.view.ServiceProblem = cmp.Or(g.view.ServiceProblem, problem(g.serviceOwners(ctx)))
	}
	g.describeCopies()
	return &g.view, nil
}

func problem(err error) string {
	if err == nil {
		return ""
	}
	return fromServer(err).Error()
}

// problem words a failure, unless all that it shows is that the node's own
// credentials do not go that far. That is no fault, and only sets wantsToken.
func (g *gathering) problem(err error, wantsToken *bool) string {
	if isDenied(err) && g.options.Token == "" && slices.ContainsFunc(g.routes, func(r route) bool { return g.nodeToken(r) != "" }) {
		*wantsToken = true
		return ""
	}
	return problem(err)
}

// each calls ask for every item, a few at a time. A refusal is remembered and
// the rest go on; silence ends them all, so that a server that has gone away
// costs one timeout and not one for each item.
func each[T any](ctx context.Context, items []T, ask func(context.Context, T) error) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	var mu sync.Mutex
	var failure error
	workers := pool.New().WithMaxGoroutines(maxRequests)
	for _, item := range items {
		if ctx.Err() != nil {
			break
		}
		workers.Go(func() {
			err := ask(ctx, item)
			mu.Lock()
			defer mu.Unlock()
			if failure = worse(failure, err); errors.Is(err, errSilent) {
				giveUp(err)
			}
		})
	}
	workers.Wait()
	if len(items) > 0 && ctx.Err() != nil {
		return worse(failure, httpapi.Explain(ctx.Err()))
	}
	return failure
}
