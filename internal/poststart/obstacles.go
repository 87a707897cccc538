package poststart

import (
	"slices"

	"github.com/statedoctor/statedoctor/internal/afterstart"
	"github.com/statedoctor/statedoctor/internal/node"
)

func (s *snapshot) vaultsToAsk() []string  { return s.clustersToAsk(node.OnVault) }
func (s *snapshot) consulsToAsk() []string { return s.clustersToAsk(node.OnConsul) }

// clustersToAsk names the Vault or Consul clusters that only a replacement would need. Gather
// asks those of the tasks that have not ended.
func (s *snapshot) clustersToAsk(on node.Dependency) []string {
	var clusters []string
	for _, a := range slices.Concat(s.UnreplacedSystemAllocs(), s.StrandedAllocs()) {
		clusters = append(clusters, afterstart.ClustersNeededBy(a, on)...)
	}
	return node.Unasked(s.Answers(on), clusters)
}
