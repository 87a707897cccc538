package checks

import (
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

func TestConsulLeftover(t *testing.T) {
	const id = "_nomad-task-" + webID + "-group-g-web-http"
	inConsul := func(status node.CheckStatus) bend {
		return func(s *scene) {
			s.Consul.Services = []node.ConsulService{{ID: id, Name: "web", AllocID: webID, Checks: []node.ConsulCheck{{Name: "up", Status: status}}}}
		}
	}
	sidecar := func(s *scene) {
		s.Consul.Services = append(s.Consul.Services, node.ConsulService{ID: id + "-sidecar-proxy", AllocID: webID, Sidecar: true})
	}
	expect(t, consulLeftover, both(finished, inConsul("critical")),
		verdict{name: "finished", want: "warning safe", does: []string{"deregister Consul service " + id}, says: "web, with 1 check"},
		verdict{name: "with its sidecar", bend: sidecar, want: "warning safe, warning safe"},
		verdict{name: "its port has a new listener", bend: inConsul("passing"), want: "warning safe"},
		verdict{name: "forgotten everywhere", bend: unknownHere, want: "warning confirm", says: "another cluster"},

		verdict{name: "unhealthy but wanted", bend: serverHas("run", "running")},
		verdict{name: "a task lives on", bend: withLiveTask},
		verdict{name: "another node's", bend: placedElsewhere},
		verdict{name: "a stopped second client's", bend: both(unknownHere, nextDoor)},
		verdict{name: "healthy and never seen here", bend: both(unknownHere, inConsul("passing"))},
		verdict{name: "unchecked and never seen here", bend: both(unknownHere, func(s *scene) { s.Consul.Services[0].Checks = nil })},
		verdict{name: "no server", bend: func(s *scene) { s.Cluster, s.Reach = nil, node.Reach{} }},
		verdict{name: "after the fix", bend: func(s *scene) { s.Consul.Services = nil }},
	)
}
