package prestart

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

// A dependency is something that allocations would fail without, such as a leader or Vault, and that prestart
// can wait for.
type dependency struct {
	check, what string
	// needs reports whether an allocation would fail without it within the longest wait, by the last look.
	needs func(*hook, *node.Node, *node.Alloc) bool
	// why says what is the matter with it.
	why func(*node.Node) string
	// poll reports whether it is available, or is no longer worth waiting for, and says which.
	poll func(*hook, context.Context) (over string)
}

var (
	leaderDependency = &dependency{
		check: "start.no-servers", what: "a leader",
		needs: func(p *hook, n *node.Node, a *node.Alloc) bool {
			switch {
			case n.Settings.IsServer || n.Offline:
				return false
			case n.Reach.Outage == "":
				// A rescue needs the servers' answers, and slow ones are worth waiting for too.
				return a.AwaitsRescue() && n.Reach.Leader && n.Cluster == nil && !n.Reach.Refused
			case p.RequireServer:
				return a.AwaitsRescue() || len(a.NeedsServer()) > 0 || a.Deferred()
			}
			return a.AwaitsRescue() || len(a.NeedsServerWithin(p.timeout())) > 0
		},
		why: func(n *node.Node) string { return cmp.Or(n.Reach.Outage, n.ClusterProblem) },
		poll: func(p *hook, _ context.Context) string {
			if reach := p.heartbeat.Status().Reach; reach.Leader {
				return cmp.Or(reach.Address, "the cluster") + " has a leader"
			}
			return ""
		},
	}
	vaultDependency = &dependency{
		check: "start.vault", what: "Vault",
		needs: func(p *hook, _ *node.Node, a *node.Alloc) bool {
			_, missing := a.MissingVaultWithin(p.timeout())
			return missing
		},
		why:  func(n *node.Node) string { return n.Vault[slices.IndexFunc(n.Vault, node.Vault.Out)].Problem },
		poll: (*hook).pollVault,
	}
	dependencies = []*dependency{leaderDependency, vaultDependency, docker.dependency(), podman.dependency(), hostDependency}
)

func (p *hook) pollVault(ctx context.Context) string {
	var awaited []string
	for _, a := range p.Node().Allocs() {
		if vault, missing := a.MissingVaultWithin(p.timeout()); missing && !slices.Contains(awaited, vault.Cluster) {
			awaited = append(awaited, vault.Cluster)
		}
	}
	switch vaults := p.vaultsOut.steady(p.AskVault(ctx, p.Next, awaited)); {
	case slices.ContainsFunc(vaults, node.Vault.Out):
		return ""
	case slices.ContainsFunc(vaults, func(v node.Vault) bool { return v.State != node.VaultReady }):
		return "Vault is no longer known to be out"
	}
	return "Vault is ready"
}

// vaultElection is how long a Vault that has been unsealed may be a standby with no active node.
const vaultElection = 10 * time.Second

// vaultsOut has the latest answer of each cluster that was out, and its time.
type vaultsOut map[string]vaultAnswer

type vaultAnswer struct {
	node.Vault
	at time.Time
}

// steady keeps a cluster out while its answers have only just become unclear.
func (seen vaultsOut) steady(vaults []node.Vault) []node.Vault {
	for i, v := range vaults {
		switch last, was := seen[v.Cluster]; {
		case v.Out():
			seen[v.Cluster] = vaultAnswer{v, time.Now()}
		case was && v.State == node.VaultUnknown && time.Since(last.at) < vaultElection:
			vaults[i] = last.Vault
		default:
			delete(seen, v.Cluster)
		}
	}
	return vaults
}

// exposed counts the allocations that would fail without the dependency.
func (p *hook) exposed(w *dependency) (count int) {
	n := p.Node()
	if n.Copied != "" || n.Cloned() || !p.Policy.Selects(w.check) {
		return 0
	}
	for _, a := range n.Allocs() {
		if w.needs(p, n, a) {
			count++
		}
	}
	return count
}

func (p *hook) missing() []*dependency {
	return slices.DeleteFunc(slices.Clone(dependencies), func(w *dependency) bool { return p.exposed(w) == 0 })
}

// keptDown counts the allocations of a look that a wait keeps from starting, although they need nothing that
// is missing. The look may be later than the one that the wait goes by.
func (p *hook) keptDown(n *node.Node) (count int) {
	missing := p.missing()
	if p.RequireServer && slices.Contains(missing, leaderDependency) {
		return 0
	}
	// After a power cut, the other clients start nothing until their only server is back.
	if n.ServesOtherNodes() && !n.Reach.Leader {
		count++
	}
	for _, a := range n.Allocs() {
		before := p.Node().Alloc(a.ID)
		needed := func(w *dependency) bool { return w.needs(p, n, a) || before != nil && w.needs(p, p.Node(), before) }
		if a.KeptDown() && !slices.ContainsFunc(missing, needed) {
			count++
		}
	}
	return count
}

// awaited is the dependency's name in the record of the start.
func (w *dependency) awaited() node.Awaited {
	return node.Awaited(strings.ToLower(strings.TrimPrefix(w.what, "a ")))
}
