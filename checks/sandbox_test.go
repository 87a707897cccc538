package checks

import (
	"net/netip"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

// attached gives the allocation a cached result of bridge mode, whose veth is in this state.
func attached(link node.LinkState) bend {
	return func(s *scene) {
		withCachedResult(s)
		r := &s.Host.Results[0]
		r.Interface, r.Addresses = "eth0", []netip.Addr{webIP}
		r.Setup = &node.CNISetup{Plugins: []string{"loopback", "bridge", "firewall", "portmap"}, HostLocal: true, Veth: "veth1", Link: link}
	}
}

func TestAnInterfaceThatMayCarryAGuestStays(t *testing.T) {
	expect(t, brokenSandbox, func(s *scene) { s.Host.Namespaces[0].Interfaces[0].Addresses = nil },
		verdict{name: "still on the bridge", bend: attached(node.LinkOnBridge), want: "error advice", says: "still connected"},
		verdict{name: "gone", bend: both(attached(node.LinkGone), func(s *scene) { s.Host.Namespaces[0].Interfaces = nil }), want: "error safe"},
	)
}

func TestRulesDoNotComeBackWithoutAnotherPluginsFilter(t *testing.T) {
	chained := func(plugin string, accepts bool) bend {
		return func(s *scene) {
			setup := s.Host.Results[0].Setup
			setup.Plugins, setup.Accepts = append(setup.Plugins, plugin), accepts
			setup.Ports = []node.MappedPort{{Protocol: "tcp", HostPort: 8080}}
		}
	}
	expect(t, missingRules, attached(node.LinkOnBridge),
		verdict{name: "an unknown plugin", bend: chained("outbound", true), want: "error advice"},
		verdict{name: "only its ports are missing", bend: chained("outbound", false), want: "error safe"},
		verdict{name: "a transparent proxy", bend: chained("consul-cni", true), want: "error safe"},
	)
}

func TestRulesWaitForAStaleOneThatTheyWouldRevive(t *testing.T) {
	const deadID = "cccccccc-0000-4000-8000-000000000000"
	idle := func(s *scene) {
		s.Host.IdleChains = []node.Chain{{Backend: node.IPTablesNFT, Family: "ip", Table: "nat", Name: node.HostPortChain}}
	}
	base := both(attached(node.LinkOnBridge), withSuccessor, func(s *scene) {
		s.Host.Results[0].Setup.Ports = []node.MappedPort{{Protocol: "tcp", HostPort: 9090}}
		s.Cluster.Gone[deadID] = true
	})
	expect(t, missingRules, base,
		verdict{name: "on a task's port", bend: both(idle, forwards(deadID, 8080, successorIP, 1)), want: "error advice"},
		verdict{name: "on a free port", bend: both(idle, forwards(deadID, 7070, successorIP, 1)), want: "error safe"},
		verdict{name: "already in force", bend: forwards(deadID, 8080, successorIP, 1), want: "error safe"},
		verdict{name: "once it is removed", bend: idle, want: "error safe"},
	)
}
