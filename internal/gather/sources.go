package gather

import (
	"context"
	"time"

	"github.com/sourcegraph/conc"

	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// source is how one kind of evidence is read. Package node declares, under the same
// names, what it provides and when its absence matters.
type source struct {
	// names are those of the declarations that it serves.
	names []string
	// last says that it asks about what the others found, so it starts when they have ended.
	last bool
	// when reports whether it is to be read at all.
	when func(*Gatherer, *node.Node) bool
	// read returns by the time ctx ends. Others run beside it, so it touches
	// only its own facts, and reads only those that Read found.
	read func(*Gatherer, context.Context, *node.Node)
	// fail drops its facts, and records why they are unknown.
	fail func(*node.Node, error)
}

var sources = []source{
	{
		names: host.SourceNames(),
		when:  func(_ *Gatherer, n *node.Node) bool { return n.Copied == "" },
		read:  (*Gatherer).observe,
		fail:  func(n *node.Node, err error) { n.Host = *host.Unseen(err) },
	},
	{
		names: []string{"consul"},
		when:  func(g *Gatherer, n *node.Node) bool { return !n.Offline && !g.SkipServices },
		read:  func(g *Gatherer, ctx context.Context, n *node.Node) { n.Consul, n.ConsulProblem = g.askConsul(ctx) },
		fail:  func(n *node.Node, err error) { n.Consul, n.ConsulProblem = nil, err.Error() },
	},
	{
		names: []string{"vault"},
		when:  func(_ *Gatherer, n *node.Node) bool { return !n.Offline && n.Copied == "" },
		read:  func(g *Gatherer, ctx context.Context, n *node.Node) { n.Vault = g.AskVault(ctx, n.VaultClusters()) },
		fail:  func(n *node.Node, err error) { n.Vault = []node.Vault{{Problem: err.Error()}} },
	},
	{
		names: []string{"config"},
		when:  func(g *Gatherer, n *node.Node) bool { return n.Copied == "" && g.Host.Root == "" },
		read:  (*Gatherer).readConfigNeeds,
		fail:  func(n *node.Node, err error) { n.ConfigNeeds = node.ConfigNeeds{Reading: machine.ReadingOf(err)} },
	},
	{last: true, when: wantsUsage, read: (*Gatherer).measureUsage, fail: func(n *node.Node, _ error) { n.Usage = nil }},
	{names: []string{"server"}, when: online, read: (*Gatherer).findServers, fail: failServers},
	{names: []string{"server", "services"}, last: true, when: online, read: (*Gatherer).askServers, fail: failServers},
}

func online(_ *Gatherer, n *node.Node) bool { return !n.Offline }

func failServers(n *node.Node, err error) {
	n.Cluster, n.ClusterProblem = nil, err.Error()
	if n.Reach.Address == "" {
		n.Reach.Problem = err.Error()
	}
}

// Gather adds what the host and the servers say to a Node from Read.
// A source that panics is unknown, like one that cannot be reached.
func (g *Gatherer) Gather(ctx context.Context, n *node.Node) { g.gather(ctx, n, sources) }

func (g *Gatherer) gather(ctx context.Context, n *node.Node, sources []source) {
	ctx, cancel := context.WithTimeout(ctx, g.Budget)
	defer cancel()
	for _, last := range []bool{false, true} {
		var wg conc.WaitGroup
		for _, s := range sources {
			if s.last != last || !s.when(g, n) {
				continue
			}
			wg.Go(func() {
				if err := machine.Try(func() error { s.read(g, ctx, n); return nil }); err != nil {
					s.fail(n, err)
				}
			})
		}
		wg.Wait()
	}
	n.Link()
}

// observe leaves half of the time for the servers, even if Docker hangs.
func (g *Gatherer) observe(ctx context.Context, n *node.Node) {
	ctx, cancel := machine.Share(ctx, 2, 10*time.Second)
	defer cancel()
	n.Host = *g.Host.Observe(ctx, g.hints(n.State))
}
