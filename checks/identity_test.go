package checks

import (
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

func TestIdentityFiles(t *testing.T) {
	idFile := func(id string, state node.IDState) bend {
		return func(s *scene) { s.Identity.ID, s.Identity.IDFile = id, state }
	}
	secretFile := func(state node.IDState) bend { return func(s *scene) { s.Identity.SecretFile = state } }
	strange := func(s *scene) { s.Cluster.Node, s.Cluster.Allocs = nil, nil }
	otherHost := func(s *scene) { s.Cluster.Node.Hostname = "node2" }
	otherAgent := func(other node.OtherAgent) bend {
		return func(s *scene) { s.Cluster.OtherAgent, s.Cluster.OtherAgentDetail = other, "an agent answered" }
	}
	expect(t, nodeIdentity, both(),
		verdict{name: "cloned, with the same hostname", bend: otherAgent(node.OtherAgentAnswers), want: "error advice", says: "an agent answered"},
		verdict{name: "renamed", bend: both(otherHost, otherAgent(node.OtherAgentNone))},
		verdict{name: "renamed under its agent", bend: both(otherHost, otherAgent(node.OtherAgentNotAsked))},
		verdict{name: "ID lost", bend: idFile("", node.IDMissing), want: "error advice", says: "allocations of node " + nodeID},
		verdict{name: "ID replaced", bend: idFile(otherID, node.IDSound), want: "error advice", says: "will destroy them"},
		verdict{name: "ID with a newline", bend: idFile(nodeID, node.IDPadded), want: "error advice", says: "white space"},
		verdict{name: "ID malformed", bend: both(unrecorded, idFile("", node.IDMalformed)), want: "error advice", says: "does not hold a UUID"},
		verdict{name: "unknown to the cluster", bend: strange, want: "warning advice", says: "does not know this node"},
		verdict{name: "secret lost", bend: secretFile(node.IDMissing), want: "error advice", says: "secret-id is missing"},
		verdict{name: "secret with a newline", bend: secretFile(node.IDPadded), want: "error advice"},
		verdict{name: "secret refused", bend: func(s *scene) { s.Reach.SecretRefused = true }, want: "error advice", says: "refuse the node's secret"},
		verdict{name: "refused or forgotten", bend: func(s *scene) { s.Reach.SecretRefused, s.Cluster = true, nil }, want: "warning advice", says: "Either it is wrong"},
		verdict{name: "renamed while down", bend: both(otherHost, func(s *scene) { s.Cluster.Node.Status = "down" })},
		verdict{name: "unknown, with nothing to lose", bend: both(strange, unrecorded, secretFile(node.IDMissing))},
		verdict{name: "first boot", bend: both(unrecorded, idFile("", node.IDMissing), secretFile(node.IDMissing))},
		verdict{name: "files unreadable", bend: both(idFile("", node.IDUnreadable), secretFile(node.IDUnreadable))},
		verdict{name: "files put back"},
	)
}
