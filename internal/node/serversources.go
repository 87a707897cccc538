package node

import (
	"cmp"
	"slices"

	"github.com/statedoctor/statedoctor/internal/text"
)

// What the node's own credentials may not be allowed to read.
const (
	// NodeList is the servers' list of the node's allocations. Without it, only those
	// that state.db, the host or a registration names are asked for.
	NodeList Need = 1 << (16 + iota)
	// Jobs is the current version of each job whose allocations here are in trouble.
	Jobs
)

func (n *Node) judgeCluster(ours []*Alloc) {
	uses := func(provider string) bool {
		return !n.Offline && slices.ContainsFunc(ours, func(a *Alloc) bool { return len(a.Services(provider)) > 0 })
	}
	server := Source{Name: "server", provides: Server, Detail: n.Reach.Address, Help: n.serverHelp()}
	services := Source{Name: "services", provides: Services, Help: n.TokenHelp("read-job in every namespace")}
	wanted := !n.Offline && (len(ours) > 0 || n.NoStateDB)
	if n.distrust != "" {
		server.provides |= NodeList | Jobs
		n.note(server, n.distrust, wanted)
		n.note(Source{Name: services.Name, provides: Services}, "needs the server", false)
	} else {
		// What was answered still counts when other questions were not.
		n.usable |= Server | Services | NodeList | Jobs
		server.Help = n.TokenHelp("node read, and read-job in every namespace")
		n.note(server, cmp.Or(n.Cluster.AllocProblem, hiddenProblem(ours), n.Cluster.JobProblem), true)
		if !n.Cluster.WantsToken.Services {
			services.Detail = n.Cluster.servicesRead()
			n.note(services, n.Cluster.ServiceProblem, uses("nomad"))
		}
		n.judgeWantsToken()
	}

	problem := n.ConsulProblem
	if n.Consul == nil {
		problem = cmp.Or(problem, "--offline")
	}
	n.note(Source{Name: "consul", provides: Consul, Help: n.consulHelp()}, problem, uses("consul"))
}

// hiddenProblem is empty unless the servers hide one of the node's own allocations from it, as
// Nomad 2.0.1 to 2.0.4 do once the node has moved to another pool.
func hiddenProblem(ours []*Alloc) string {
	if i := slices.IndexFunc(ours, (*Alloc).inOtherPool); i >= 0 {
		return "the servers hide allocation " + text.ShortID(ours[i].ID) + " from this node, since its job is in another node pool"
	}
	return ""
}

// judgeWantsToken reports what could not be read without an ACL token. A healthy node
// needs none of it, so it counts as skipped, not as unavailable.
func (n *Node) judgeWantsToken() {
	skip := func(name string, provides Need, problem, help string, wanted bool) {
		n.usable &^= provides
		n.note(Source{Name: name, provides: provides, Help: help}, problem, wanted)
	}
	const readJob = "pass --token-file with a token that has read-job in every namespace"
	wants := n.Cluster.WantsToken
	if wants.Services {
		skip("services", Services, "the servers do not let a node read Nomad services with its secret", readJob, false)
	}
	if wants.List {
		skip("node-list", NodeList, "the servers' list of this node's allocations was not read in full, so one that left no trace here goes unseen",
			"`statedoctor repair` and `prestart` read it; or pass --token-file with a token that has node read, and read-job in every namespace",
			n.NoStateDB)
	}
	if wants.Jobs {
		skip("jobs", Jobs, "the servers do not let a node read jobs", readJob, false)
	}
}

// servicesRead says how far the search went. Without a token, the servers hide
// every namespace in which the node has no allocation, and do not say so.
func (c *Cluster) servicesRead() string {
	switch {
	case len(c.ServiceAllocs) > 0:
		return "only the service names of this node's allocations"
	case len(c.ServiceNamespaces) == 0:
		return ""
	}
	return "searched " + text.Count(len(c.ServiceNamespaces), "namespace") + ": " + text.Some(c.ServiceNamespaces, 5)
}
