package gather

import (
	"context"
	"slices"
	"time"

	"github.com/sourcegraph/conc"

	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// defaultMeta are the keys that the agent sets unless its config does.
var defaultMeta = []string{
	"connect.sidecar_image", "connect.gateway_image", "connect.log_level", "connect.proxy_concurrency",
	"connect.transparent_proxy.default_uid", "connect.transparent_proxy.default_outbound_port",
}

// lookForRescue sets what the servers said beside the config, the disk and Vault, for
// the things that state.db has lost. On a healthy node it reads nothing.
func (l *look) lookForRescue(ctx context.Context, client *cluster.Client, n *node.Node) {
	if n.Cluster.Node == nil || n.Copied != "" {
		return
	}
	// A volume may be on a mount that hangs. It then counts as absent, which holds its fix back.
	moment, cancel := machine.Share(ctx, 2, 5*time.Second)
	defer cancel()
	for i := range n.Cluster.Volumes {
		if v := &n.Cluster.Volumes[i]; v.ID == "" {
			_, configured := l.config.HostVolumes[v.Name]
			v.Absent = len(l.config.Paths) > 0 && !configured
		} else if !n.StoresVolume(v.ID) {
			v.Absent = !l.seenToExist(moment, v.Path)
		}
	}
	l.describeTemplateFiles(ctx, n)
	if node.DynamicMeta.In(n.ClientVersion()) == node.Yes {
		l.compareMeta(n)
	}
	var wg conc.WaitGroup
	defer wg.Wait()
	wg.Go(func() { l.askInputs(ctx, client, n) })
	wg.Go(func() { l.askMoreConsul(ctx, n, clustersOfCopies(n, node.OnConsul)) })
	n.Vault = append(n.Vault, l.askVault(ctx, node.Unasked(n.Vault, clustersOfCopies(n, node.OnVault)))...)
}

// clustersOfCopies names the Vault or Consul clusters that the allocations which the servers gave a copy of could need.
func clustersOfCopies(n *node.Node, on node.Dependency) (names []string) {
	for _, a := range n.Cluster.Allocs {
		if a.Wanted() && a.Record != nil {
			names = append(names, node.ClustersOf(a.Record, on)...)
		}
	}
	slices.Sort(names)
	return names
}

// compareMeta finds the dynamic metadata that state.db has lost and a job reads. The servers have it only mixed with the config's.
// A key that no rescued job reads stays lost. One that came from a -meta flag which was not seen is stored as dynamic.
func (l *look) compareMeta(n *node.Node) {
	meta, stored := &n.Cluster.Node.Meta, n.State.HasNodeMeta
	lost := map[string]bool{}
	for key, value := range meta.All {
		configured, inConfig := l.config.Meta[key]
		switch {
		case slices.Contains(defaultMeta, key), slices.Contains(n.State.NodeMetaKeys, key):
		case inConfig && configured == value:
		case inConfig, len(l.config.Paths) == 0:
			// Stored as dynamic, it would override the config from then on.
			meta.Unclear = !stored
		default:
			lost[key] = true
		}
	}
	for key := range l.config.Meta {
		// A dynamic value can also unset one of the config's.
		if _, reported := meta.All[key]; !reported {
			meta.Unclear = !stored
		}
	}
	for _, a := range n.Cluster.Allocs {
		for _, key := range a.MetaNamed {
			if lost[key] {
				a.Meta.Lost = append(a.Meta.Lost, key)
			} else if _, reported := meta.All[key]; !reported && !stored {
				a.Meta.Unknown = true
			}
		}
	}
}
