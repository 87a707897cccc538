package checks

import (
	"slices"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

// besideAgent is a live look at a node whose agent runs.
func besideAgent(s *scene) {
	s.Live, s.Host.Agents = true, []node.Agent{{PID: 50, StateDB: s.Layout.StateDB}}
}

func nodeIs(status node.NodeStatus) bend { return func(s *scene) { s.Cluster.Node.Status = status } }

func TestNodeDown(t *testing.T) {
	expect(t, nodeDown, both(nodeIs("down"), serverHas("stop", "lost")),
		verdict{name: "a task still runs", want: "error advice", says: "Once the agent starts, it will stop 1 allocation still running"},
		verdict{name: "not yet marked lost", bend: serverHas("run", "running"), want: "error advice", says: "lost: aaaaaaaa (web)"},
		verdict{name: "the host cannot be read", bend: both(processesGone, procHidden), want: "error advice", says: "may still be running"},
		verdict{name: "the agent runs", bend: besideAgent, want: "error advice", says: "Once it reconnects, it will stop 1 allocation"},
		verdict{name: "the agent runs, with no work", bend: both(besideAgent, finished), want: "error advice", says: "heartbeats do not reach"},
		verdict{name: "after a reboot", bend: rebooted, want: "notice advice", says: "No task of them is running"},
		verdict{name: "stopped with no work", bend: finished},
		verdict{name: "held for its return", bend: serverHas("run", "unknown")},
		verdict{name: "disconnected", bend: both(nodeIs("disconnected"), serverHas("run", "unknown"))},
		verdict{name: "starting", bend: nodeIs("initializing")},
		verdict{name: "offline", bend: offline},
		verdict{name: "back again", bend: both(nodeIs("ready"), finished)},
	)
}

func TestNodeDownNamesTheJobs(t *testing.T) {
	s := newScene()
	both(nodeIs("down"), serverHas("stop", "lost"))(s)
	s.local.Namespace, s.local.JobID = "shop", "-web; reboot"
	want := []string{"nomad job status -namespace=shop -- '-web; reboot'", "nomad node status " + nodeID}
	if got := s.findings(nodeDown)[0].Commands; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
