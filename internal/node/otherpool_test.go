package node_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/node/nodetest"
)

func TestAHiddenAllocationIsAnothersUnlessItIsTiedHere(t *testing.T) {
	const id = "bbbbbbbb-0000-4000-8000-000000000000"
	for _, tied := range []bool{false, true} {
		n := nodetest.Healthy()
		n.Cluster.OtherPool = []string{id}
		n.Host.Reservations = append(n.Host.Reservations, node.Reservation{Owner: id})
		if tied {
			n.Host.Processes = append(n.Host.Processes, node.Process{AllocID: id, AllocDir: nodetest.AllocDir})
		}
		n.Link()
		reported := slices.ContainsFunc(n.Sources(), func(s node.Source) bool { return strings.Contains(s.Detail, "another node pool") })
		if a := n.Alloc(id); a.Ours() != tied || reported != tied || a.Dead() {
			t.Errorf("tied: %t; ours: %t, reported: %t, dead: %t", tied, a.Ours(), reported, a.Dead())
		}
	}
}
