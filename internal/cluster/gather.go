package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"sync"

	"github.com/hashicorp/go-version"
	"golang.org/x/sync/errgroup"
)

// Question is what to find out about a node.
type Question struct {
	NodeID string
	// AllocIDs are asked for one by one unless the node's list has them.
	AllocIDs []string
	// Namespaces must be searched for services, even if the token hides them.
	Namespaces []string
	// StoredIndex is the highest Raft index among the stored allocations.
	StoredIndex uint64
	// WantCopy picks the allocations to fetch whole.
	WantCopy func(*Alloc) bool
	// SkipServices leaves the catalog unread.
	SkipServices bool
	// Progress, if set, counts the allocations asked for by ID.
	Progress func(done, total int)
}

// gathering is a View in the making.
type gathering struct {
	*Client
	Question
	mu   sync.Mutex
	view View
}

// Gather asks the servers about a node. It fails only if they cannot even say
// whether they know it; later failures are noted in the view.
func (c *Client) Gather(ctx context.Context, q Question) (*View, error) {
	g := &gathering{Client: c, Question: q, view: View{Allocs: map[string]*Alloc{}, Gone: map[string]bool{}}}
	if err := g.node(ctx); err != nil {
		return nil, fmt.Errorf("%s %w", c.address, err)
	}
	if g.view.Node == nil {
		return &g.view, nil
	}
	var servers sync.WaitGroup
	servers.Go(func() { g.servers(ctx) })
	g.view.AllocProblem = problem(g.allocs(ctx))
	servers.Wait()
	g.view.JobProblem = problem(g.jobs(ctx))
	if q.SkipServices {
		return &g.view, nil
	}
	g.view.ServiceProblem = problem(g.services(ctx))
	if err := g.serviceOwners(ctx); g.view.ServiceProblem == "" {
		g.view.ServiceProblem = problem(err)
	}
	return &g.view, nil
}

func problem(err error) string {
	if err == nil {
		return ""
	}
	return "the server " + err.Error()
}

func (g *gathering) node(ctx context.Context) error {
	var node struct {
		ID, Name, Status, SchedulingEligibility string
		DrainStrategy                           *struct{}
		Attributes                              map[string]string
		LastAllocUpdateIndex                    *uint64
	}
	_, err := g.get(ctx, "/v1/node/"+url.PathEscape(g.NodeID), nil, &node)
	switch {
	case notFound(err, "node"):
		return nil
	case err != nil:
		return err
	case node.ID != g.NodeID:
		return errors.New("sent something other than this node's record")
	}
	g.view.Node = &Node{
		Name: node.Name, Status: node.Status, Eligible: node.SchedulingEligibility == "eligible",
		Draining: node.DrainStrategy != nil, ReportIndex: node.LastAllocUpdateIndex,
		Hostname: node.Attributes["unique.hostname"], Version: node.Attributes["nomad.version"],
	}
	return nil
}

// servers learns the peers and their release. Both only refine advice, so a
// failure leaves them empty.
func (g *gathering) servers(ctx context.Context) {
	g.view.Peers, _ = g.Peers(ctx)
	var pool struct {
		ServerRegion string
		Members      []struct {
			Status string
			Tags   map[string]string
		}
	}
	if _, err := g.get(ctx, "/v1/agent/members", nil, &pool); err != nil {
		return
	}
	var oldest *version.Version
	for _, m := range pool.Members {
		v, err := version.NewVersion(m.Tags["build"])
		if err == nil && m.Status == "alive" && m.Tags["region"] == pool.ServerRegion && (oldest == nil || v.LessThan(oldest)) {
			oldest = v
			g.view.ServerVersion = v.Core().String()
		}
	}
}

// Peers returns the RPC addresses of the region's servers, sorted.
func (c *Client) Peers(ctx context.Context) ([]string, error) {
	var peers []string
	_, err := c.get(ctx, "/v1/status/peers", nil, &peers)
	slices.Sort(peers)
	return peers, err
}

