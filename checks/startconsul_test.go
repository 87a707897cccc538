package checks

import (
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

func consulState(state node.HealthState) bend {
	return func(s *scene) {
		s.ConsulClusters = []node.Health{{Cluster: node.DefaultConsul, State: state, Problem: "Consul says so"}}
	}
}

func storedLogin(cluster string, hasToken bool) bend {
	return func(s *scene) { s.local.ConsulLogins = []boltstate.ConsulLogin{{Cluster: cluster, Stored: hasToken}} }
}

func TestALoginNeedsConsulsLeader(t *testing.T) {
	withToken := storedLogin(node.DefaultConsul, true)
	expect(t, consulOut, both(release("1.9.7"), storedLogin(node.DefaultConsul, false), consulState(node.HealthDown)),
		verdict{name: "the Consul agent is away", want: "error advice", says: "get one try, and Consul is down"},
		verdict{name: "no leader", bend: consulState(node.HealthLeaderless), want: "error advice", says: "has no leader"},
		verdict{name: "no server", bend: consulState(node.HealthIsolated), want: "error advice", says: "has no leader"},
		verdict{name: "after a reboot", bend: rebooted, want: "error advice"},
		verdict{name: "the release is unknown", bend: outage, want: "error advice"},
		verdict{name: "the first start after an upgrade", bend: release("1.11.3"), want: "error advice"},
		verdict{name: "a token from before a downgrade", bend: withToken, want: "error advice"},
		verdict{name: "Consul starts after the agent", want: "error advice", says: "No wait can help", bend: func(s *scene) {
			s.ConsulClusters[0].HeldUnit = "consul.service"
		}},

		verdict{name: "Consul is back", bend: consulState(node.HealthReady)},
		verdict{name: "it could not be told", bend: consulState(node.HealthUnknown)},
		verdict{name: "1.11.3 has the token stored", bend: both(release("1.11.3"), withToken)},
		verdict{name: "the same, after a reboot", bend: both(release("1.11.3"), withToken, rebooted)},
		verdict{name: "the same, with no server to say so", bend: both(withToken, outage)},
		verdict{name: "another cluster", bend: storedLogin("other", false)},
		verdict{name: "no identity", bend: func(s *scene) { s.local.ConsulLogins = nil }},
		verdict{name: "it is to be stopped", bend: serverHas("stop", "running")},
	)
}

func TestTemplatesAndSidecarsNeedLessOfConsul(t *testing.T) {
	template := func(s *scene) { s.local.Tasks[0].TemplatesAskConsul = true }
	sidecar := func(s *scene) { s.local.Tasks[0].Envoy.AsksVersion = true }
	withACLs := both(storedLogin(node.DefaultConsul, true), consulState(node.HealthIsolated))
	expect(t, consulOut, both(release("1.11.3"), consulState(node.HealthDown)),
		verdict{name: "a template", bend: template, want: "error advice", says: "outlasts the retries of its templates"},
		verdict{name: "a template with no server", bend: both(template, consulState(node.HealthIsolated)), want: "error advice"},
		verdict{name: "a sidecar, which fails first", bend: both(template, sidecar), want: "error advice", says: "Envoy sidecars get one try"},
		verdict{name: "a sidecar after a reboot, with ACLs", bend: both(sidecar, withACLs, rebooted), want: "error advice", says: "has no leader"},

		verdict{name: "a live one, whose token Consul has cached", bend: both(sidecar, withACLs)},
		verdict{name: "a template that reads stale", bend: both(template, consulState(node.HealthLeaderless))},
		verdict{name: "a sidecar with no server", bend: both(sidecar, consulState(node.HealthIsolated))},
		verdict{name: "a template that retries for ever", bend: both(template, func(s *scene) {
			s.Settings.Templates = &node.TemplateConfig{Blocks: []node.TemplateBlock{{Consul: node.Retry{Attempts: new(0)}}}}
		})},
	)
}
