package gather

import (
	"cmp"
	"context"
	"errors"

	"github.com/statedoctor/statedoctor/internal/cluster/consul"
	"github.com/statedoctor/statedoctor/internal/cluster/vault"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// AskVault asks the named Vault clusters side by side, and returns one answer for
// each name, in order. An empty name is the default cluster.
func (g *Gatherer) AskVault(ctx context.Context, r Request, clusters []string) []node.Health {
	return g.begin(r).askVault(ctx, clusters)
}

// AskConsul is AskVault for Consul's clusters.
func (g *Gatherer) AskConsul(ctx context.Context, r Request, clusters []string) []node.Health {
	return g.begin(r).askConsulClusters(ctx, clusters)
}

func (l *look) askVault(ctx context.Context, clusters []string) []node.Health {
	return l.askHealth(ctx, "Vault", clusters, func(name string) node.Health { return vault.Ask(ctx, l.vaultOptions(), name) })
}

func (l *look) askConsulClusters(ctx context.Context, clusters []string) []node.Health {
	return l.askHealth(ctx, "Consul", clusters, func(name string) node.Health { return consul.Ask(ctx, l.caller().ConsulOptions(name)) })
}

// askMoreConsul adds the answers of those of the named clusters that have not been asked.
func (l *look) askMoreConsul(ctx context.Context, n *node.Node, clusters []string) {
	n.ConsulClusters = append(n.ConsulClusters, l.askConsulClusters(ctx, node.Unasked(n.ConsulClusters, clusters))...)
}

func (l *look) askHealth(ctx context.Context, product string, clusters []string, ask func(name string) node.Health) []node.Health {
	asked := make([]*machine.Future[node.Health], len(clusters))
	for i, name := range clusters {
		asked[i] = machine.Start(func() (node.Health, error) {
			if l.Cluster == nil {
				return node.Health{}, errors.New(product + " is not asked with --offline")
			}
			return ask(name), nil
		})
	}
	// The TLS files may be on a mount that hangs.
	waiting, cancel := withExtraTime(ctx)
	defer cancel()
	answers := make([]node.Health, len(clusters))
	for i, name := range clusters {
		var err error
		if answers[i], err = asked[i].Wait(waiting); err != nil {
			answers[i] = node.Health{Cluster: cmp.Or(name, node.DefaultVault), Problem: err.Error()}
		}
	}
	return answers
}

func (l *look) readVault(ctx context.Context, n *node.Node) facts {
	answers := l.askVault(ctx, n.VaultClusters())
	return func(n *node.Node) { n.Vault = answers }
}

func (l *look) vaultOptions() vault.Options {
	return vault.Options{Agent: l.config, Timeout: l.RequestTimeout, Dial: l.Cluster.Dial}
}
