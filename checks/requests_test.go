package checks

import (
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// expectRequest is expect for a plan that an operator asks for. A refusal is wanted as "refused".
func expectRequest(t *testing.T, plan func(*node.Node) (Finding, error), cases ...verdict) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			s := newScene()
			if c.bend != nil {
				c.bend(s)
			}
			s.Link()
			f, err := plan(s.Node)
			switch {
			case err != nil && (c.want != "refused" || !strings.Contains(err.Error(), c.says)):
				t.Fatalf("refused: %v", err)
			case err != nil:
			case remedyOf(t, f) != c.want:
				t.Fatalf("got %s, want %s: %+v", remedyOf(t, f), c.want, f)
			default:
				c.checkDetails(t, f)
			}
		})
	}
}

func TestForget(t *testing.T) {
	shell := func(s *scene) {
		s.Host.Processes = append(s.Host.Processes, node.Process{PID: 7, Comm: "bash", AllocID: webID, Role: node.RoleTask, By: node.ByCwd})
	}
	unsent := func(s *scene) { s.local.Tasks[0].State = boltstate.TaskDead }
	expectRequest(t, func(n *node.Node) (Finding, error) { return Forget(n, webID, false) },
		verdict{name: "alive", want: "refused", says: "add --stop"},
		verdict{name: "wanted", bend: rebooted, want: "confirm", says: "no server has said that it is over", does: []string{"prune", "set aside", "172.26.64.2", "delete Nomad service"}},
		verdict{name: "no server", bend: both(rebooted, offline), want: "confirm", does: []string{"prune", "set aside", "!until the agent"}},
		verdict{name: "the agent would delete it", bend: both(finished, forgotten), want: "confirm", does: []string{"until the agent has started"}},
		verdict{name: "the agent would skip it", bend: both(finished, forgotten, func(s *scene) { s.local.Usable = false }), want: "confirm", does: []string{"set aside", "!until the agent"}},
		verdict{name: "finished", bend: finished, want: "confirm", does: []string{"prune", "!revoke"}},
		verdict{name: "logged in to Consul", bend: both(rebooted, loggedIn), want: "confirm", says: "tokens are revoked", does: []string{"revoke 1 Consul token"}},
		verdict{name: "which is down", bend: both(rebooted, loggedIn, func(s *scene) { s.Consul = nil }), want: "confirm", says: "stay valid for good", does: []string{"!revoke"}},
		verdict{name: "disconnected", bend: both(rebooted, serverHas("run", "unknown")), want: "confirm", says: "waiting for it to reconnect"},
		verdict{name: "an unsent result", bend: both(rebooted, jobType("batch"), unsent), want: "confirm", says: "which no server has received"},
		verdict{name: "batch work", bend: both(rebooted, jobType("batch")), want: "confirm", says: "could repeat work"},
		verdict{name: "hidden processes", bend: both(rebooted, procHidden), want: "refused", says: "may be alive"},
		verdict{name: "Docker is down", bend: both(rebooted, driver("docker"), dockerDown), want: "refused", says: "Docker could not be asked"},
		verdict{name: "an unknown driver", bend: both(rebooted, driver("firecracker")), want: "confirm", says: "may be alive", does: []string{"prune", "!set aside", "!172.26", "!service"}},
		verdict{name: "a copy", bend: copied, want: "confirm", does: []string{"prune", "!set aside", "!stop"}},
		verdict{name: "maybe a clone", bend: both(rebooted, func(s *scene) { s.Cluster.OtherAgent = node.OtherAgentUnknown }), want: "confirm", does: []string{"set aside", "!service"}},
		verdict{name: "another node's", bend: both(rebooted, func(s *scene) { s.server.NodeID = otherID }), want: "confirm", does: []string{"prune", "!set aside", "!service"}},
	)
	expectRequest(t, func(n *node.Node) (Finding, error) { return Forget(n, webID, true) },
		verdict{name: "stopped", want: "stops", says: "PID 101", does: []string{"stop its tasks", "stop process 100", "remove namespace", "prune"}},
		verdict{name: "a shell in its directory", bend: shell, want: "refused", says: "PID 7 (bash)"},
		verdict{name: "alive, and partly hidden", bend: procHidden, want: "refused"},
		verdict{name: "alive under an unknown driver", bend: driver("firecracker"), want: "refused"},
	)
}

func TestAYesToForgetOutlastsATasksNewChild(t *testing.T) {
	key := func(pid int) string {
		s := newScene()
		s.Host.Processes = append(s.Host.Processes, node.Process{PID: pid, AllocID: webID, Task: "t", Role: node.RoleTask, Strong: true})
		s.Host.Namespaces[0].Occupants = pid
		s.Link()
		f, err := Forget(s.Node, webID, true)
		if err != nil {
			t.Fatal(err)
		}
		return f.Fix.Key()
	}
	if first, second := key(200), key(201); first != second {
		t.Errorf("%s\nis not\n%s", first, second)
	}
}

func TestRefetch(t *testing.T) {
	fetched := func(s *scene) { s.server.HasCopy, s.server.CopyIsSigned = true, true }
	expectRequest(t, func(n *node.Node) (Finding, error) { return Refetch(n, webID) },
		verdict{name: "its task is gone", bend: both(fetched, rebooted), want: "confirm", does: []string{"write-alloc", "!prune", "!stop"}},
		verdict{name: "no copy", want: "refused", says: "did not give its copy"},
		verdict{name: "no server", bend: offline, want: "refused", says: "no server gave its record"},
		verdict{name: "forgotten", bend: forgotten, want: "refused", says: "statedoctor forget"},
		verdict{name: "another node's", bend: both(fetched, func(s *scene) { s.server.NodeID = otherID }), want: "refused", says: "another node"},
		verdict{name: "maybe a clone", bend: both(fetched, func(s *scene) { s.Cluster.OtherAgent = node.OtherAgentUnknown }), want: "refused", says: "nother machine"},
	)
}
