package poststart

import (
	"slices"

	"github.com/statedoctor/statedoctor/internal/node"
)

// obstacle is what keeps the allocation's tasks, and those of any replacement
// on this node, from starting now. It is empty if nothing is known to.
func (s *snapshot) obstacle(a *node.Alloc) string {
	for _, on := range []node.Dependency{node.OnVault, node.OnConsul} {
		for _, h := range s.Answers(on) {
			if h.Out() && slices.Contains(clustersNeededBy(a, on), h.Cluster) {
				return h.Problem
			}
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

func (s *snapshot) vaultsToAsk() []string  { return s.clustersToAsk(node.OnVault) }
func (s *snapshot) consulsToAsk() []string { return s.clustersToAsk(node.OnConsul) }

// clustersToAsk names the Vault or Consul clusters that only a replacement would need. Gather
// asks those of the tasks that have not ended.
func (s *snapshot) clustersToAsk(on node.Dependency) []string {
	var clusters []string
	for _, a := range slices.Concat(s.UnreplacedSystemAllocs(), s.StrandedAllocs()) {
		clusters = append(clusters, clustersNeededBy(a, on)...)
	}
	return node.Unasked(s.Answers(on), clusters)
}

func clustersNeededBy(a *node.Alloc, on node.Dependency) (clusters []string) {
	if a.Local != nil {
		clusters = node.ClustersOf(a.Local, on)
	}
	// Only state.db names the cluster, and the agent may have dropped its record.
	ending, usual := node.EndingVault, node.DefaultVault
	if on == node.OnConsul {
		ending, usual = node.EndingConsul, node.DefaultConsul
	}
	if clusters == nil && slices.ContainsFunc(a.Server.Tasks, func(t node.ServerTask) bool { return t.Ending == ending }) {
		return []string{usual}
	}
	return clusters
}
