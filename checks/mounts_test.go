package checks

import (
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

func withoutMounts(s *scene) {
	s.Host.TaskDirs = []node.TaskDir{{
		AllocID: webID, Task: "t", Path: allocDir + "/" + webID + "/t", Chroot: true, SecretsUnmounted: true, SharedUnmounted: true,
	}}
}

func taskDir(change func(*node.TaskDir)) bend { return func(s *scene) { change(&s.Host.TaskDirs[0]) } }

var (
	noChroot     = taskDir(func(d *node.TaskDir) { d.Chroot, d.SharedUnmounted = false, false })
	linkedTmp    = taskDir(func(d *node.TaskDir) { d.Symlink = "tmp" })
	coveredAlloc = taskDir(func(d *node.TaskDir) { d.SharedCovered = true })
	tokenOnDisk  = taskDir(func(d *node.TaskDir) { d.Secrets.Files = 1 })
)

func toBeBuilt(s *scene) { s.local.Tasks[0].DirBuilt = false }

// remountVerdicts hold for both checks that have the mounts made again.
func remountVerdicts(severity string) []verdict {
	return []verdict{
		{name: "after a reboot", want: severity + " safe", does: []string{"for symlinks", "remount-task-dir", "!delete"}},
		{name: "with no server", bend: offline, want: severity + " safe"},
		{name: "disconnected", bend: serverHas("run", node.StatusUnknown), want: severity + " safe"},
		{name: "a symlink", bend: linkedTmp, want: severity + " advice"},
		{name: "a file in a folder's place", bend: taskDir(func(d *node.TaskDir) { d.Obstacle = "tmp is not a directory" }), want: severity + " advice"},
		{name: "a changed mode", bend: taskDir(func(d *node.TaskDir) { d.Changed = []string{"local"} }), want: severity + " confirm", says: "gives: local"},
		{name: "its own secret", bend: taskDir(func(d *node.TaskDir) { d.Secrets = node.DiskSecrets{Files: 2, Own: 1} }), want: severity + " confirm"},
		{name: "a task that cannot be seen", bend: both(driver("docker"), dockerDown), want: severity + " advice"},

		{name: "after the fix", bend: toBeBuilt},
		{name: "with its mounts", bend: func(s *scene) { s.Host.TaskDirs = nil }},
		{name: "running, under an agent whose mounts are its own", bend: withLiveTask},
		{name: "beside a running agent", bend: func(s *scene) { s.Live = true }},
		{name: "stopped on the server", bend: serverHas("stop", "running")},
		{name: "finished", bend: finished},
		{name: "mounts unreadable", bend: func(s *scene) { s.Host.Sources.Mounts = unreadable }},
	}
}

func TestAllocLostMounts(t *testing.T) {
	expect(t, allocLostMounts, both(rebooted, withoutMounts), append(remountVerdicts("error"),
		verdict{name: "files in its own /alloc", bend: coveredAlloc, want: "error advice"},
		verdict{name: "running without it", bend: both(withLiveTask, taskDir(func(d *node.TaskDir) { d.RunsWithoutShared = true })), want: "error advice"},
		verdict{name: "an artifact in secrets", bend: both(noChroot, func(s *scene) { s.local.Tasks[0].FetchesSecrets = true }), want: "error safe"},
		verdict{name: "no chroot", bend: noChroot},
	)...)
}

func TestAllocSecretsOnDisk(t *testing.T) {
	expect(t, allocSecretsOnDisk, both(rebooted, withoutMounts), append(remountVerdicts("warning"),
		verdict{name: "already on the disk", bend: tokenOnDisk, want: "warning safe", does: []string{"delete 1 secret file"}},
		verdict{name: "about to be hidden by the agent's own mount", bend: both(tokenOnDisk, toBeBuilt), want: "warning safe"},
		verdict{name: "under a running task", bend: both(tokenOnDisk, withLiveTask), want: "warning advice"},
		verdict{name: "files in its own /alloc", bend: coveredAlloc, want: "warning safe"},
		verdict{name: "a release that mounts by itself", bend: func(s *scene) { s.Cluster.Node.Version = "2.0.5" }, want: "notice safe"},
	)...)
}

func TestRescueBuildsNoDirectoryWithASymlink(t *testing.T) {
	expect(t, allocMissing, both(rebooted, unrecorded, copyFetched, withoutMounts),
		verdict{name: "no symlink", want: "error safe"},
		verdict{name: "a symlink", bend: linkedTmp, want: "error advice"},
		verdict{name: "no chroot_env", bend: taskDir(func(d *node.TaskDir) { d.Obstacle, d.Unsearchable = "no config", "no config" }), want: "error advice"},
		verdict{name: "a file in a folder's place", bend: taskDir(func(d *node.TaskDir) { d.Obstacle = "tmp is not a directory" }), want: "error safe"},
		verdict{name: "directories unreadable", bend: func(s *scene) { s.Host.Sources.Directories, s.Host.TaskDirs = unreadable, nil }, want: "error advice"},
	)
}

// The look may have had no time for the chroot, so that finding no symlink proves nothing.
func TestRescueSearchesEveryChrootThatItHasBuilt(t *testing.T) {
	const search = "search " + allocDir + "/" + webID + "/t for symlinks"
	expect(t, allocMissing, both(driver("exec"), rebooted, unrecorded, copyFetched),
		verdict{name: "after a reboot", bend: withoutMounts, want: "error safe", does: []string{search}},
		verdict{name: "of which the look says nothing", want: "error safe", does: []string{search}},

		verdict{name: "with its mounts, so kept as it is", want: "error safe", does: []string{"keep-task-files", "!search"}, bend: func(s *scene) {
			s.Host.Directories[0].Mounts = []node.Mount{{Path: allocDir + "/" + webID + "/t/secrets"}}
		}},
		verdict{name: "no chroot", bend: driver("raw_exec"), want: "error safe", does: []string{"!search"}},
		verdict{name: "no directory", bend: func(s *scene) { s.Host.Directories = nil }, want: "error safe", does: []string{"!search"}},
	)
	expect(t, allocMissing, both(driver("exec"), unrecorded, copyFetched, withLiveTask),
		verdict{name: "stopped, to start afresh", want: "error stops", does: []string{search}},
	)
}

func TestWipedDiskWithAFinishedTask(t *testing.T) {
	expect(t, allocDirMissing, both(rebooted, allocDisk(node.DiskMounted), func(s *scene) { s.Host.Directories = nil }),
		verdict{name: "none", want: "error safe"},
		verdict{name: "a prestart task", want: "error confirm", says: "task first has finished", bend: func(s *scene) {
			s.local.Tasks = append(s.local.Tasks, boltstate.Task{Name: "first", Driver: "exec", Hook: "prestart", State: boltstate.TaskDead})
		}},
	)
}

func TestPruneRemovesCgroups(t *testing.T) {
	cgroupOf := func(id string) bend {
		return func(s *scene) {
			s.Host.Cgroups = []node.Cgroup{{AllocID: id, Path: "/sys/fs/cgroup/nomad.slice/" + id + ".t.scope"}}
		}
	}
	expect(t, allocOrphaned, both(finished, forgotten),
		verdict{name: "its own", bend: cgroupOf(webID), want: "warning safe", does: []string{"remove 1 empty cgroup"}},
		verdict{name: "another's", bend: cgroupOf(otherID), want: "warning safe", does: []string{"!cgroup"}},
	)
}

func TestMissingRules(t *testing.T) {
	expect(t, missingRules, both(rebooted, released, forwards(webID, 8080, webIP, 0)),
		verdict{name: "loaded at boot", want: "error safe", does: []string{"rules of " + webID, "accept rules"}},
		verdict{name: "with no server", bend: offline, want: "error safe"},
		verdict{name: "no port", bend: func(s *scene) { s.Host.RuleGroups[0].Ports = nil }, want: "warning safe"},
		verdict{name: "its old address is another's now", bend: reservedFor(otherID), want: "error safe", does: []string{"!accept rules"}},

		verdict{name: "after the fix", bend: rebooted},
		verdict{name: "its namespace is there", bend: withNamespace},
		verdict{name: "its task is alive", bend: withLiveTask},
		verdict{name: "finished", bend: func(s *scene) { s.local.DesiredStatus = "stop" }},
		verdict{name: "namespaces unreadable", bend: func(s *scene) { s.Host.Sources.Namespaces = unreadable }},
	)
}
