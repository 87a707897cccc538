package checks

import (
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
)

// inTouchFor has the agent start, and register at once, that long ago.
func inTouchFor(d time.Duration) bend {
	return both(besideAgent, func(s *scene) { s.Host.Agents[0].Started, s.Cluster.Node.StatusUpdatedAt = now.Add(-d), now.Add(-d) })
}

func TestServiceMissing(t *testing.T) {
	declares := func(services ...boltstate.Service) bend { return func(s *scene) { s.local.Services = services } }
	ofTask := declares(boltstate.Service{Name: "web", Provider: "nomad", Task: "t"})
	port := func(label string) boltstate.Service {
		return boltstate.Service{Name: "web", Provider: "nomad", PortLabel: label}
	}
	groupDelay := func(s *scene) { s.local.ShutdownDelay = time.Minute }
	missedHeartbeat := func(s *scene) { s.Cluster.Node.MissedHeartbeatAt = now.Add(-time.Minute) }
	deferred := both(declares(), func(s *scene) { s.local.DeferredServices = []string{"web"} })
	expect(t, serviceMissing, both(inTouchFor(time.Hour), deregistered),
		verdict{name: "the group's", want: "error confirm", says: "not registered: web"},
		verdict{name: "a task's", bend: ofTask, want: "error confirm"},
		verdict{name: "after a missed heartbeat", bend: both(groupDelay, missedHeartbeat), want: "error confirm", says: "missed a heartbeat at"},
		verdict{name: "perhaps in a restart's shutdown_delay", bend: groupDelay, want: "notice confirm", says: "if it is being restarted"},
		verdict{name: "one port of two", bend: both(registered, declares(port("a"), port("b"))), want: "error confirm"},
		verdict{name: "long after a restart", bend: events(time.Hour, "Restart Signaled", "Started"), want: "error confirm"},
		verdict{name: "deferred for good", bend: deferred, want: "error confirm", says: "has not fetched"},
		verdict{name: "deferred a minute ago", bend: both(deferred, inTouchFor(time.Minute))},
		verdict{name: "deferred, and the agent has yet to register", bend: both(deferred, func(s *scene) { s.Cluster.Node.StatusUpdatedAt = now.Add(-2 * time.Hour) })},
		verdict{name: "the agent has just started", bend: inTouchFor(5 * time.Second)},
		verdict{name: "the agent is stopped", bend: func(s *scene) { s.Host.Agents = nil }},
		verdict{name: "the node is down", bend: nodeIs("down")},
		verdict{name: "starting", bend: serverHas("run", "pending")},
		verdict{name: "stopping", bend: serverHas("stop", "running")},
		verdict{name: "a task's shutdown_delay", bend: both(ofTask, events(time.Minute, "Started", "Restart Signaled", "Waiting for shutdown delay"))},
		verdict{name: "its leader has died", bend: events(time.Minute, "Started", "Leader Task Dead")},
		verdict{name: "only poststop runs", bend: func(s *scene) { s.local.Tasks[0].Hook = "poststop" }},
		verdict{name: "its namespace was not read", bend: func(s *scene) { s.Cluster.ServiceNamespaces = nil }},
		verdict{name: "declared twice", bend: both(registered, declares(port("a"), port("a")))},
		verdict{name: "named with a variable", bend: both(registered, declares(boltstate.Service{Name: "${NOMAD_JOB_NAME}", Provider: "nomad"}))},
		verdict{name: "registered again", bend: registered},
	)
}
