package checks

import (
	"net/netip"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

const oddProblem = "it is odd"

func oddPause(allocID string) bend {
	return func(s *scene) {
		s.Host.Containers = append(s.Host.Containers, node.Container{ID: "c", Name: "nomad_init_" + allocID, AllocID: allocID, Pause: true, Unreadable: oddProblem})
	}
}

func oddNamespace(allocID string, mounted bool) bend {
	return func(s *scene) {
		s.Host.Namespaces = append(s.Host.Namespaces, node.Namespace{AllocID: allocID, Path: "/run/netns/" + allocID, Mounted: mounted, Unreadable: oddProblem})
	}
}

func oddDefinition(s *scene) {
	s.Host.UnreadNetworks = []node.UnreadableFile{{Path: "/opt/cni/config/a.conf", Problem: oddProblem}}
}

func oddReservation(ip netip.Addr) bend {
	return func(s *scene) {
		s.Host.Reservations = append(s.Host.Reservations, node.Reservation{Network: node.BridgeNetwork, Dir: cniDir, IP: ip, Owner: node.UnknownOwner, Unreadable: oddProblem})
	}
}

func oddResult(s *scene) {
	withCachedResult(s)
	s.Host.Results[0].Unreadable = oddProblem
}

func TestAnOddObjectIsReported(t *testing.T) {
	expect(t, hostUnreadable, both(),
		verdict{name: "a container", bend: oddPause(webID), want: "warning advice", says: oddProblem},
		verdict{name: "a namespace", bend: oddNamespace(otherID, false), want: "warning advice"},
		verdict{name: "a definition", bend: oddDefinition, want: "warning advice"},
		verdict{name: "a reservation", bend: oddReservation(webIP.Next()), want: "warning advice"},
		verdict{name: "a result", bend: oddResult, want: "warning advice"},
		verdict{name: "another node's container", bend: both(oddPause(webID), placedElsewhere)},
		verdict{name: "none", bend: withCachedResult},
	)
}

func TestAContainerThatCannotBeInspectedGetsNoHandle(t *testing.T) {
	expect(t, allocMissing, both(inContainer("c"), unrecorded, copyFetched),
		verdict{name: "its own", bend: func(s *scene) { s.Host.Containers[0].Unreadable = oddProblem }, want: "error advice"},
		verdict{name: "another's", bend: oddPause(otherID), want: "error safe", does: []string{"write-handle"}},
	)
}

func TestAnOddObjectProtectsOnlyWhatItMayBelongTo(t *testing.T) {
	expect(t, staleReservation, rebooted,
		verdict{name: "its container", bend: oddPause(webID)},
		verdict{name: "its namespace", bend: oddNamespace(webID, false)},
		verdict{name: "a namespace that may have its address", bend: oddNamespace(otherID, true), want: "error advice"},
		verdict{name: "another's container", bend: oddPause(otherID), want: "error safe"},
		verdict{name: "a link in another's namespace's place", bend: oddNamespace(otherID, false), want: "error safe"},
		verdict{name: "a definition", bend: oddDefinition, want: "error safe"},
		verdict{name: "another address", bend: oddReservation(webIP.Next()), want: "error safe"},
		verdict{name: "its result", bend: oddResult, want: "error safe", does: []string{"!results"}},
	)
	expect(t, allocOrphaned, both(finished, forgotten),
		verdict{name: "a forgotten allocation", bend: oddPause(otherID), want: "warning safe"},
		verdict{name: "that may be alive", bend: oddPause(webID)},
	)
	unreadOwn := both(func(s *scene) { s.Host.Reservations = nil }, oddReservation(webIP))
	expect(t, missingReservation, unreadOwn, verdict{name: "its reservation may be that one"})
	expect(t, leakedReservation, both(finished, unreadOwn), verdict{name: "it is never released"})
}
