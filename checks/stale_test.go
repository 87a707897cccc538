package checks

import (
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/host"
)

func poststop(state string) bend {
	return func(s *scene) {
		s.local.Tasks = append(s.local.Tasks, boltstate.Task{Name: "cleanup", Driver: "raw_exec", Hook: "poststop", State: state})
	}
}

func TestAllocStale(t *testing.T) {
	executorLeft := func(s *scene) { s.Host.Processes = newScene().Host.Processes[:1] }
	expect(t, allocStale, both(rebooted, serverHas("stop", "running")),
		verdict{name: "service", want: "warning safe", does: []string{"mark-stopped", webIP.String()}},
		verdict{name: "system", bend: jobType("system"), want: "error safe", says: "start its tasks again"},
		verdict{name: "lost", bend: serverHas("stop", "lost"), want: "warning safe"},
		verdict{name: "its failure reported", bend: serverHas("run", "failed"), want: "warning safe", does: []string{"prune", "!mark-stopped", "!set aside"}},
		verdict{name: "poststop task done", bend: poststop(boltstate.TaskDead), want: "warning safe"},
		verdict{name: "poststop task to run", bend: poststop(boltstate.TaskPending), want: "warning advice"},
		verdict{name: "CSI volume mounted", bend: func(s *scene) { s.local.CSIMounted = []boltstate.CSIVolume{{Source: "/csi"}} }, want: "warning advice"},
		verdict{name: "batch result not collected", bend: both(jobType("batch"), executorLeft), want: "warning advice"},
		verdict{name: "batch result of a lost node", bend: both(jobType("batch"), executorLeft, serverHas("stop", "lost")), want: "warning advice"},
		verdict{name: "a lost batch task that left no result", bend: both(jobType("batch"), serverHas("stop", "lost")), want: "warning safe"},
		verdict{name: "still wanted", bend: serverHas("run", "running")},
		verdict{name: "disconnected", bend: serverHas("stop", "unknown")},
		verdict{name: "task alive", bend: func(s *scene) { s.Host.Processes = newScene().Host.Processes }},
		verdict{name: "Docker cannot say", bend: both(driver("docker"), dockerDown)},
		verdict{name: "driver unknown", bend: driver("podman")},
		verdict{name: "processes hidden", bend: procHidden},
		verdict{name: "offline", bend: offline},
		verdict{name: "cluster behind the node", bend: func(s *scene) { s.Cluster.AllocIndex = 5 }},
		verdict{name: "agent running", bend: func(s *scene) { s.Live = true }},
		verdict{name: "rewritten", bend: func(s *scene) { s.local.DesiredStatus, s.local.Tasks[0].State = "stop", boltstate.TaskDead }},
	)
}

func TestAllocStalePID(t *testing.T) {
	stored := func(role host.Role, state host.PIDState) bend {
		return func(s *scene) {
			s.Host.StoredPIDs = []host.StoredPID{{AllocID: webID, Task: "t", Role: role, PID: 100, State: state, Comm: "postgres"}}
		}
	}
	release := func(version string) bend { return func(s *scene) { s.Cluster.Node.Version = version } }
	expect(t, allocStalePID, both(rebooted, release("1.9.3"), stored(host.RoleExecutor, host.PIDOther)),
		verdict{name: "executor", want: "warning safe", does: []string{"neutralize-pid executor"}, says: "PID 100 is now postgres"},
		verdict{name: "log shipper", bend: stored(host.RoleLogShipper, host.PIDOther), want: "warning safe", does: []string{"neutralize-pid logmon"}},
		verdict{name: "release unknown", bend: offline, want: "warning safe"},
		verdict{name: "release that does not kill", bend: release("1.9.4"), want: "notice safe"},
		verdict{name: "the task's own PID", bend: stored(host.RoleTask, host.PIDOther)},
		verdict{name: "still the executor", bend: stored(host.RoleExecutor, host.PIDExpected)},
		verdict{name: "process unreadable", bend: stored(host.RoleExecutor, host.PIDUnknown)},
		verdict{name: "a copied directory", bend: copied},
		verdict{name: "PID forgotten", bend: func(s *scene) { s.Host.StoredPIDs = nil }},
	)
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
		verdict{name: "to be built again", bend: func(s *scene) { s.local.Tasks[0].DirBuilt = false }},
	)
}
