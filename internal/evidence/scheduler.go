package evidence

import (
	"slices"

	"github.com/statedoctor/statedoctor/internal/cluster"
)

// TakesWork reports whether the scheduler may place allocations on the node.
func (n *Node) TakesWork() bool {
	return n.distrust == "" && n.Cluster.Node.Eligible && !n.Cluster.Node.Draining
}

// latestOfGroups visits, for each group that should run but has nothing wanted
// on this node, its newest allocation here and its job.
func (n *Node) latestOfGroups(visit func(*Alloc, *cluster.Job)) {
	if !n.TakesWork() {
		return
	}
	type group struct{ namespace, job, name string }
	of := func(a *Alloc) group { return group{a.Server.Namespace, a.Server.JobID, a.Server.Group} }
	placed := slices.DeleteFunc(slices.Clone(n.Allocs()), func(a *Alloc) bool { return a.Server == nil })
	latest, covered := map[group]*Alloc{}, map[group]bool{}
	for _, a := range placed {
		if g := of(a); latest[g] == nil || a.Server.CreateIndex > latest[g].Server.CreateIndex {
			latest[g] = a
		}
		covered[of(a)] = covered[of(a)] || a.Server.Wanted()
	}
	for _, a := range placed {
		if g := of(a); latest[g] == a && !covered[g] {
			if job := n.Cluster.Job(g.namespace, g.job); job != nil && !job.Stopped && job.Counts[g.name] > 0 {
				visit(a, job)
			}
		}
	}
}

// UnreplacedSystemAllocs returns the failed or lost allocations of running
// system jobs that have no successor on this node.
func (n *Node) UnreplacedSystemAllocs() []*Alloc {
	var allocs []*Alloc
	n.latestOfGroups(func(a *Alloc, job *cluster.Job) {
		// A newer version has been evaluated since, and may not fit this node.
		status := a.Server.ClientStatus
		if job.Type == "system" && (status == "lost" || status == "failed" && job.Version == a.Server.JobVersion) {
			allocs = append(allocs, a)
		}
	})
	return allocs
}

// StrandedAllocs returns the allocations that were stopped after a disconnect,
// and whose group has nothing running or pending on any node. One that failed by
// itself is for its reschedule policy to replace.
func (n *Node) StrandedAllocs() []*Alloc {
	var allocs []*Alloc
	n.latestOfGroups(func(a *Alloc, job *cluster.Job) {
		running := slices.ContainsFunc(job.Allocs, func(other *cluster.Alloc) bool { return other.Group == a.Server.Group && other.Wanted() })
		stopped := a.Server.DesiredStatus != "run" && a.Server.ClientStatus != "failed"
		if job.Type == "service" && a.Server.WasDisconnected() && stopped && !running {
			allocs = append(allocs, a)
		}
	})
	return allocs
}
