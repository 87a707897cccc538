package checks

import (
	"net/netip"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

const hostNetNS, ownNetNS, otherNetNS = "net:[1]", "net:[2]", "net:[3]"

// unnamedNamespace has the address, and so many processes, and no allocation names it.
func unnamedNamespace(ip netip.Addr, occupants int) bend {
	return func(s *scene) {
		s.Host.OtherNamespaces = append(s.Host.OtherNamespaces, node.Namespace{
			ID: otherNetNS, Path: "/proc/7/ns/net", Mounted: true, Occupants: occupants,
			Interfaces: []node.Interface{{Name: "eth0", Addresses: []netip.Prefix{netip.PrefixFrom(ip, 20)}}},
		})
	}
}

func namespaceUnread(s *scene) {
	s.Host.OtherNamespaces = []node.Namespace{{Unreadable: "permission denied"}}
}

// taskIn puts the allocation's task in a namespace.
func taskIn(id string) bend {
	return func(s *scene) {
		s.Host.NetNS, s.Host.Processes[len(s.Host.Processes)-1].NetNS = hostNetNS, id
		for i := range s.Host.Namespaces {
			s.Host.Namespaces[i].ID = ownNetNS
		}
	}
}

func alsoRuns(task, netns string) bend {
	return func(s *scene) {
		s.Host.Processes = append(s.Host.Processes, node.Process{PID: 102, AllocID: webID, Task: task, Role: node.RoleTask, Strong: true, NetNS: netns})
	}
}

func TestNothingIsPointedAtANamespaceThatTheTasksAreNotIn(t *testing.T) {
	oldRuleFirst := func(s *scene) { s.Host.RuleGroups[0].Ports[0].Target = netip.AddrPortFrom(successorIP, 80) }
	ownNetwork := func(s *scene) {
		s.Host.Containers = []node.Container{{ID: "s", Name: "side-" + webID, AllocID: webID, Task: "side", Running: true, NetworkMode: "bridge"}}
	}
	expect(t, missingRules, both(wired, oldRuleFirst),
		verdict{name: "in an older namespace", bend: taskIn(otherNetNS), want: "error advice", says: "runs outside the namespace"},
		verdict{name: "one task of two", bend: both(taskIn(ownNetNS), alsoRuns("side", otherNetNS)), want: "error advice"},
		verdict{name: "its only task is in the host's network", bend: taskIn(hostNetNS), want: "error advice"},

		verdict{name: "inside", bend: taskIn(ownNetNS), want: "error safe"},
		verdict{name: "a task has made a namespace of its own", bend: both(taskIn(ownNetNS), alsoRuns("t", otherNetNS)), want: "error safe"},
		verdict{name: "a sidecar in the host's network", bend: both(taskIn(ownNetNS), alsoRuns("side", hostNetNS)), want: "error safe"},
		verdict{name: "a sidecar in a Docker network", bend: both(taskIn(ownNetNS), alsoRuns("side", otherNetNS), ownNetwork), want: "error safe"},
	)
	expect(t, brokenSandbox, both(wired, newNamespace, veth(node.LinkGone)),
		verdict{name: "an interface, with the task outside", bend: taskIn(otherNetNS), want: "error advice"},
		verdict{name: "an interface, with the task inside", bend: taskIn(ownNetNS), want: "error safe"},
	)
}

func TestAnAddressInUseIsNeverReleased(t *testing.T) {
	inUse := unnamedNamespace(webIP, 1)
	expect(t, leakedReservation, both(finished, reservedFor(webID)),
		verdict{name: "a dead allocation's", bend: inUse},
		verdict{name: "in a namespace with no process", bend: unnamedNamespace(webIP, 0)},
		verdict{name: "an unknown ID's", bend: both(unknownHere, inUse)},
		verdict{name: "an empty file's", bend: both(reservedFor(""), inUse)},
		verdict{name: "a namespace could not be read", bend: namespaceUnread, want: "warning advice"},
		verdict{name: "an empty file, and a namespace could not be read", bend: both(reservedFor(""), namespaceUnread), want: "warning advice"},
		verdict{name: "another address is in use", bend: unnamedNamespace(successorIP, 1), want: "warning safe"},
	)
	expect(t, staleReservation, both(rebooted, inUse), verdict{name: "one to be restored", want: "error advice"})
	expect(t, allocOrphaned, both(finished, forgotten, reservedFor(webID), inUse), verdict{name: "in a prune", want: "warning advice"})
	expect(t, staleRules, both(finished, forwards(webID, 8080, webIP, 1), inUse),
		verdict{name: "the rules serve it"},
		verdict{name: "the address has gone to it since", bend: reservedFor("0123abcd"), want: "warning safe", does: []string{"!accept", "!release"}},
	)
	expect(t, brokenSandbox, both(inDocker, pauseKilled, taskIn(otherNetNS)),
		verdict{name: "only by the tasks that the fix stops", bend: inUse, want: "error stops", does: []string{"release "}},
		verdict{name: "by another process beside them", bend: unnamedNamespace(webIP, 2), want: "error advice"},
	)
}

func TestALiveAllocationTakesOverADeadOnesReservation(t *testing.T) {
	base := both(reservedFor(otherID), func(s *scene) { s.Cluster.Gone[otherID] = true })
	expect(t, missingReservation, base, verdict{name: "in one step", want: "error safe", does: []string{"reserve ", "!release"}})
	expect(t, leakedReservation, base, verdict{name: "and it is not released first"})
	expect(t, staleRules, both(base, forwards(otherID, 9090, webIP, 1)), verdict{name: "nor with its rules", want: "warning safe", does: []string{"!release", "!accept"}})
}

func TestAPoststopTaskKeepsItsNetwork(t *testing.T) {
	poststop := func(state string) bend {
		return func(s *scene) {
			s.local.Tasks = append(s.local.Tasks, boltstate.Task{Name: "report", Driver: "raw_exec", Hook: "poststop", State: state})
		}
	}
	for _, check := range []Check{staleRules, leakedReservation, leakedNamespace} {
		expect(t, check, both(finished, withNamespace, reservedFor(webID), forwards(webID, 8080, webIP, 1)),
			verdict{name: "with the agent stopped", bend: poststop(boltstate.TaskPending)},
			verdict{name: "beside the agent", bend: both(poststop(boltstate.TaskPending), readLive, agentAtWork)},
			verdict{name: "once it has run", bend: poststop(boltstate.TaskDead), want: "warning safe"},
		)
	}
	expect(t, staleReservation, both(rebooted, poststop(boltstate.TaskPending)), verdict{name: "the agent makes a new network", want: "error safe"})
}

func TestASecondClientsNetworkIsNotTakenForLeaked(t *testing.T) {
	expect(t, staleRules, both(finished, unknownHere, forwards(webID, 8080, webIP, 1), reservedFor(webID)),
		verdict{name: "it still has its namespace", bend: withNamespace, want: "warning confirm", says: "second client"},
		verdict{name: "after a reboot", bend: withCachedResult, want: "warning confirm", says: "second client"},
		verdict{name: "CNI has taken its network down", want: "warning safe"},
		verdict{name: "its directory is here", want: "warning safe",
			bend: both(withNamespace, withCachedResult, func(s *scene) { s.Host.Directories = newScene().Host.Directories })},
	)
}
