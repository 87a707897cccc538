package checks

import (
	"net/netip"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

func TestMisroutedPort(t *testing.T) {
	const deadID = "cccccccc-0000-4000-8000-000000000000"
	leftover := func(port uint16, order int) bend {
		return both(forwards(deadID, port, successorIP, order), func(s *scene) { s.Cluster.Gone[deadID] = true })
	}
	foreign := func(target netip.Addr, change func(*node.Diversion)) bend {
		return func(s *scene) {
			d := node.Diversion{
				MappedPort: node.MappedPort{Protocol: "tcp", HostPort: 8080}, Target: target,
				Chain: sharedChain("nat", "PREROUTING"), Words: []string{"--comment", "it's old", "-j", "DNAT"},
			}
			if change != nil {
				change(&d)
			}
			s.Host.Diversions = []node.Diversion{d}
		}
	}
	inHostNetwork := func(s *scene) {
		s.local.NetworkMode, s.Host.RuleGroups, s.Host.Results, s.Host.Namespaces = "host", nil, nil, nil
	}
	expect(t, misroutedPort, plugged,
		verdict{name: "a dead allocation's rule", bend: leftover(8080, 1), want: "error advice", says: "allocation cccccccc takes it first"},
		verdict{name: "on a port in the host's network", bend: both(inHostNetwork, leftover(8080, 1)), want: "error advice"},
		verdict{name: "another program's rule", bend: foreign(successorIP, nil), want: "error advice", says: "goes to " + successorIP.String()},
		verdict{name: "the task may have made it", bend: both(inHostNetwork, foreign(successorIP, nil)), want: "notice advice"},

		verdict{name: "removed"},
		verdict{name: "its own rule comes first", bend: leftover(8080, 3)},
		verdict{name: "another port", bend: leftover(8081, 1)},
		verdict{name: "no traffic reaches the chain", bend: both(inHostNetwork, leftover(8080, 1), func(s *scene) {
			s.Host.IdleChains = []node.Chain{sharedChain("nat", node.HostPortChain)}
		})},
		verdict{name: "it leads to the allocation", bend: foreign(webIP, nil)},
		verdict{name: "at another address", bend: foreign(successorIP, func(d *node.Diversion) { d.HostIP = containerIP })},
		verdict{name: "in the other family", bend: foreign(successorIP, func(d *node.Diversion) { d.Chain.Family = "ip6" })},
	)
	wantCommands(t, misroutedPort, both(plugged, foreign(successorIP, nil)), `iptables-nft -t nat -D PREROUTING --comment 'it'\''s old' -j DNAT`)
	// The command is for this client, whatever others the host has.
	wantCommands(t, misroutedPort, both(plugged, leftover(8080, 1)), "statedoctor repair --only cni.stale-rules "+newScene().Layout.DataDir)
	expect(t, misroutedPort, onDockerNetwork,
		verdict{name: "its proxy has died", bend: func(s *scene) { s.Host.Own.Unserved = s.Host.Containers[0].Net.Published }, want: "warning advice", says: "port 8080"},
		verdict{name: "a rule for an earlier container", bend: foreign(successorIP, nil), want: "error advice"},
		verdict{name: "Docker's own rule", bend: foreign(containerIP, nil)},
	)
}

func TestRulesForCallersOnTheSameBridge(t *testing.T) {
	rule := func(source, jump string) bend {
		return func(s *scene) {
			spec := source + "-p tcp -m tcp --dport 8080 -j " + jump
			s.Host.RuleGroups[0].Rules = append(s.Host.RuleGroups[0].Rules, node.Rule{Chain: sharedChain("nat", "CNI-DN-1"), Spec: spec})
		}
	}
	marked := rule("-s 172.26.64.0/20 ", node.MarkChain)
	expect(t, missingRules, both(wired, rule("", "DNAT --to-destination 172.26.64.2:80"), rule("-s 127.0.0.1/32 ", node.MarkChain)),
		verdict{name: "its own is gone", want: "warning advice", says: "no answer from its ports"},
		verdict{name: "a shared one is gone", want: "warning advice",
			bend: both(marked, func(s *scene) { s.Host.IdleChains = []node.Chain{sharedChain("nat", node.MarkChain)} })},
		verdict{name: "written again", bend: marked},
		verdict{name: "a custom network may have none", bend: func(s *scene) { s.local.NetworkMode, s.Host.Results[0].Network = "cni/own", "own" }},
	)
}
