package checks

import (
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/evidence"
)

func TestIdentityFiles(t *testing.T) {
	idFile := func(id string, state evidence.IDState) bend {
		return func(s *scene) { s.Identity.ID, s.Identity.IDFile = id, state }
	}
	secretFile := func(state evidence.IDState) bend { return func(s *scene) { s.Identity.SecretFile = state } }
	strange := func(s *scene) { s.Cluster.Node, s.Cluster.Allocs = nil, nil }
	otherHost := func(s *scene) { s.Cluster.Node.Hostname = "node2" }
	expect(t, nodeIdentity, both(),
		verdict{name: "ID lost", bend: idFile("", evidence.IDMissing), want: "error advice", says: "allocations of node " + nodeID},
		verdict{name: "ID replaced", bend: idFile(otherID, evidence.IDSound), want: "error advice", says: "will destroy them"},
		verdict{name: "ID with a newline", bend: idFile(nodeID, evidence.IDPadded), want: "error advice", says: "white space"},
		verdict{name: "ID malformed", bend: both(unrecorded, idFile("", evidence.IDMalformed)), want: "error advice", says: "does not hold a UUID"},
		verdict{name: "cloned", bend: otherHost, want: "error advice", says: "Host node2"},
		verdict{name: "unknown to the cluster", bend: strange, want: "warning advice", says: "does not know this node"},
		verdict{name: "secret lost", bend: secretFile(evidence.IDMissing), want: "error advice", says: "secret-id is missing"},
		verdict{name: "secret with a newline", bend: secretFile(evidence.IDPadded), want: "error advice"},
		verdict{name: "renamed while down", bend: both(otherHost, func(s *scene) { s.Cluster.Node.Status = "down" })},
		verdict{name: "unknown, with nothing to lose", bend: both(strange, unrecorded, secretFile(evidence.IDMissing))},
		verdict{name: "first boot", bend: both(unrecorded, idFile("", evidence.IDMissing), secretFile(evidence.IDMissing))},
		verdict{name: "files unreadable", bend: both(idFile("", evidence.IDUnreadable), secretFile(evidence.IDUnreadable))},
		verdict{name: "files put back"},
	)
}

func TestIdentityToken(t *testing.T) {
	expires := func(at time.Time) bend {
		return func(s *scene) { s.State.Identity = &boltstate.NodeIdentity{NodeID: nodeID, Expires: at} }
	}
	const token, registration = "node_identity_state", "node_registration"
	expect(t, nodeIdentity, expires(now.Add(-time.Hour)),
		verdict{name: "node known", want: "warning confirm", does: []string{token, "!" + registration}},
		verdict{name: "node forgotten", bend: both(unrecorded, func(s *scene) { s.Cluster.Node = nil }), want: "error confirm", does: []string{token, registration}},
		verdict{name: "offline", bend: offline, want: "warning confirm", does: []string{token, registration}},
		verdict{name: "still valid", bend: expires(now.Add(time.Minute))},
		verdict{name: "no expiry to read", bend: expires(time.Time{})},
		verdict{name: "dropped", bend: func(s *scene) { s.State.Identity = nil }},
	)
}
