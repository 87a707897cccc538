package checks

import (
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

func poststop(state string) bend {
	return func(s *scene) {
		s.local.Tasks = append(s.local.Tasks, boltstate.Task{Name: "cleanup", Driver: "raw_exec", Hook: "poststop", State: state})
	}
}

func csiMounted(s *scene) {
	const dir = "/data/client/csi/node/p/per-alloc/" + webID
	s.Host.Directories = append(s.Host.Directories, node.Directory{Kind: node.DirCSI, Path: dir, AllocID: webID, Mounts: []node.Mount{{Path: dir + "/v", Foreign: true}}})
}

func sticky(s *scene) { s.server.StickyDisk = true }

// successor places the allocation's replacement on the same node.
func successor(status node.ClientStatus) bend {
	return func(s *scene) {
		s.server.NextAllocation = otherID
		s.Cluster.Allocs[otherID] = &node.ServerAlloc{ID: otherID, NodeID: nodeID, DesiredStatus: "run", ClientStatus: status, PreviousAllocation: webID}
	}
}

func TestAllocStale(t *testing.T) {
	executorLeft := func(s *scene) { s.Host.Processes = newScene().Host.Processes[:1] }
	expect(t, allocStale, both(rebooted, serverHas("stop", "running")),
		verdict{name: "service", want: "warning safe", does: []string{"mark-stopped", webIP.String()}},
		verdict{name: "system", bend: jobType("system"), want: "error safe", says: "start its tasks again"},
		verdict{name: "lost", bend: serverHas("stop", "lost"), want: "warning safe"},
		verdict{name: "its failure reported", bend: serverHas("run", "failed"), want: "warning safe", does: []string{"prune", "!mark-stopped", "!set aside"}},
		verdict{name: "failed, and its successor waits for its disk", bend: both(serverHas("run", "failed"), sticky, successor("pending")), want: "warning advice"},
		verdict{name: "failed, with a sticky disk and no successor yet", bend: both(serverHas("run", "failed"), sticky), want: "warning advice"},
		verdict{name: "failed, and its disk migrates to another node", want: "warning advice", bend: both(serverHas("run", "failed"), func(s *scene) {
			s.server.MigrateDisk, s.server.NextAllocation = true, otherID
		})},
		verdict{name: "failed, and its successor has the disk", bend: both(serverHas("run", "failed"), sticky, successor("running")), want: "warning safe", does: []string{"prune"}},
		verdict{name: "lost, and its successor waits for its disk", bend: both(serverHas("stop", "lost"), sticky, successor("pending")), want: "warning safe", does: []string{"mark-stopped"}},
		verdict{name: "poststop task done", bend: poststop(boltstate.TaskDead), want: "warning safe"},
		verdict{name: "poststop task to run", bend: poststop(boltstate.TaskPending), want: "warning advice"},
		verdict{name: "CSI volume mounted", bend: func(s *scene) { s.local.CSIMounted = []boltstate.CSIVolume{{Source: "/csi"}} }, want: "warning advice"},
		verdict{name: "batch result not collected", bend: both(jobType("batch"), executorLeft), want: "warning advice"},
		verdict{name: "batch result of a lost node", bend: both(jobType("batch"), executorLeft, serverHas("stop", "lost")), want: "warning advice"},
		verdict{name: "a lost batch task that left no result", bend: both(jobType("batch"), serverHas("stop", "lost")), want: "warning advice"},
		verdict{name: "a batch task whose failure was reported", bend: both(jobType("batch"), serverHas("run", "failed")), want: "warning safe", does: []string{"prune"}},
		verdict{name: "still wanted", bend: serverHas("run", "running")},
		verdict{name: "disconnected", bend: serverHas("stop", "unknown")},
		verdict{name: "task alive", bend: func(s *scene) { s.Host.Processes = newScene().Host.Processes }},
		verdict{name: "Docker cannot say", bend: both(driver("docker"), dockerDown)},
		verdict{name: "driver unknown", bend: driver("virt")},
		verdict{name: "processes hidden", bend: procHidden},
		verdict{name: "offline", bend: offline},
		verdict{name: "cluster behind the node", bend: func(s *scene) { s.Cluster.AllocIndex = 5 }},
		verdict{name: "agent running", bend: func(s *scene) { s.Live = true }},
		verdict{name: "rewritten", bend: func(s *scene) { s.local.DesiredStatus, s.local.Tasks[0].State = "stop", boltstate.TaskDead }},
	)
}

func TestAllocStalePID(t *testing.T) {
	stored := func(role node.Role, state node.PIDState) bend {
		return func(s *scene) {
			s.Host.StoredPIDs = []node.StoredPID{{AllocID: webID, Task: "t", Role: role, PID: 100, State: state, Comm: "postgres"}}
		}
	}
	expect(t, allocStalePID, both(rebooted, release("1.9.1"), stored(node.RoleExecutor, node.PIDOther)),
		verdict{name: "executor", want: "warning safe", does: []string{"neutralize-pid executor"}, says: "PID 100 is now postgres"},
		verdict{name: "log shipper", bend: stored(node.RoleLogShipper, node.PIDOther), want: "warning safe", does: []string{"neutralize-pid logmon"}},
		verdict{name: "release unknown", bend: offline, want: "warning safe"},
		verdict{name: "release that does not kill", bend: release("1.9.2"), want: "notice safe"},
		verdict{name: "an Enterprise backport", bend: release("1.8.6+ent"), want: "notice safe"},
		verdict{name: "the task's own PID", bend: stored(node.RoleTask, node.PIDOther)},
		verdict{name: "still the executor", bend: stored(node.RoleExecutor, node.PIDExpected)},
		verdict{name: "process unreadable", bend: stored(node.RoleExecutor, node.PIDUnknown)},
		verdict{name: "a copied directory", bend: copied},
		verdict{name: "PID forgotten", bend: func(s *scene) { s.Host.StoredPIDs = nil }},
	)
}

func allocDisk(state node.DiskState) bend {
	return func(s *scene) { s.Layout.AllocDir, s.Host.AllocDir.Disk = "/mnt/alloc", state }
}

func TestAllocDirMissing(t *testing.T) {
	dirGone := func(s *scene) { s.Host.Directories, s.Host.AllocDir.Entries = nil, 0 }
	expect(t, allocDirMissing, both(rebooted, dirGone),
		verdict{name: "deleted", want: "error confirm", does: []string{"reset-task-dir"}},
		verdict{name: "offline", bend: offline, want: "error confirm"},
		verdict{name: "alloc_dir missing", bend: func(s *scene) { s.Host.AllocDir.Exists = false }, want: "error advice"},
		verdict{name: "an empty mount point", bend: func(s *scene) { s.Layout.AllocDir = "/mnt/alloc" }, want: "error advice"},
		verdict{name: "present", bend: func(s *scene) { s.Host.Directories = newScene().Host.Directories }},
		verdict{name: "finished", bend: finished},
		verdict{name: "lost on the server", bend: serverHas("stop", "lost")},
		verdict{name: "directories unreadable", bend: func(s *scene) { s.Host.Sources.Directories = unreadable }},
		verdict{name: "to be built again", bend: func(s *scene) { s.local.Tasks[0].DirBuilt = false }, want: "notice safe", does: []string{"create ", "!state.db"}},
		verdict{name: "to be built again by 2.0.3", bend: func(s *scene) { s.local.Tasks[0].DirBuilt, s.Cluster.Node.Version = false, "2.0.3" }, want: "error safe"},
		verdict{name: "a wiped disk", bend: allocDisk(node.DiskMounted), want: "error safe", does: []string{"create ", "reset-task-dir"}},
		verdict{name: "a wiped disk, and a task may be alive", bend: both(allocDisk(node.DiskMounted), driver("virt")), want: "error confirm"},
		verdict{name: "a folder on another disk", bend: allocDisk(node.DiskApart), want: "error confirm"},
		verdict{name: "a disk that is not mounted", bend: allocDisk(node.DiskUnmounted), want: "error advice"},
	)
}
