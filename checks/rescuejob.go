package checks

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// addSurroundings adds what the allocation needs beyond its own and its tasks' records. All of it is in the one
// transaction, since the agent would kill a live task that it restored with a part of it missing.
func (p *rescuePlan) addSurroundings(n *node.Node, a *node.Alloc) {
	if a.Server.Wanted() {
		p.addVolumes(n, a)
		p.addNodeMeta(n, a)
		p.addNetwork(a)
	}
	if a.NeedsServerCopy() {
		p.dropVerdicts(a)
	}
	p.addDependencies(n, a)
	// Left as it is, a record that panics the agent costs every task on the node. A bundle
	// with no features is from a release that did not gather what these judgements need.
	if a.BadRecordCauses(boltstate.EffectPanic) || len(a.Server.Features) == 0 {
		p.lacks, p.leaderless = nil, nil
	}
}

// addDependencies notes what the agent's hooks will fail without, and no edit can supply.
func (p *rescuePlan) addDependencies(n *node.Node, a *node.Alloc) {
	for _, v := range n.Vault {
		if v.Out() && slices.ContainsFunc(a.Server.Tasks, func(t node.ServerTask) bool { return t.VaultCluster == v.Cluster }) {
			p.lacks = append(p.lacks, "Vault, which is "+string(v.State))
		}
	}
	if n.ConsulProblem != "" && slices.ContainsFunc(a.Server.Features, func(f node.Feature) bool { return slices.Contains(node.ReadsConsul, f) }) {
		p.lacks = append(p.lacks, "Consul, which its template reads and which could not be asked")
	}
	for _, cluster := range a.Server.ConsulLogins {
		if a.Server.Wanted() && (cluster != node.DefaultConsul || !n.ConsulLeader) {
			p.leaderless = append(p.leaderless, cluster)
		}
	}
	for _, t := range a.Server.Tasks {
		if t.LacksInput {
			p.lacks = append(p.lacks, "a variable or Vault secret that task "+t.Name+" reads, which was not found or cannot be looked for")
		}
	}
	if _, exists := a.Dir(); !exists && n.Lacks(node.Directories) == "" {
		p.lacks = append(p.lacks, "its directory")
	}
}

func (p *rescuePlan) addVolumes(n *node.Node, a *node.Alloc) {
	for _, name := range a.Server.HostVolumes {
		v, known := n.ServerVolume(name)
		switch {
		case n.StoresVolumeNamed(name), known && v.ID == "" && !v.Absent:
		case known && v.ID != "" && whyNotRecord(n, v) == "":
			p.volumes = append(p.volumes, name)
			p.others = append(p.others, recordVolume(n, v)...)
		default:
			p.lacks = append(p.lacks, "host volume "+name)
		}
	}
}

// addNodeMeta keeps a template from changing, and the scheduler from finding a constraint no longer met. A key that
// the job does not read is left out: it may be from the agent's -meta flag, or have just been taken out of its config.
func (p *rescuePlan) addNodeMeta(n *node.Node, a *node.Alloc) {
	meta, reads := n.Cluster.Node.Meta, a.Server.Meta
	if p.meta = reads.Lost; len(p.meta) > 0 {
		values := map[string]string{}
		for _, key := range p.meta {
			values[key] = meta.All[key]
		}
		p.edits = append(p.edits, boltstate.WriteNodeMeta(values))
	}
	switch {
	case !slices.Contains(a.Server.Features, node.ReadsNodeMeta):
	case meta.Unclear:
		p.lacks = append(p.lacks, "node metadata that its template may read, where the config and the servers differ")
	case reads.Unknown:
		p.lacks = append(p.lacks, "node metadata that its template may read, and that the servers do not have")
	}
}

func (p *rescuePlan) addNetwork(a *node.Alloc) {
	if a.Spec().CNINetwork() == "" || a.Local != nil && a.Local.Network != nil {
		return
	}
	sandbox, _ := a.Sandbox()
	if status := networkStatus(sandbox); status.Interface != "" {
		p.edits = append(p.edits, boltstate.WriteNetworkStatus(a.ID, status))
	}
}

// dropVerdicts deletes what the agent concluded about the job that the lost record held.
// The server's copy may be a later one, and the agent will see no change between the two.
func (p *rescuePlan) dropVerdicts(a *node.Alloc) {
	// The servers drop their own verdict when an update gives the allocation a new deployment.
	if a.Local != nil && a.Local.Deploy != nil && a.Local.Deploy.Healthy != nil {
		if agreed := *a.Local.Deploy.Healthy && !a.Server.HealthyAt.IsZero(); !agreed {
			p.edits = append(p.edits, boltstate.Delete(append(boltstate.AllocPath(a.ID), "deploy_status")))
		}
	}
	// The result of a check that the job no longer has panics the agent.
	for _, result := range a.CheckResults {
		p.edits = append(p.edits, boltstate.Delete(result.Path()))
	}
}