func (g *gathering) allocs(ctx context.Context) error {
	listErr := g.listAllocs(ctx)
	if errors.Is(listErr, errSilent) {
		return listErr
	}
	// ACLs filter the list without a word, so absence from it proves nothing.
	ids := slices.DeleteFunc(slices.Clone(g.AllocIDs), func(id string) bool { return g.view.Allocs[id] != nil })
	for _, id := range slices.Sorted(maps.Keys(g.view.Allocs)) {
		if g.WantCopy(g.view.Allocs[id]) {
			ids = append(ids, id)
		}
	}
	done := 0
	err := each(ctx, ids, func(ctx context.Context, id string) error {
		err := g.askAlloc(ctx, id)
		g.mu.Lock()
		defer g.mu.Unlock()
		if done++; g.Progress != nil {
			g.Progress(done, len(ids))
		}
		return err
	})
	if done < len(ids) && g.Progress != nil {
		g.Progress(len(ids), len(ids))
	}
	if g.view.AllocIndex < g.StoredIndex {
		// Only this list is sure to carry the index of the whole table.
		var first json.RawMessage
		m, _ := g.get(ctx, "/v1/allocations", url.Values{"namespace": {"*"}, "per_page": {"1"}}, &first)
		g.view.AllocIndex = max(g.view.AllocIndex, m.index)
	}
	if listErr != nil {
		return listErr
	}
	return err
}

// serviceOwners asks for the allocations that only a registration still names.
func (g *gathering) serviceOwners(ctx context.Context) error {
	var ids []string
	for _, r := range g.view.Services {
		if g.view.Allocs[r.AllocID] == nil && !g.view.Gone[r.AllocID] && !slices.Contains(ids, r.AllocID) {
			ids = append(ids, r.AllocID)
		}
	}
	return each(ctx, ids, g.askAlloc)
}

func (g *gathering) listAllocs(ctx context.Context) error {
	var visible uint64
	m, err := g.stream(ctx, "/v1/node/"+url.PathEscape(g.NodeID)+"/allocations", nil, maxListBytes, func(d *json.Decoder) error {
		if open, err := d.Token(); err != nil || open == nil {
			return err
		}
		for d.More() {
			var w struct {
				wireAlloc
				ModifyIndex uint64
			}
			if err := d.Decode(&w); err != nil {
				return err
			}
			g.view.Allocs[w.ID], visible = w.alloc(), max(visible, w.ModifyIndex)
		}
		_, err := d.Token()
		return err
	})
	g.view.AllocIndex = max(m.index, visible)
	return err
}

func (g *gathering) askAlloc(ctx context.Context, id string) error {
	var raw json.RawMessage
	m, err := g.get(ctx, "/v1/allocation/"+url.PathEscape(id), nil, &raw)
	var w wireAlloc
	if err == nil && (json.Unmarshal(raw, &w) != nil || w.ID != id) {
		err = errors.New("sent something other than the allocation asked for")
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case notFound(err, "alloc"):
		g.view.Gone[id] = true
		delete(g.view.Allocs, id)
	case replied(err, 500, "Unknown allocation"):
		return errors.New("hides an allocation: the token lacks read-job in its namespace")
	case err != nil:
		return err
	default:
		a := w.alloc()
		if g.WantCopy(a) {
			a.Copy, a.HasCopy = raw, true
		}
		g.view.Allocs[id] = a
	}
	g.view.AllocIndex = max(g.view.AllocIndex, m.index)
	return nil
}

// each calls ask for every item, a few at a time. A refusal is remembered and
// the rest go on; silence ends them all, so that a server that has gone away
// costs one timeout and not one for each item.
func each[T any](ctx context.Context, items []T, ask func(context.Context, T) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(maxRequests)
	var once sync.Once
	var refusal error
	for _, item := range items {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error {
			err := ask(groupCtx, item)
			if err != nil && !errors.Is(err, errSilent) {
				once.Do(func() { refusal = err })
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if len(items) > 0 && ctx.Err() != nil {
		return explainTransport(ctx.Err())
	}
	return refusal
}
