package checks

import (
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

func process(role node.Role, strong bool) bend {
	return func(s *scene) {
		s.Host.Processes = append(s.Host.Processes, node.Process{PID: 7, AllocID: webID, Task: "t", Role: role, Strong: strong})
	}
}

func acknowledged(status string) bend {
	return func(s *scene) { s.local.Acknowledged = &boltstate.Acknowledged{ClientStatus: status} }
}

func mounted(foreign bool) bend {
	return func(s *scene) {
		s.Host.Directories[0].Mounts = []node.Mount{{Path: allocDir + "/" + webID + "/t/x", Foreign: foreign}}
	}
}

func loggedIn(s *scene) { s.local.ConsulTokens = []boltstate.ConsulToken{{Cluster: "default"}} }

func TestAllocOrphaned(t *testing.T) {
	unfinished := func(s *scene) { s.local.DesiredStatus, s.local.Tasks[0].State = "run", boltstate.TaskRunning }
	expect(t, allocOrphaned, both(finished, forgotten),
		verdict{name: "forgotten", want: "warning safe", does: []string{"set aside " + allocDir, "prune allocations/" + webID}},
		verdict{name: "its directory lasts no longer than with the agent", want: "warning safe", does: []string{"until the agent has started"}},
		verdict{name: "with its address", want: "warning safe", does: []string{"release " + cniDir},
			bend: func(s *scene) { s.Host.Reservations = newScene().Host.Reservations }},
		verdict{name: "with a Consul token that the agent will revoke", bend: both(unfinished, loggedIn), want: "warning advice"},
		verdict{name: "with one that it will never read", bend: loggedIn, want: "warning safe"},
		verdict{name: "still running by state.db", bend: unfinished, want: "warning safe"},
		verdict{name: "an executor alone is no task", bend: process(node.RoleExecutor, true), want: "warning safe", does: []string{"stop process 7"}},
		verdict{name: "Nomad's own mounts", bend: mounted(false), want: "warning safe"},
		verdict{name: "a volume in the directory", bend: mounted(true), want: "warning confirm", says: "/t/x"},
		verdict{name: "the directory is a symlink", want: "warning safe", does: []string{"!set aside"},
			bend: func(s *scene) { s.Host.Directories[0].Symlink = true }},
		verdict{name: "a batch result that was received", bend: both(jobType("batch"), acknowledged("complete")), want: "warning safe"},
		verdict{name: "a batch result that was not", bend: both(jobType("batch"), acknowledged("running")), want: "notice advice"},
		verdict{name: "poststop task done", bend: poststop(boltstate.TaskDead), want: "warning safe"},
		verdict{name: "poststop task to run", bend: both(unfinished, poststop(boltstate.TaskPending)), want: "warning advice"},
		verdict{name: "a CSI volume to give back", want: "warning advice",
			bend: both(unfinished, func(s *scene) { s.local.CSIMounted = []boltstate.CSIVolume{{Source: "/csi/v"}} })},

		verdict{name: "after the fix", bend: both(unrecorded, func(s *scene) { s.Host.Directories = nil })},
		verdict{name: "the server still lists it", bend: func(s *scene) { s.Cluster.Allocs[webID], s.Cluster.Gone = s.server, nil }},
		verdict{name: "merely absent from the list", bend: func(s *scene) { s.Cluster.Gone = nil }},
		verdict{name: "its task is alive", bend: process(node.RoleTask, true)},
		verdict{name: "a shell sits in its directory", bend: process(node.RoleTask, false)},
		verdict{name: "its container runs", bend: func(s *scene) { s.Host.Containers = []node.Container{{AllocID: webID, Running: true}} }},
		verdict{name: "Docker is down", bend: both(driver("docker"), dockerDown)},
		verdict{name: "a driver that cannot be inspected", bend: driver("virt")},
		verdict{name: "no process table", bend: procHidden},
		verdict{name: "no mount table", bend: func(s *scene) { s.Host.Sources.Mounts = unreadable }},
		verdict{name: "offline", bend: offline},
		verdict{name: "another cluster", bend: func(s *scene) { s.Cluster.Node = nil }},
		verdict{name: "a restored cluster", bend: func(s *scene) { s.Cluster.AllocIndex = 9 }},
		verdict{name: "a restored cluster that has moved on", bend: func(s *scene) {
			s.State.Allocs = append(s.State.Allocs, &boltstate.Alloc{ID: otherID, Usable: true, AllocModifyIndex: 15})
			s.Cluster.Allocs[otherID] = &node.ServerAlloc{ID: otherID, NodeID: nodeID, AllocModifyIndex: 12}
		}},
		verdict{name: "a restored cluster that never heard of it", bend: func(s *scene) { s.Cluster.Node.ReportIndex = new(uint64(9)) }},
		verdict{name: "a cluster that did hear of it", bend: func(s *scene) { s.Cluster.Node.ReportIndex = new(uint64(11)) }, want: "warning safe"},
		verdict{name: "a copied directory", bend: copied},
		verdict{name: "a clone of a running node", bend: func(s *scene) { s.Cluster.OtherAgent = node.OtherAgentAnswers }},
		verdict{name: "another node's record", bend: func(s *scene) { s.local.NodeID = otherID }},
		verdict{name: "a damaged file", bend: func(s *scene) { s.State.Damage = []boltstate.Damage{{Kind: boltstate.DamageFreelist}} }},
		verdict{name: "its successor wants its disk", bend: func(s *scene) {
			s.Cluster.Allocs[otherID] = &node.ServerAlloc{ID: otherID, NodeID: nodeID, DesiredStatus: "run", ClientStatus: "pending", PreviousAllocation: webID}
		}},
	)
}
