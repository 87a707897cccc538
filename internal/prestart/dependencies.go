package prestart

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// A dependency is something that allocations would fail without, such as a leader or Vault, and that prestart
// can wait for. Only one that is shown to be out is waited for: slow DNS, a refusal or an odd reply is unknown, not down.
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
	dependencies = []*dependency{
		leaderDependency, vault.dependency(), consul.dependency(), docker.dependency(), podman.dependency(), hostDependency,
	}
)

// atRisk counts the allocations that would fail without the dependency.
func (p *hook) atRisk(w *dependency) (count int) {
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
	return slices.DeleteFunc(slices.Clone(dependencies), func(w *dependency) bool { return p.atRisk(w) == 0 })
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
