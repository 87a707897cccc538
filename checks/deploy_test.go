package checks

import (
	"slices"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

const deploymentID = "dddddddd-0000-4000-8000-000000000000"

// markedHealthyAt is the moment of the verdict, and second 0 of a history.
var markedHealthyAt = now.Add(-time.Hour)

func deployed(s *scene) {
	s.local.DeploymentID, s.local.MinHealthyTime, s.local.HealthCheck = deploymentID, 10*time.Second, "checks"
	s.local.Deploy = &boltstate.DeployStatus{Healthy: new(true), Timestamp: markedHealthyAt}
	history(-10)(s)
}

// history has the task start and die in turn, at these seconds.
func history(seconds ...int) bend {
	return func(s *scene) {
		events := []boltstate.Event{{Type: "Received"}}
		for i, second := range seconds {
			at := markedHealthyAt.Add(time.Duration(second) * time.Second)
			events = append(events, boltstate.Event{Type: []string{"Started", "Terminated"}[i%2], Time: at})
		}
		s.local.Tasks[0].Events = events
	}
}

// events gives the task these events, the last of them that long ago.
func events(ago time.Duration, types ...string) bend {
	return func(s *scene) {
		s.local.Tasks[0].Events = nil
		for _, kind := range types {
			s.local.Tasks[0].Events = append(s.local.Tasks[0].Events, boltstate.Event{Type: kind, Time: now.Add(-ago)})
		}
	}
}

func TestUnprovenUptime(t *testing.T) {
	expect(t, unprovenHealth, both(deployed, history(-10, -7, -2)),
		verdict{name: "died and restarted", want: "warning advice", says: "Deployment dddddddd counted it as healthy, but task t had died"},
		verdict{name: "offline", bend: offline, want: "warning advice"},
		verdict{name: "marked on the server only", bend: func(s *scene) { s.local.Deploy, s.server.HealthyAt = nil, markedHealthyAt }, want: "warning advice"},
		verdict{name: "died just after an early verdict", bend: history(-1, 2), want: "warning advice", says: "only 3s of the 10s"},
		verdict{name: "never died", bend: history(-10)},
		verdict{name: "died, and then stayed up", bend: history(-30, -28, -10)},
		verdict{name: "died long after", bend: history(-10, 600, 615)},
		verdict{name: "the early events are gone", bend: func(s *scene) { s.local.Tasks[0].Events = s.local.Tasks[0].Events[1:] }},
		verdict{name: "a task that is meant to end", bend: func(s *scene) { s.local.Tasks[0].Hook = "prestart" }},
		verdict{name: "marked unhealthy", bend: func(s *scene) { s.local.Deploy.Healthy = new(false) }},
		verdict{name: "no verdict yet", bend: func(s *scene) { s.local.Deploy = nil }},
		verdict{name: "health is manual", bend: func(s *scene) { s.local.HealthCheck = "manual" }},
		verdict{name: "the job was reverted", bend: serverHas("stop", "running")},
	)
}

func TestUnprovenChecks(t *testing.T) {
	inConsul := func(checks ...node.ConsulCheck) bend {
		return func(s *scene) {
			s.local.Services = []boltstate.Service{{Name: "web", Provider: "consul", Checks: 1}}
			s.Consul.Services = []node.ConsulService{{ID: "_nomad-task-" + webID + "-web", AllocID: webID, Checks: checks}}
		}
	}
	nomadCheck := func(mode, status string) bend {
		return both(inConsul(node.ConsulCheck{Status: "passing"}), func(s *scene) {
			s.State.CheckResults = []boltstate.CheckResult{{AllocID: webID, Check: "alive", Mode: mode, Status: status, Timestamp: markedHealthyAt.Add(-5 * time.Second)}}
		})
	}
	failingSince := func(d time.Duration) bend {
		return both(nomadCheck("healthiness", "failure"), func(s *scene) { s.State.CheckResults[0].Timestamp = markedHealthyAt.Add(d) })
	}
	service := func(change func(*boltstate.Service)) bend { return func(s *scene) { change(&s.local.Services[0]) } }
	ignored := service(func(s *boltstate.Service) { s.IgnoredChecks = 1 })
	inTeam := service(func(s *boltstate.Service) { s.ConsulNamespace = "team" })
	byHand := func(s *scene) { s.local.Deploy, s.server.HealthyAt = nil, markedHealthyAt }
	critical := inConsul(node.ConsulCheck{Name: "alive", Status: "critical"})
	lapsed := both(byHand, inConsul(node.ConsulCheck{Name: "script", Status: "critical", Pushed: true}))
	expect(t, unprovenHealth, both(deployed, inConsul()),
		verdict{name: "check absent", want: "warning advice", says: "Consul has 0 of its 1 check"},
		verdict{name: "service absent", bend: func(s *scene) { s.Consul.Services = nil }, want: "warning advice"},
		verdict{name: "absent, and ignored", bend: ignored},
		verdict{name: "in another namespace", bend: inTeam},
		verdict{name: "in the agent's namespace", bend: both(inTeam, func(s *scene) { s.Consul.Namespace = "team" }), want: "warning advice"},
		verdict{name: "in another cluster", bend: service(func(s *boltstate.Service) { s.ConsulCluster = "other" })},
		verdict{name: "absent since a later restart", bend: func(s *scene) { s.local.Tasks[0].LastRestart = now.Add(-time.Minute) }},
		verdict{name: "absent for a shutdown_delay", bend: events(time.Minute, "Received", "Started", "Restart Signaled")},
		verdict{name: "critical, and marked by hand", bend: both(critical, byHand), want: "warning advice", says: "critical: alive"},
		verdict{name: "critical, and ignored", bend: both(critical, byHand, ignored)},
		verdict{name: "critical since it passed", bend: critical},
		verdict{name: "Nomad check failing since later", bend: failingSince(time.Minute)},
		verdict{name: "Nomad check failing since that second", bend: failingSince(-time.Second / 2)},
		verdict{name: "script check critical beside the agent", bend: both(lapsed, func(s *scene) { s.Live = true }), want: "warning advice"},
		verdict{name: "script check lapsed with the agent", bend: lapsed},
		verdict{name: "Nomad check failing", bend: nomadCheck("healthiness", "failure"), want: "warning advice", says: "Nomad check alive"},
		verdict{name: "readiness check failing", bend: nomadCheck("readiness", "failure")},
		verdict{name: "all checks passing", bend: nomadCheck("healthiness", "success")},
		verdict{name: "a token that sees nothing", bend: func(s *scene) { s.Consul = &node.ConsulView{MayHide: true} }},
		verdict{name: "Consul is down", bend: func(s *scene) { s.Consul = nil }},
		verdict{name: "after a reboot", bend: rebooted},
		verdict{name: "health is by task states", bend: func(s *scene) { s.local.HealthCheck = "task_states" }},
	)
}

func TestUnprovenHealthNamesTheCommands(t *testing.T) {
	s := newScene()
	both(deployed, history(-10, -7, -2))(s)
	s.local.JobID, s.local.JobVersion = "web; reboot", 3
	want := []string{"nomad job deployments -namespace=default -- 'web; reboot'", "nomad job revert -namespace=default -- 'web; reboot' 2"}
	if got := s.findings(unprovenHealth)[0].Commands; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
