package gather

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/cluster/vault"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/mounts"
	"github.com/statedoctor/statedoctor/internal/node"
)

// askInputs looks for what a live task would read again after a rescue, and for what an idle one's secret blocks would.
func (l *look) askInputs(ctx context.Context, client *cluster.Client, n *node.Node) {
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
	// A task's folder may be on a mount that hangs. Its token then counts as absent, which holds its fix back.
	files, cancel := machine.Share(ctx, 2, mostForFiles)
	defer cancel()
	machine.EachWith(8, len(readers), func(i int) {
		a, t := readers[i].alloc, readers[i].task
		if seen := n.Alloc(a.ID); seen == nil || !seen.SeenRunning(t.Name) {
			t.SecretGone = slices.ContainsFunc(t.Inputs, func(input node.Input) bool {
				return input.InBlock && input.Path != "" && client.HasVariable(ctx, a, t.Name, input) == node.No
			})
			return
		}
		t.LacksInput = slices.ContainsFunc(t.Inputs, func(input node.Input) bool {
			switch {
			case input.Path == "":
				return true
			case input.InVault:
				token, _ := start(func() string { return mounts.VaultToken(filepath.Join(l.Host.AllocDir, a.ID, t.Name)) }).Wait(files)
				return token == "" || !vault.HasSecret(ctx, l.vaultOptions(), t.VaultCluster, token, input)
			}
			return client.HasVariable(ctx, a, t.Name, input) != node.Yes
		})
	})
}

// askConsulLeader notes whether Consul would take the logins that a rescue leads to.
func (l *look) askConsulLeader(ctx context.Context, n *node.Node) {
	for _, a := range n.Cluster.Allocs {
		if a.Wanted() && slices.Contains(a.ConsulLogins, node.DefaultConsul) {
			consul, err := l.caller().Consul()
			n.ConsulLeader = err == nil && consul.HasLeader(ctx)
			return
		}
	}
}
