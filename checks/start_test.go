package checks

import (
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/cluster"
)

func withoutServices(s *scene) { s.local.Services = nil }

func TestNoServers(t *testing.T) {
	outage := func(s *scene) {
		s.Cluster, s.Reach = nil, cluster.Reach{Outage: "no server accepts connections", Problem: "no answer"}
	}
	only := func(b bend) bend { return both(withoutServices, b) }
	expect(t, noServers, outage,
		verdict{name: "Nomad service", want: "error advice", says: "Nomad services"},
		verdict{name: "template", bend: only(func(s *scene) { s.local.Tasks[0].HasTemplates = true }), want: "error advice", says: "templates"},
		verdict{name: "identity", bend: only(func(s *scene) { s.local.HasSignedIdentities = true }), want: "error advice", says: "identities"},
		verdict{name: "CSI", bend: only(func(s *scene) { s.local.CSIRequested = []string{"data"} }), want: "error advice", says: "CSI"},
		verdict{name: "after a reboot", bend: rebooted, want: "error advice"},
		verdict{name: "nothing needs a server", bend: withoutServices},
		verdict{name: "Consul service", bend: func(s *scene) { s.local.Services[0].Provider = "consul" }},
		verdict{name: "template of a task that has ended", bend: only(func(s *scene) {
			s.local.Tasks = append(s.local.Tasks, boltstate.Task{Name: "init", State: boltstate.TaskDead, HasTemplates: true})
		})},
		verdict{name: "not to be restored", bend: func(s *scene) { s.local.DesiredStatus = "stop" }},
		verdict{name: "the agent is the server", bend: func(s *scene) { s.Settings.IsServer = true }},
		verdict{name: "only the API is out of reach", bend: func(s *scene) { s.Reach.Outage = "" }},
		verdict{name: "the leader is back", bend: func(s *scene) { s.Cluster, s.Reach = newScene().Cluster, newScene().Reach }},
	)
}

func TestSlowDiscovery(t *testing.T) {
	byQuery := func(s *scene) { s.Settings.Discovery, s.Settings.ConfigDir = "a retry_join query", "/etc/nomad.d" }
	expect(t, slowDiscovery, byQuery,
		verdict{name: "peers known", want: "warning confirm", does: []string{"/etc/nomad.d/statedoctor-servers.hcl"}, says: "retry_join"},
		verdict{name: "no config directory", bend: func(s *scene) { s.Settings.ConfigDir = "" }, want: "warning advice"},
		verdict{name: "no peers", bend: func(s *scene) { s.Cluster.Peers = nil }, want: "warning advice"},
		verdict{name: "peers of another cluster", bend: func(s *scene) { s.Cluster.Node = nil }, want: "warning advice"},
		verdict{name: "offline", bend: offline, want: "warning advice"},
		verdict{name: "a copied directory", bend: copied, want: "warning advice"},
		verdict{name: "nothing needs a server", bend: withoutServices},
		verdict{name: "not to be restored", bend: finished},
		verdict{name: "the file is written", bend: func(s *scene) { s.Settings.Discovery = "" }},
	)
}
