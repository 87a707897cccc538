package checks

import (
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

func TestLeakedDir(t *testing.T) {
	const mountsDir, csiDir = "/alloc_mounts/" + webID + "-t", "/data/client/csi/node/p/per-alloc/" + webID
	only := func(d node.Directory) bend {
		return func(s *scene) {
			d.AllocID = webID
			s.Host.Directories = []node.Directory{d}
		}
	}
	allocMounts := only(node.Directory{Kind: node.DirAllocMounts, Path: mountsDir})
	awaited := func(s *scene) {
		withSuccessor(s)
		s.Cluster.Allocs[otherID].ClientStatus, s.Cluster.Allocs[otherID].PreviousAllocation = "pending", webID
	}
	expect(t, leakedDir, both(finished, forgotten, unrecorded),
		verdict{name: "forgotten by both", want: "warning confirm", does: []string{"set aside " + allocDir + "/" + webID}},
		verdict{name: "with a volume", bend: mounted(true), want: "warning confirm", says: "/t/x"},
		verdict{name: "alloc_mounts", bend: allocMounts, want: "warning confirm", does: []string{"set aside " + mountsDir}},
		verdict{name: "an empty CSI folder", bend: only(node.Directory{Kind: node.DirCSI, Path: csiDir, Empty: true}), want: "warning confirm",
			does: []string{"remove the empty folders " + csiDir, "!set aside"}},
		verdict{name: "only named like an allocation's", bend: func(s *scene) { s.Host.Directories[0].Unfamiliar = true }, want: "notice advice"},

		verdict{name: "a CSI folder with data", bend: only(node.Directory{Kind: node.DirCSI, Path: csiDir})},
		verdict{name: "a mounted CSI volume", bend: only(node.Directory{Kind: node.DirCSI, Path: csiDir, Mounts: []node.Mount{{Path: csiDir + "/v", Foreign: true}}})},
		verdict{name: "a symlink", bend: func(s *scene) { s.Host.Directories[0].Symlink = true }},
		verdict{name: "a second client's alloc_mounts", bend: both(allocMounts, nextDoor)},
		verdict{name: "someone is in it", bend: process(node.RoleTask, false)},
		verdict{name: "the server still lists it", bend: func(s *scene) { s.Cluster.Allocs[webID], s.Cluster.Gone = s.server, nil }},
		verdict{name: "state.db has it", bend: func(s *scene) { s.State.Allocs = append(s.State.Allocs, s.local) }},
		verdict{name: "its disk is to be migrated", bend: awaited},
		verdict{name: "no server", bend: offline},
		verdict{name: "mounts unknown", bend: func(s *scene) { s.Host.Sources.Mounts = unreadable }},
		verdict{name: "after the fix", bend: func(s *scene) { s.Host.Directories = nil }},
	)
}

func TestOrphanProcess(t *testing.T) {
	executorAlone := func(s *scene) { s.Host.Processes = s.Host.Processes[:1] }
	container := func(s *scene) {
		s.Host.Processes = nil
		s.Host.Containers = []node.Container{{ID: "t", Name: "t-" + webID, AllocID: webID, Task: "t", AllocDir: allocDir}}
	}
	otherClients := func(s *scene) {
		unknownHere(s)
		for i := range s.Host.Processes {
			s.Host.Processes[i].AllocDir = "/data2/alloc"
		}
	}
	expect(t, orphanProcess, both(finished, withLiveTask, func(s *scene) { s.local.Tasks[0].Handle = nil }),
		verdict{name: "a task that outlived its job", want: "warning stops", does: []string{"stop process 100", "stop process 101"}},
		verdict{name: "an executor alone", bend: executorAlone, want: "warning confirm", does: []string{"stop process 100"}},
		verdict{name: "an executor whose task cannot be seen", bend: both(executorAlone, driver("virt")), want: "warning stops"},
		verdict{name: "a visitor is not signalled", bend: process(node.RoleTask, false), want: "warning stops", does: []string{"!stop process 7 "}},
		verdict{name: "a running container", bend: both(container, taskContainerRuns), want: "warning stops", does: []string{"remove container t-"}},
		verdict{name: "an exited container", bend: container, want: "warning confirm", does: []string{"remove container t-"}},
		verdict{name: "no record and no server", bend: both(unrecorded, offline), want: "warning advice"},

		verdict{name: "an exited container that was renamed", bend: both(container, func(s *scene) { s.Host.Containers[0].Name = "keep-me" })},
		verdict{name: "a container from a committed image", bend: both(container, taskContainerRuns, func(s *scene) {
			s.Host.Containers[0].Name, s.Host.Containers[0].AllocDir = "mine", ""
		})},
		verdict{name: "an exited container that is to be kept", bend: both(container, func(s *scene) { s.Settings.KeepContainers = true })},
		verdict{name: "an exited container with an unreported result", bend: both(container, serverHas("stop", "running"))},
		verdict{name: "only a visitor", bend: both(processesGone, process(node.RoleTask, false))},
		verdict{name: "state.db has its handle", bend: func(s *scene) { s.local.Tasks[0].Handle = newScene().local.Tasks[0].Handle }, want: "warning stops", says: "has ended"},
		verdict{name: "the server wants it", bend: serverHas("run", "running")},
		verdict{name: "disconnected", bend: serverHas("run", "unknown")},
		verdict{name: "another node's", bend: placedElsewhere},
		verdict{name: "another cluster's", bend: otherClients},
		verdict{name: "after the fix", bend: processesGone},
	)
}
