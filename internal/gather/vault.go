package gather

import (
	"cmp"
	"context"
	"errors"

	"github.com/statedoctor/statedoctor/internal/cluster/vault"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// AskVault asks the named Vault clusters side by side, and returns one answer for
// each name, in order. An empty name is the default cluster.
func (g *Gatherer) AskVault(ctx context.Context, r Request, clusters []string) []node.Vault {
	return g.begin(r).askVault(ctx, clusters)
}

func (l *look) askVault(ctx context.Context, clusters []string) []node.Vault {
	asked := make([]*machine.Future[node.Vault], len(clusters))
	for i, name := range clusters {
		asked[i] = machine.Start(func() (node.Vault, error) {
			if l.Cluster == nil {
				return node.Vault{}, errVaultOffline
			}
			return vault.Ask(ctx, l.vaultOptions(), name), nil
		})
	}
	// Vault's TLS files may be on a mount that hangs.
	patience, cancel := afterward(ctx)
	defer cancel()
	answers := make([]node.Vault, len(clusters))
	for i, name := range clusters {
		var err error
		if answers[i], err = asked[i].Wait(patience); err != nil {
			answers[i] = node.Vault{Cluster: cmp.Or(name, node.DefaultVault), Problem: err.Error()}
		}
	}
	return answers
}

var errVaultOffline = errors.New("Vault is not asked with --offline") //nolint:staticcheck // Vault is a name.

func (l *look) readVault(ctx context.Context, n *node.Node) facts {
	answers := l.askVault(ctx, n.VaultClusters())
	return func(n *node.Node) { n.Vault = answers }
}

func (l *look) vaultOptions() vault.Options {
	return vault.Options{Agent: l.config, Timeout: l.RequestTimeout, Dial: l.Cluster.Dial}
}
