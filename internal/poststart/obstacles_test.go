package poststart

import (
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestNothingIsRevivedIntoAConsulThatIsOut(t *testing.T) {
	const again = "job web is running again"
	runs := placesAs(node.Running)
	consulIs := func(state node.HealthState) twist {
		return func(v *view) {
			v.ConsulClusters = []node.Health{{Cluster: node.DefaultConsul, State: state, Problem: "Consul is " + string(state)}}
		}
	}
	// A replacement logs in afresh.
	logsIn := func(v *view) {
		v.local.ConsulLogins = []boltstate.ConsulLogin{{Cluster: node.DefaultConsul, Stored: true}}
	}
	out := twists(logsIn, consulIs(node.HealthLeaderless))
	playAll(t, twists(jobOfType(node.SystemJob), failsWith(node.EndingSetup, "setup failure")),
		plot{
			name: "a leader comes in time", change: twists(between(0, 30, out), runs), from: 30, to: 38, evaluations: 1,
			says: []string{"once it can start: Consul is leaderless", again, noErrors},
		},
		plot{
			name: "the agent is slow to notice", from: 28, to: 36, evaluations: 4, says: []string{again, noErrors},
			change: twists(between(0, 3, out), between(28, 99, func(v *view) { v.successor(1, node.Running) })),
		},
		plot{name: "none comes", change: out, from: 45, to: 45, says: []string{"when the time ran out: Consul is leaderless"}},
		plot{
			name: "only its ending names Consul", change: twists(failsWith(node.EndingConsul, "no login"), consulIs(node.HealthDown)), from: 45, to: 45,
			says: []string{"did not survive the restart: task t: no login (start.consul)", "Consul is down"},
		},
		plot{name: "Consul does not say", change: twists(logsIn, consulIs(node.HealthUnknown), runs), says: []string{again}, to: 2, evaluations: 1},
		plot{name: "it does not use Consul", change: twists(consulIs(node.HealthDown), runs), says: []string{again}, to: 2, evaluations: 1},
	)
}
