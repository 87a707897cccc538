package gather

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/cluster/vault"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// askInputs looks for what a live task would read again after a rescue, and for what an idle one's secret blocks would.
func (g *Gatherer) askInputs(ctx context.Context, n *node.Node) {
	type reader struct {
		alloc *node.ServerAlloc
		task  *node.ServerTask
	}
	var readers []reader
	for _, a := range n.Cluster.Allocs {
		for i := range a.Tasks {
			if t := &a.Tasks[i]; len(t.Inputs) > 0 && a.Wanted() {
				readers = append(readers, reader{a, t})
			}
		}
	}
	machine.EachWith(8, len(readers), func(i int) {
		a, t := readers[i].alloc, readers[i].task
		if seen := n.Alloc(a.ID); seen == nil || !seen.SeenRunning(t.Name) {
			t.SecretGone = slices.ContainsFunc(t.Inputs, func(input node.Input) bool {
				return input.InBlock && input.Path != "" && g.Client().HasVariable(ctx, a, t.Name, input) == node.No
			})
			return
		}
		t.LacksInput = slices.ContainsFunc(t.Inputs, func(input node.Input) bool {
			switch {
			case input.Path == "":
				return true
			case input.InVault:
				token := vaultToken(filepath.Join(g.Host.AllocDir, a.ID, t.Name))
				return token == "" || !vault.HasSecret(ctx, g.vaultOptions(), t.VaultCluster, token, input)
			}
			return g.Client().HasVariable(ctx, a, t.Name, input) != node.Yes
		})
	})
}

// vaultToken reads the token that the agent will go on using for a live task.
func vaultToken(taskDir string) string {
	for _, folder := range []string{"private", "secrets"} {
		if file, err := fsutil.ReadForUndo(filepath.Join(taskDir, folder, "vault_token")); err == nil {
			return strings.TrimSpace(string(file.Content))
		}
	}
	return ""
}

// askConsulLeader notes whether Consul would take the logins that a rescue leads to.
func (g *Gatherer) askConsulLeader(ctx context.Context, n *node.Node) {
	for _, a := range n.Cluster.Allocs {
		if a.Wanted() && slices.Contains(a.ConsulLogins, node.DefaultConsul) {
			consul, err := g.Cluster.Consul()
			n.ConsulLeader = err == nil && consul.HasLeader(ctx)
			return
		}
	}
}
