package node

import (
	"cmp"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
)

// This file sets what a start needs of Vault and Consul against their health.

// Unmet is a prerequisite whose Vault or Consul cluster cannot serve it now.
type Unmet struct {
	Prerequisite
	Health Health
	// HoldsRescue says that the allocation has no usable record, and gets none until the cluster is ready.
	HoldsRescue bool
}

const templateHook = "template"

// FailsOn reports whether a cluster in this state is known not to serve the hook.
func (p Prerequisite) FailsOn(h Health) bool {
	switch h.State {
	case HealthLeaderless:
		return p.Leader
	case HealthIsolated:
		// A template can do with a stale read, but not without any server.
		return p.Leader || p.Hook == templateHook
	}
	return h.Out()
}

// Answers returns what the clusters of Vault or Consul have said.
func (n *Node) Answers(on Dependency) []Health {
	if on == OnVault {
		return n.Vault
	}
	return n.ConsulClusters
}

// Unmet lists what would fail it if the agent started now, and Vault or Consul stayed as it is for that long. The quickest to fail is first.
func (a *Alloc) Unmet(on Dependency, outage time.Duration) (all []Unmet) {
	answers := a.node.Answers(on)
	if a.toBeStopped() || !slices.ContainsFunc(answers, Health.Out) {
		return nil
	}
	needs := a.Prerequisites(on)
	rescue := on == OnConsul && a.NeedsServerCopy() && a.Server != nil && a.Server.Wanted() && a.RunsTasks()
	if rescue {
		needs = a.RescuePrerequisites()
	}
	for _, p := range needs {
		if rescue {
			p.Leader, p.Retries = true, 0
		}
		for _, h := range answers {
			if p.On != on || h.Cluster != p.Name {
				continue
			}
			p.Leader = p.Leader || a.meetsFreshConsul(p, h)
			if p.FailsOn(h) && p.failsWithin(outage) {
				all = append(all, Unmet{p, h, rescue})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b Unmet) int { return cmp.Compare(a.Retries, b.Retries) })
	return all
}

// meetsFreshConsul reports whether a sidecar will ask a Consul agent that has ACLs and has only just started.
// Such an agent has no token cached, so it refuses every request until it can ask a server.
func (a *Alloc) meetsFreshConsul(p Prerequisite, h Health) bool {
	return p.On == OnConsul && p.Hook != templateHook && a.Local != nil && len(a.Local.ConsulLogins) > 0 &&
		(h.State == HealthDown || !a.SeenRunning(p.Task))
}

// ConsulClustersInUse names the Consul clusters that the start of a stored allocation may need. It needs no Link.
// tokensKept says that a login whose token is stored does not count.
func (n *Node) ConsulClustersInUse(tokensKept bool) (names []string) {
	for _, a := range n.State.Allocs {
		if len(a.Tasks) > 0 && !slices.ContainsFunc(a.Tasks, func(t boltstate.Task) bool { return t.State != boltstate.TaskDead }) {
			continue
		}
		record := *a
		record.ConsulLogins = slices.DeleteFunc(slices.Clone(a.ConsulLogins), func(l boltstate.ConsulLogin) bool { return tokensKept && l.Stored })
		names = append(names, ClustersOf(&record, OnConsul)...)
	}
	return Unasked(nil, names)
}

// VaultClusters names the Vault clusters that the stored allocations' tasks log in to.
// It needs no Link.
func (n *Node) VaultClusters() []string {
	var names []string
	for _, a := range n.State.Allocs {
		for i := range a.Tasks {
			if t := &a.Tasks[i]; t.VaultCluster != "" && t.State != boltstate.TaskDead && !slices.Contains(names, t.VaultCluster) {
				names = append(names, t.VaultCluster)
			}
		}
	}
	return names
}
