package gather

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/cluster/consul"
	"github.com/statedoctor/statedoctor/internal/cluster/vault"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/mounts"
	"github.com/statedoctor/statedoctor/internal/node"
)

// askInputs looks for what a live task would read again after a rescue, and for what an idle one's secret blocks would.
func (l *look) askInputs(ctx context.Context, client *cluster.Client, n *node.Node) {
	// A task's folder may be on a mount that hangs. Its token then counts as absent, which holds its fix back.
	files, cancel := machine.Share(ctx, 2, mostForFiles)
	defer cancel()
	var readers []reader
	for _, a := range n.Cluster.Allocs {
		for i := range a.Tasks {
			if t := &a.Tasks[i]; len(t.Inputs) > 0 && a.Wanted() && a.Record != nil && a.Record.Task(t.Name) != nil {
				readers = append(readers, reader{l, client, a, t})
			}
		}
	}
	machine.EachWith(8, len(readers), func(i int) {
		r := readers[i]
		if seen := n.Alloc(r.alloc.ID); seen == nil || !seen.SeenRunning(r.task.Name) {
			r.task.SecretGone = slices.ContainsFunc(r.task.Inputs, func(input node.Input) bool {
				return input.InBlock && input.In == node.InVariables && input.Path != "" && client.HasVariable(ctx, r.alloc, r.task.Name, input) == node.No
			})
			return
		}
		r.task.LacksInput = slices.ContainsFunc(r.task.Inputs, func(input node.Input) bool { return !r.finds(ctx, files, input) })
	})
}

// A reader looks for one task's inputs, with the task's own credentials.
type reader struct {
	*look
	client *cluster.Client
	alloc  *node.ServerAlloc
	task   *node.ServerTask
}

// finds gives up on the disk when files ends.
func (r reader) finds(ctx, files context.Context, input node.Input) bool {
	if input.Path == "" {
		return false
	}
	record := r.alloc.Record.Task(r.task.Name)
	readToken := func(read func(taskDir string) string) string {
		token, _ := start(func() string { return read(filepath.Join(r.Host.AllocDir, r.alloc.ID, r.task.Name)) }).Wait(files)
		return token
	}
	switch input.In {
	case node.InVault:
		token := readToken(mounts.VaultToken)
		return token != "" && vault.HasSecret(ctx, r.vaultOptions(), record.VaultCluster, token, input)
	case node.InConsul:
		c, err := consul.New(r.caller().ConsulOptions(record.ConsulCluster))
		token := readToken(mounts.ConsulToken)
		// The task's token may have expired, and the agent would get a new one.
		return err == nil && (c.HasKey(ctx, token, input) || token != "" && c.HasKey(ctx, "", input))
	case node.InFile:
		return r.seenToExist(files, input.Path)
	}
	return r.client.HasVariable(ctx, r.alloc, r.task.Name, input) == node.Yes
}
