package checks

import (
	"net/netip"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

var successorIP = netip.MustParseAddr("172.26.64.3")

// forwards gives an allocation rules for a host port. The lowest order gets the traffic.
func forwards(owner string, port uint16, to netip.Addr, order int) bend {
	return func(s *scene) {
		forward := node.PortForward{Protocol: "tcp", HostPort: port, Target: netip.AddrPortFrom(to, 80), Backend: node.IPTablesNFT, Order: order}
		s.Host.RuleGroups = append(s.Host.RuleGroups,
			node.RuleGroup{Network: node.BridgeNetwork, Owner: owner, Addresses: []netip.Addr{to}, Ports: []node.PortForward{forward}},
			node.RuleGroup{Addresses: []netip.Addr{to}})
	}
}

// withSuccessor adds a second, running allocation that has port 8080.
func withSuccessor(s *scene) {
	s.Cluster.Allocs[otherID] = &node.ServerAlloc{
		ID: otherID, NodeID: nodeID, JobID: "successor", DesiredStatus: "run", ClientStatus: "running", HostPorts: []int{8080},
	}
}

func withCachedResult(s *scene) {
	s.Host.Results = []node.CachedResult{{Path: "/var/lib/cni/results/nomad-" + webID + "-eth0", Network: node.BridgeNetwork, Owner: webID}}
}

func withNamespace(s *scene) { s.Host.Namespaces = newScene().Host.Namespaces }

func withLiveTask(s *scene) { s.Host.Processes = newScene().Host.Processes }

func placedElsewhere(s *scene) {
	s.State.Allocs, s.Host.Directories, s.server.NodeID = nil, nil, otherID
}

// unknownHere leaves nothing that ties the allocation to any client.
func unknownHere(s *scene) {
	forgotten(s)
	s.State.Allocs, s.Host.Directories = nil, nil
}

func nextDoor(s *scene) { s.Host.Neighbours = []string{webID} }

// inPauseContainer makes the namespace a pause container's, whose task container has exited.
func inPauseContainer(s *scene) {
	driver("docker")(s)
	s.Host.Namespaces[0].Path, s.Host.Namespaces[0].ContainerID = "/var/run/docker/netns/1f", "p"
	s.Host.Containers = []node.Container{
		{ID: "p", Name: "nomad_init_" + webID, AllocID: webID, Pause: true, Running: true},
		{ID: "t", Name: "t-" + webID, AllocID: webID, Task: "t", AllocDir: allocDir},
	}
}

func taskContainerRuns(s *scene) { s.Host.Containers[len(s.Host.Containers)-1].Running = true }

func TestStaleRules(t *testing.T) {
	const rules, accepts = "remove the firewall rules of " + webID, "remove the accept rules for 172.26.64.2"
	noRules := func(s *scene) { s.Host.RuleGroups = nil }
	expect(t, staleRules, both(finished, forwards(webID, 8080, webIP, 2)),
		verdict{name: "left behind", want: "warning safe", does: []string{rules, accepts}, says: "tcp port 8080 is forwarded to 172.26.64.2:80"},
		verdict{name: "with the rest of its network", bend: both(withNamespace, withCachedResult, reservedFor(webID)), want: "warning safe",
			does: []string{rules, "remove namespace", "remove /var/lib/cni/results/", "release "}},
		verdict{name: "shadows a bridge port", bend: both(withSuccessor, forwards(otherID, 8080, successorIP, 3)), want: "error safe",
			does: []string{"!" + otherID, "!172.26.64.3"}, says: "port 8080, which belongs to allocation bbbbbbbb of job successor"},
		verdict{name: "shadows a host port", bend: withSuccessor, want: "error safe"},
		verdict{name: "behind the live rule", bend: both(withSuccessor, forwards(otherID, 8080, successorIP, 1)), want: "warning safe"},
		verdict{name: "another port", bend: both(withSuccessor, forwards(otherID, 9090, successorIP, 3)), want: "warning safe"},
		verdict{name: "its address has a new holder", bend: both(withSuccessor, reservedFor(otherID)), want: "error safe", does: []string{rules, "!accept"}},
		verdict{name: "its address is another runtime's", bend: reservedFor("0123abcd"), want: "warning safe", does: []string{"!accept", "!release"}},
		verdict{name: "only the cached result", bend: both(noRules, withCachedResult), want: "notice safe"},
		verdict{name: "nothing ties it to any client", bend: unknownHere, want: "warning safe"},

		verdict{name: "a task lives on", bend: withLiveTask},
		verdict{name: "only asked to stop", bend: serverHas("stop", "running")},
		verdict{name: "disconnected", bend: serverHas("run", "unknown")},
		verdict{name: "no server", bend: offline},
		verdict{name: "processes hidden", bend: procHidden},
		verdict{name: "another node's", bend: placedElsewhere},
		verdict{name: "a stopped second client's", bend: both(unknownHere, nextDoor)},
		verdict{name: "firewall partly read", bend: func(s *scene) { s.Host.Sources.Firewall = unreadable }},
		verdict{name: "after the fix", bend: noRules},
	)
}

func TestLeakedNamespace(t *testing.T) {
	expect(t, leakedNamespace, both(finished, withNamespace),
		verdict{name: "Nomad's own", want: "warning safe", does: []string{"remove namespace /run/netns/" + webID}},
		verdict{name: "known only by its address", bend: both(unknownHere, func(s *scene) { s.Host.Reservations = newScene().Host.Reservations }), want: "warning confirm", says: "second client"},
		verdict{name: "left empty by a failed unmount", bend: both(unknownHere, func(s *scene) { s.Host.Namespaces[0].Interfaces = nil }), want: "warning safe"},
		verdict{name: "a plain file", bend: func(s *scene) { s.Host.Namespaces[0].Mounted = false }, want: "warning safe"},
		verdict{name: "a pause container", bend: inPauseContainer, want: "warning safe",
			does: []string{"remove container nomad_init_", "remove container t-", "!remove namespace"}},
		verdict{name: "exited containers are to be kept", bend: both(inPauseContainer, func(s *scene) { s.Settings.KeepContainers = true }),
			want: "warning safe", does: []string{"remove container nomad_init_", "!remove container t-"}},

		verdict{name: "occupied", bend: process(node.RoleTask, false)},
		verdict{name: "its task container runs", bend: both(inPauseContainer, taskContainerRuns)},
		verdict{name: "Docker is down", bend: both(driver("docker"), dockerDown)},
		verdict{name: "Nomad will tear it down", bend: func(s *scene) { s.State = newScene().State }},
		verdict{name: "no server", bend: offline},
		verdict{name: "a stopped second client's", bend: both(unknownHere, nextDoor)},
		verdict{name: "in use, and only named like an allocation", bend: unknownHere},
		verdict{name: "after the fix", bend: rebooted},
	)
}

func TestBrokenSandbox(t *testing.T) {
	onlyLoopback := func(s *scene) { s.Host.Namespaces[0].Interfaces = nil }
	custom := func(s *scene) { s.local.NetworkMode = "cni/tenant" }
	expect(t, brokenSandbox, both(processesGone, onlyLoopback),
		verdict{name: "Nomad's own", want: "error safe", does: []string{"remove namespace", "release "}},
		verdict{name: "a pause container after a reboot", bend: inPauseContainer, want: "error safe",
			does: []string{"remove container nomad_init_", "remove container t-", "release "}},
		verdict{name: "needs no server", bend: offline, want: "error safe"},
		verdict{name: "a custom network with no interface", bend: custom, want: "error safe"},
		verdict{name: "a task runs in it", bend: withLiveTask, want: "error advice"},
		verdict{name: "a container runs in it", bend: both(inPauseContainer, taskContainerRuns), want: "error advice"},
		verdict{name: "Docker is down", bend: both(driver("docker"), dockerDown), want: "error advice"},

		verdict{name: "a custom network with no addresses", bend: both(custom, func(s *scene) { s.Host.Namespaces[0].Interfaces = []node.Interface{{Name: "eth0"}} })},
		verdict{name: "could not be entered", bend: func(s *scene) { s.Host.Namespaces[0].Unreadable = "permission denied" }},
		verdict{name: "not to be restored", bend: both(finished, withNamespace, onlyLoopback)},
		verdict{name: "a running agent is setting it up", bend: both(readLive, func(s *scene) { s.server.Modified = now })},
		verdict{name: "after the fix", bend: both(rebooted, released)},
	)
}

func TestContainerThatHoldsAResultStays(t *testing.T) {
	task := func(change func(*boltstate.Task)) bend { return func(s *scene) { change(&s.local.Tasks[0]) } }
	prestart := task(func(t *boltstate.Task) { t.Hook = "prestart" })
	rebootedInDocker := both(processesGone, inPauseContainer, func(s *scene) {
		s.Host.Namespaces[0].Interfaces, s.local.Tasks[0].Handle = nil, &boltstate.Handle{ContainerID: "t"}
	})
	stays, goes := []string{"remove container nomad_init_", "!remove container t-"}, []string{"remove container t-"}
	expect(t, brokenSandbox, rebootedInDocker,
		verdict{name: "a batch task", bend: jobType("batch"), want: "error safe", does: stays},
		verdict{name: "a service's prestart task", bend: prestart, want: "error safe", does: stays},

		verdict{name: "a service", want: "error safe", does: goes},
		verdict{name: "a sidecar", bend: both(prestart, task(func(t *boltstate.Task) { t.Sidecar = true })), want: "error safe", does: goes},
		verdict{name: "collected, and waiting to restart", want: "error safe", does: goes,
			bend: both(jobType("batch"), task(func(t *boltstate.Task) { t.State = boltstate.TaskPending }))},
		verdict{name: "forgotten by the server", bend: both(jobType("batch"), forgotten), want: "error safe", does: goes},
	)
	stopped := func(s *scene) { s.local.DesiredStatus, s.server.ClientStatus = "stop", "failed" }
	expect(t, leakedNamespace, both(rebootedInDocker, stopped),
		verdict{name: "a poststop task", want: "warning safe", does: stays,
			bend: both(task(func(t *boltstate.Task) { t.Hook = "poststop" }), func(s *scene) { s.Host.Namespaces, s.Host.Containers[0].Running = nil, false })},
		verdict{name: "a batch task that was stopped", bend: jobType("batch"), want: "warning safe", does: goes},
	)
}

func TestSoundSandboxThatIsNotRecorded(t *testing.T) {
	expect(t, brokenSandbox, func(s *scene) { s.local.Network = nil },
		verdict{name: "on 1.11", want: "error safe", does: []string{webID, "!remove", "!release"}, says: "172.26.64.2 on eth0"},
		verdict{name: "before 1.11", bend: func(s *scene) { s.Cluster.Node.Version = "1.7.7" }, want: "notice safe"},
		verdict{name: "an unknown release", bend: offline, want: "error safe"},
		verdict{name: "no namespace", bend: rebooted},
		verdict{name: "after the fix", bend: func(s *scene) { s.local.Network = newScene().local.Network }},
	)
}
