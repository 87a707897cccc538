package forecast

import (
	"slices"

	"github.com/statedoctor/statedoctor/internal/node"
)

// consulVerdict is for a Consul agent that is itself a task of this node. If the event ends it, it is away as the agent starts, however healthy it is now.
func (st *start) consulVerdict(allocID string) verdict {
	a := st.facts.Alloc(allocID)
	if a == nil {
		return verdict{}
	}
	needs := a.Prerequisites(node.OnConsul)
	i := slices.IndexFunc(needs, func(p node.Prerequisite) bool { return p.Retries == 0 })
	if i < 0 {
		return verdict{}
	}
	for _, other := range st.now.Allocs() {
		// One with a network of its own is a proxy, or out of the Nomad agent's usual reach.
		if other.ID == a.ID || other.Spec().CNINetwork() != "" {
			continue
		}
		for _, p := range other.Processes {
			if p.Comm == "consul" && p.Strong && !runs(st.facts.Alloc(other.ID), p.Task) {
				return verdict{fate: Unknown, why: "its " + needs[i].What + " get one try, and Consul may be job " + other.Spec().Job + " of this node, which starts only after the agent"}
			}
		}
	}
	return verdict{}
}

// connectVerdict is for the files that the agent writes to a Connect task's secrets folder only once.
func (st *start) connectVerdict(a *node.Alloc) verdict {
	for _, t := range a.TasksToRun() {
		_, remounted := st.remounted[taskKey{a.ID, t.Name}]
		if !t.ConnectTokenWritten && !t.Envoy.Bootstrapped || remounted || runs(a, t.Name) {
			continue
		}
		// A task that runs with its secrets on the disk finds them there again.
		emptied := func(d node.TaskDir) bool {
			return d.AllocID == a.ID && d.Task == t.Name && d.SecretsUnmounted && (d.Secrets.Files == 0 || !runs(st.now.Alloc(a.ID), t.Name))
		}
		if slices.ContainsFunc(st.facts.Host.TaskDirs, emptied) {
			return verdict{fate: Fails, why: "its Connect task has lost the Consul token or the bootstrap file in its secrets folder, which the agent writes only once", check: "alloc.secrets-on-disk"}
		}
	}
	return verdict{}
}
