package checks

import (
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

func registered(s *scene) { s.Cluster.Services = newScene().Cluster.Services }

func TestReplayedDelete(t *testing.T) {
	expect(t, replayedDelete, finished,
		verdict{name: "finished", want: "notice safe", does: []string{"remove-nomad-services", "!prune"}},
		verdict{name: "offline", bend: offline, want: "notice advice"},
		verdict{name: "the namespace is hidden", bend: func(s *scene) { s.Cluster.ServiceNamespaces = nil }, want: "notice advice"},
		verdict{name: "Docker is down", bend: both(driver("docker"), dockerDown), want: "notice advice"},

		verdict{name: "after the fix", bend: func(s *scene) { s.local.Services = nil }},
		verdict{name: "a Consul service", bend: func(s *scene) { s.local.Services[0].Provider = "consul" }},
		verdict{name: "still registered", bend: registered},
		verdict{name: "the server has not heard", bend: serverHas("stop", "running")},
		verdict{name: "its task lives on", bend: process(node.RoleTask, true)},
		verdict{name: "to be pruned anyway", bend: forgotten},
	)
}

func TestZombieService(t *testing.T) {
	expect(t, zombieService, both(finished, registered, serverHas("run", "failed")),
		verdict{name: "failed", want: "error safe", does: []string{"delete Nomad service _nomad-task-" + webID}},
		verdict{name: "lost", bend: serverHas("stop", "lost"), want: "error safe"},
		verdict{name: "known to nobody", bend: both(forgotten, unrecorded), want: "error safe"},
		verdict{name: "an ID that the API cannot name", bend: func(s *scene) { s.Cluster.Services[0].ID += "/x" }, want: "error advice"},

		verdict{name: "after the fix", bend: deregistered},
		verdict{name: "desired stop alone", bend: serverHas("stop", "running")},
		verdict{name: "disconnected", bend: serverHas("run", "unknown")},
		verdict{name: "lost but alive", bend: both(serverHas("stop", "lost"), process(node.RoleTask, true))},
		verdict{name: "hidden by ACLs", bend: func(s *scene) { delete(s.Cluster.Allocs, webID) }},
		verdict{name: "no record, and a runtime that cannot be asked", bend: both(forgotten, unrecorded, func(s *scene) {
			s.Host.ContainerRuntime, s.Host.Sources.Docker = true, unreadable
		})},
		verdict{name: "no process table", bend: procHidden},
	)
}
