package node

import (
	"slices"
)

// TakesWork reports whether the scheduler may place allocations on the node.
func (n *Node) TakesWork() bool {
	return n.distrust == "" && n.Cluster.Node.Eligible && !n.Cluster.Node.Draining
}

// latestOfGroups visits, for each group that should run but has nothing wanted
// on this node, its newest allocation here and its job.
func (n *Node) latestOfGroups(visit func(*Alloc, *Job)) {
	for _, a := range n.latestOfEmptyGroups() {
		if job := n.Cluster.Job(a.Server.Namespace, a.Server.JobID); job != nil && !job.Stopped && job.Counts[a.Server.Group] > 0 {
			visit(a, job)
		}
	}
}

// latestOfEmptyGroups returns the newest allocation of each group that has nothing
// wanted on this node, if the node takes work.
func (n *Node) latestOfEmptyGroups() []*Alloc {
	if !n.TakesWork() {
		return nil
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
	return slices.DeleteFunc(placed, func(a *Alloc) bool { return latest[of(a)] != a || covered[of(a)] })
}

// AllocsOfUnreadJobs returns the allocations that may be unreplaced or stranded.
// Only their jobs would tell, and reading those takes a token that was not given.
func (n *Node) AllocsOfUnreadJobs() []*Alloc {
	return slices.DeleteFunc(n.latestOfEmptyGroups(), func(a *Alloc) bool {
		s := a.Server
		unreplaced := s.JobType == SystemJob && (s.ClientStatus == Lost || s.ClientStatus == Failed)
		return !n.Cluster.WantsToken.Jobs || n.Cluster.Job(s.Namespace, s.JobID) != nil || !unreplaced && !s.stoppedAfterDisconnect()
	})
}

func (a *ServerAlloc) stoppedAfterDisconnect() bool {
	return a.JobType == ServiceJob && a.WasDisconnected() && a.DesiredStatus != DesiredRun && a.ClientStatus != Failed
}

// UnreplacedSystemAllocs returns the failed or lost allocations of running
// system jobs that have no successor on this node.
func (n *Node) UnreplacedSystemAllocs() []*Alloc {
	var allocs []*Alloc
	n.latestOfGroups(func(a *Alloc, job *Job) {
		// A newer version has been evaluated since, and may not fit this node.
		status := a.Server.ClientStatus
		if job.Type == SystemJob && (status == Lost || status == Failed && job.Version == a.Server.JobVersion) {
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
	n.latestOfGroups(func(a *Alloc, job *Job) {
		running := slices.ContainsFunc(job.Allocs, func(other *ServerAlloc) bool { return other.Group == a.Server.Group && other.Wanted() })
		if a.Server.stoppedAfterDisconnect() && !running {
			allocs = append(allocs, a)
		}
	})
	return allocs
}
