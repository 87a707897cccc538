package checks

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

func released(s *scene) { s.Host.Reservations = nil }

func reservedFor(owner string) bend {
	return func(s *scene) {
		s.Host.Reservations = []node.Reservation{{Network: node.BridgeNetwork, Dir: cniDir, IP: webIP, Owner: owner}}
	}
}

func TestStaleReservation(t *testing.T) {
	expect(t, staleReservation, rebooted,
		verdict{name: "after a reboot", want: "error safe", does: []string{"release " + cniDir + "/172.26.64.2", "!state.db"}},
		verdict{name: "needs no server", bend: offline, want: "error safe"},
		verdict{name: "disconnected", bend: serverHas("run", "unknown"), want: "error safe"},
		verdict{name: "a plain file where the namespace was", want: "error safe",
			bend: func(s *scene) { s.Host.Namespaces = []node.Namespace{{AllocID: webID, Path: "/run/netns/" + webID}} }},
		verdict{name: "dual stack", want: "error safe, error safe", bend: func(s *scene) {
			s.Host.Reservations = append(s.Host.Reservations, node.Reservation{Dir: cniDir, IP: netip.MustParseAddr("fd00::2"), Owner: webID})
		}},

		verdict{name: "after the fix", bend: released},
		verdict{name: "the namespace is there", bend: func(s *scene) { s.Host.Namespaces = newScene().Host.Namespaces }},
		verdict{name: "a task holds the namespace open", bend: process(node.RoleTask, true)},
		verdict{name: "its pause container runs", bend: func(s *scene) { s.Host.Containers = []node.Container{{AllocID: webID, Pause: true, Running: true}} }},
		verdict{name: "Docker is down", bend: both(driver("docker"), dockerDown)},
		verdict{name: "namespaces cannot be read", bend: func(s *scene) { s.Host.Sources.Namespaces = unreadable }},
		verdict{name: "not to be restored", bend: func(s *scene) { s.local.DesiredStatus = "stop" }},
		verdict{name: "a copied directory", bend: copied},
	)
}

func TestLeakedReservation(t *testing.T) {
	stranger := both(reservedFor(otherID), func(s *scene) { s.Cluster.Gone[otherID] = true })
	shared := func(s *scene) { s.Host.Reservations[0].Network = "shared" }
	attachedIn := func(netns string) bend {
		return func(s *scene) {
			s.Host.Results = []node.CachedResult{{Network: "shared", Owner: otherID, NetNS: netns}}
		}
	}
	expect(t, leakedReservation, both(finished, reservedFor(webID)),
		verdict{name: "a finished allocation's", want: "warning safe", says: "172.26.64.0/20 has 1 of 4093"},
		verdict{name: "known to nobody", bend: stranger, want: "warning safe"},
		verdict{name: "the range is full", bend: func(s *scene) { s.Settings.Subnets = []string{"172.26.64.0/30"} }, want: "error safe", says: "1 of 1"},
		verdict{name: "an empty file", bend: reservedFor(""), want: "warning safe"},
		verdict{name: "an empty file in a shared network", bend: both(reservedFor(""), shared), want: "warning confirm"},
		verdict{name: "an allocation's in a shared network", bend: shared, want: "warning safe"},
		verdict{name: "a bare UUID's in a shared network", bend: both(stranger, shared), want: "warning confirm", says: "another runtime"},
		verdict{name: "attached where Nomad does", bend: both(stranger, shared, attachedIn("/var/run/netns/"+otherID)), want: "warning confirm", says: "second client"},
		verdict{name: "attached elsewhere", bend: both(stranger, shared, attachedIn("/run/pods/"+otherID+"/ns")), want: "warning confirm", says: "another runtime"},

		verdict{name: "after the fix", bend: released},
		verdict{name: "the server has not heard", bend: serverHas("stop", "running")},
		verdict{name: "offline", bend: offline},
		verdict{name: "Podman's", bend: reservedFor(strings.Repeat("ab", 32))},
		verdict{name: "another node's", bend: both(reservedFor(otherID), func(s *scene) {
			s.Cluster.Allocs[otherID] = &node.ServerAlloc{ID: otherID, NodeID: "other", ClientStatus: "complete"}
		})},
		verdict{name: "perhaps a second client's", bend: both(stranger, func(s *scene) { s.Host.Agents = []node.Agent{{StateDB: "/second/state.db"}} })},
	)
}

func TestMissingReservation(t *testing.T) {
	const runDir = "/var/run/cni/nomad"
	expect(t, missingReservation, released,
		verdict{name: "unreserved", want: "error safe", does: []string{"reserve " + cniDir + "/172.26.64.2 for " + webID}},
		verdict{name: "reserved only where the agent no longer looks", want: "error safe", does: []string{"reserve " + runDir},
			bend: both(reservedFor(webID), func(s *scene) { s.Host.Networks[0].Dirs = []string{cniDir, runDir} })},
		verdict{name: "no directory", bend: func(s *scene) { s.Host.Networks[0].Dirs = nil }, want: "error advice"},
		verdict{name: "reserved for someone else", bend: reservedFor(otherID), want: "error advice", says: "held both"},
		verdict{name: "behind an empty file", bend: reservedFor(""), want: "error safe", does: []string{"reserve ", "!release"}},

		verdict{name: "after the fix", bend: reservedFor(webID)},
		verdict{name: "an address that the task gave itself", bend: func(s *scene) {
			s.Host.Namespaces[0].Interfaces[0].Addresses[0] = netip.MustParsePrefix("198.51.100.1/24")
		}},
		verdict{name: "the files cannot be read", bend: func(s *scene) { s.Host.Sources.CNI = unreadable }},
		verdict{name: "no namespace", bend: rebooted},
	)
}
