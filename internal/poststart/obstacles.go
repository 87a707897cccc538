package poststart

import (
	"slices"

	"github.com/statedoctor/statedoctor/internal/node"
)

// obstacle is what keeps the allocation's tasks, and those of any replacement
// on this node, from starting now. It is empty if nothing is known to.
func (s *snapshot) obstacle(a *node.Alloc) string {
	for _, v := range s.Vault {
		if v.Out() && slices.Contains(vaultsNeededBy(a), v.Cluster) {
			return v.Problem
		}
	}
	uses := func(runtime node.Runtime) bool {
		return slices.ContainsFunc(a.Server.Tasks, func(t node.ServerTask) bool { return node.DriverNamed(t.Driver).Runtime == runtime })
	}
	switch from := s.Host.Sources; {
	case !from.Processes.Known():
		// Where not even the processes can be seen, an engine's silence says nothing about it.
	case uses(node.InDocker) && from.Docker.Status != node.ReadOK:
		return "Docker does not answer"
	case uses(node.InPodman) && from.Podman.Status == node.ReadFailed:
		return "Podman does not answer"
	}
	return ""
}

// vaultsToAsk names the Vault clusters that only a replacement would need. Gather
// asks those of the tasks that have not ended.
func (s *snapshot) vaultsToAsk() (clusters []string) {
	for _, a := range slices.Concat(s.UnreplacedSystemAllocs(), s.StrandedAllocs()) {
		for _, name := range vaultsNeededBy(a) {
			if !slices.Contains(clusters, name) && !slices.ContainsFunc(s.Vault, func(v node.Vault) bool { return v.Cluster == name }) {
				clusters = append(clusters, name)
			}
		}
	}
	return clusters
}

func vaultsNeededBy(a *node.Alloc) (clusters []string) {
	if a.Local != nil {
		for i := range a.Local.Tasks {
			if name := a.Local.Tasks[i].VaultCluster; name != "" {
				clusters = append(clusters, name)
			}
		}
	}
	// Only state.db names the cluster, and the agent may have dropped its record.
	if clusters == nil && slices.ContainsFunc(a.Server.Tasks, func(t node.ServerTask) bool { return t.Ending == node.EndingVault }) {
		return []string{node.DefaultVault}
	}
	return clusters
}
