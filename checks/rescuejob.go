package checks

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// addSharedRecords adds what the allocation needs beyond its own and its tasks' records. All of it is in the one
// transaction, since the agent would kill a live task that it restored with a part of it missing.
func (p *rescuePlan) addSharedRecords(n *node.Node, a *node.Alloc) {
	if a.Server.Wanted() {
		p.addVolumes(n, a)
		p.addNodeMeta(n, a)
		p.addNetwork(a)
	}
	if a.NeedsServerCopy() {
		p.dropVerdicts(a)
	}
	// Left as it is, a record that panics the agent costs every task on the node.
	if a.Server.Wanted() && !a.BadRecordCauses(boltstate.EffectPanic) {
		p.addUnmetNeeds(n, a)
	}
}

// addUnmetNeeds notes what the agent's hooks need and will not have, and no edit can supply.
func (p *rescuePlan) addUnmetNeeds(n *node.Node, a *node.Alloc) {
	for _, need := range a.RescuePrerequisites() {
		switch lack := p.unmetNeed(n, a, need); {
		case need.On == node.OnUnseen:
			if p.takesOver(a) {
				p.unseen = append(p.unseen, need.What)
			}
		case lack == "":
		case need.Leader:
			p.leaderless = append(p.leaderless, need.Name)
		case !slices.Contains(p.lacks, lack):
			p.lacks = append(p.lacks, lack)
		}
	}
}

// unmetNeed says what a hook will be without. It is empty if the need is seen to be met, or the plan meets it.
// The servers are there, since they have just given the copy.
func (p *rescuePlan) unmetNeed(n *node.Node, a *node.Alloc, need node.Prerequisite) string {
	switch need.On {
	case node.OnVault:
		i := slices.IndexFunc(n.Vault, func(v node.Health) bool { return v.Cluster == need.Name })
		if i >= 0 && n.Vault[i].Out() {
			return "Vault, which is " + string(n.Vault[i].State)
		} else if i < 0 || !n.Vault[i].Ready() {
			return "Vault, which could not be asked"
		}
	case node.OnConsul:
		if !n.ConsulCluster(need.Name).Ready() {
			return "Consul, which its " + need.What + " need and which was not seen to have a leader"
		}
	case node.OnDirectory:
		if _, exists := a.Dir(); !exists && n.Lacks(node.Directories) == "" {
			return "its directory"
		}
	case node.OnVolume:
		if slices.Contains(p.lostVolumes, need.Name) {
			return "host volume " + need.Name
		}
	case node.OnNetwork:
		return unmetNetworkNeed(n, a, need.Name)
	case node.OnInputs:
		if a.ServerTask(need.Task).LacksInput {
			return "a Consul key, file, variable or Vault secret that task " + need.Task + " reads, which was not found or cannot be looked for"
		}
	case node.OnNodeMeta:
		if n.Cluster.Node.Meta.Unclear {
			return "node metadata that its template may read, where the config and the servers differ"
		} else if a.Server.Meta.Unknown {
			return "node metadata that its template may read, and that the servers do not have"
		}
	}
	return ""
}

func unmetNetworkNeed(n *node.Node, a *node.Alloc, network string) string {
	sandbox, _ := a.Sandbox()
	_, resultLost := lostResult(n, a)
	switch missing, defined := n.ConfigNeeds.MissingPlugins[network]; {
	case n.ConfigNeeds.MissingPlugins != nil && (!defined || len(missing) > 0):
		return "the definition or a plugin of CNI network " + network
	case networkStatus(sandbox).Interface == "" && (a.Local == nil || a.Local.Network == nil):
		return "its network namespace, or an address in it"
	case resultLost:
		return "the cached CNI result that its CHECK needs"
	}
	return ""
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
			p.lostVolumes = append(p.lostVolumes, name)
		}
	}
}

// addNodeMeta keeps a template from changing, and the scheduler from finding a constraint no longer met. A key that
// the job does not read is left out: it may be from the agent's -meta flag, or have just been taken out of its config.
func (p *rescuePlan) addNodeMeta(n *node.Node, a *node.Alloc) {
	if p.meta = a.Server.Meta.Lost; len(p.meta) > 0 {
		values := map[string]string{}
		for _, key := range p.meta {
			values[key] = n.Cluster.Node.Meta.All[key]
		}
		p.edits = append(p.edits, boltstate.WriteNodeMeta(values))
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

// dropVerdicts deletes the health verdict and the check results that go with the lost record. The servers' copy
// may be a later version of the job, and the agent would not see it as an update, and so keep them.
func (p *rescuePlan) dropVerdicts(a *node.Alloc) {
	// The servers drop their own verdict when an update gives the allocation a new deployment.
	if a.Local != nil && a.Local.Deploy != nil && a.Local.Deploy.Healthy != nil {
		if agreed := *a.Local.Deploy.Healthy && !a.Server.HealthyAt.IsZero(); !agreed {
			p.edits = append(p.edits, boltstate.Delete(boltstate.DeployPath(a.ID)))
		}
	}
	// The result of a check that the job no longer has panics the agent.
	for _, result := range a.CheckResults {
		p.edits = append(p.edits, boltstate.Delete(result.Path()))
	}
}
