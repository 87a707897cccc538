package gather

import (
	"cmp"
	"context"

	"github.com/sourcegraph/conc"

	"github.com/statedoctor/statedoctor/internal/cluster/vault"
	"github.com/statedoctor/statedoctor/internal/node"
)

// AskVault asks the named Vault clusters side by side, and returns one answer for
// each name, in order. An empty name is the default cluster.
func (g *Gatherer) AskVault(ctx context.Context, clusters []string) []node.Vault {
	answers := make([]node.Vault, len(clusters))
	var wg conc.WaitGroup
	for i, name := range clusters {
		if g.Cluster == nil {
			answers[i] = node.Vault{Cluster: cmp.Or(name, node.DefaultVault), Problem: "Vault is not asked with --offline"}
			continue
		}
		wg.Go(func() {
			answers[i] = vault.Ask(ctx, g.vaultOptions(), name)
		})
	}
	wg.Wait()
	return answers
}

func (g *Gatherer) vaultOptions() vault.Options {
	return vault.Options{Agent: g.Config, Timeout: g.Cluster.RequestTimeout, Dial: g.Cluster.Dial}
}
