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
	linked       = taskDir(func(d *node.TaskDir) { d.Symlink = "secrets" })
	ownSecret    = taskDir(func(d *node.TaskDir) { d.Secrets = node.DiskSecrets{Files: 2, Own: 1} })
	bare         = taskDir(func(d *node.TaskDir) { d.Bare = true })
	coveredAlloc = taskDir(func(d *node.TaskDir) { d.SharedCovered = true })
	tokenOnDisk  = taskDir(func(d *node.TaskDir) { d.Secrets.Files = 1 })
)

func noShim(s *scene) { s.Host.ShimsKnown = true }

// shimOf has the task's handle name the container "own", and a shim run for this one.
func shimOf(container string) bend {
	return func(s *scene) {
		s.local.Tasks[0].Handle = &boltstate.Handle{ContainerID: "own"}
		s.Host.ShimsKnown, s.Host.Shimmed = true, []string{container}
	}
}

func toBeBuilt(s *scene) { s.local.Tasks[0].DirBuilt = false }

// remountVerdicts hold for both checks that have the mounts made again.
func remountVerdicts(severity, mount string) []verdict {
	return []verdict{
		{name: "after a reboot", want: severity + " safe", does: []string{mount, "!delete", "!reset-task-dir", "!refetch"}},
		{name: "with no server", bend: offline, want: severity + " safe"},
		{name: "disconnected", bend: serverHas("run", node.StatusUnknown), want: severity + " safe"},
		{name: "a symlink", bend: linked, want: severity + " advice"},
		{name: "a file in a folder's place", bend: taskDir(func(d *node.TaskDir) { d.Obstacle = "private is not a directory" }), want: severity + " advice"},
		{name: "a task that cannot be seen", bend: both(driver("docker"), dockerDown), want: severity + " advice"},
		{name: "Docker is silent, and no container runs", bend: both(driver("docker"), dockerDown, noShim), want: severity + " safe"},
		{name: "the same, but for a pause container", bend: both(driver("docker"), dockerDown, shimOf("pause")), want: severity + " safe"},
		{name: "the same, but for its own", bend: both(driver("docker"), dockerDown, shimOf("own")), want: severity + " advice"},
		{name: "the same, with secrets on the disk", bend: both(driver("docker"), dockerDown, noShim, tokenOnDisk), want: severity + " advice"},
		{name: "the same, but Podman may stand in for it", bend: both(driver("docker"), dockerDown, noShim, func(s *scene) { s.Host.ContainerMonitor = true }), want: severity + " advice"},
		{name: "no container runs, and the driver is unknown", bend: both(driver("lxc"), noShim), want: severity + " advice"},

		{name: "to be built anyway", bend: toBeBuilt},
		{name: "after the fix", bend: func(s *scene) { s.Host.TaskDirs = nil }},
		{name: "running, under an agent whose mounts are its own", bend: withLiveTask},
		{name: "beside a running agent", bend: func(s *scene) { s.Live = true }},
		{name: "stopped on the server", bend: serverHas("stop", "running")},
		{name: "finished", bend: finished},
		{name: "mounts unreadable", bend: func(s *scene) { s.Host.Sources.Mounts = unreadable }},
	}
}

func TestAllocLostMounts(t *testing.T) {
	expect(t, allocLostMounts, both(rebooted, withoutMounts), append(remountVerdicts("error", "/t/alloc"),
		verdict{name: "files in its own /alloc", bend: coveredAlloc, want: "error advice"},
		verdict{name: "running without it", bend: both(withLiveTask, taskDir(func(d *node.TaskDir) { d.RunsWithoutShared = true })), want: "error advice"},
		verdict{name: "with a secret of its own", bend: ownSecret, want: "error safe", does: []string{"!delete"}},
		verdict{name: "no chroot", bend: noChroot},
	)...)
}

func TestAnArtifactInSecretsIsFetchedAgainOnlyIfConfirmed(t *testing.T) {
	mounted := func(gone bool) bend {
		return taskDir(func(d *node.TaskDir) { d.SecretsUnmounted, d.ArtifactGone = false, gone })
	}
	expect(t, allocLostMounts, both(rebooted, withoutMounts, noChroot, func(s *scene) { s.local.Tasks[0].FetchesSecrets = true }),
		verdict{name: "after a reboot", want: "error confirm", says: "source is gone", does: []string{"refetch-secrets", "mount a tmpfs"}},
		verdict{name: "after the tmpfs was mounted", bend: mounted(true), want: "error confirm", does: []string{"refetch-secrets", "!mount"}},

		verdict{name: "after the fix", bend: func(s *scene) { s.local.Tasks[0].WillFetch = true }},
		verdict{name: "in its tmpfs", bend: mounted(false)},
		verdict{name: "perhaps on the disk", bend: ownSecret},
		verdict{name: "running", bend: both(mounted(true), withLiveTask)},
	)
}

func TestAllocSecretsOnDisk(t *testing.T) {
	expect(t, allocSecretsOnDisk, both(rebooted, withoutMounts), append(remountVerdicts("warning", "mount a tmpfs"),
		verdict{name: "already on the disk", bend: tokenOnDisk, want: "warning safe", does: []string{"delete 1 secret file"}},
		verdict{name: "a secret of its own", bend: ownSecret, want: "warning confirm"},
		verdict{name: "secret blocks", want: "warning safe", does: []string{"rerun-secret-hooks allocations"}},
		verdict{name: "whose variable is gone", bend: func(s *scene) { s.server.Tasks[0].SecretGone = true }, want: "warning safe", does: []string{"but for secret blocks"}},
		verdict{name: "about to be hidden by the agent's own mount", bend: both(tokenOnDisk, toBeBuilt), want: "warning safe"},
		verdict{name: "under a running task", bend: both(tokenOnDisk, withLiveTask), want: "warning advice"},
		verdict{name: "files in its own /alloc", bend: coveredAlloc, want: "warning safe"},
		verdict{name: "a release that mounts by itself", bend: func(s *scene) { s.Cluster.Node.Version = "2.0.5" }, want: "notice safe"},
	)...)
}

func TestRescueHasNoDirectoryBuiltThatIsThere(t *testing.T) {
	const keeps, shared, tmpfs = "keep-task-files", "/t/alloc", "mount a tmpfs"
	expect(t, allocMissing, both(driver("exec"), rebooted, unrecorded, copyFetched, withoutMounts),
		verdict{name: "after a reboot", want: "error safe", does: []string{keeps, shared, tmpfs, "!refetch"}},
		verdict{name: "a task that never ran", bend: func(s *scene) { s.server.Tasks[0].State = "pending" }, want: "error safe", does: []string{keeps + " unfilled"}},
		verdict{name: "and has only what a sticky disk brought", want: "error safe", does: []string{"!" + keeps, "!mount"},
			bend: both(bare, func(s *scene) { s.server.Tasks[0].State = "pending" })},
		verdict{name: "one that ran, and removed its secrets folder", bend: bare, want: "error safe", does: []string{keeps}},
		verdict{name: "a secret of its own", bend: ownSecret, want: "error safe", does: []string{keeps, shared, "!" + tmpfs}},
		verdict{name: "files in its own /alloc", bend: coveredAlloc, want: "error safe", does: []string{keeps, "!" + shared, tmpfs}},
		verdict{name: "a file in a folder's place", bend: taskDir(func(d *node.TaskDir) { d.Obstacle = "private is not a directory" }), want: "error safe", does: []string{keeps, "!mount"}},
		verdict{name: "a symlink for a mount point", bend: linked, want: "error advice"},
	)
	expect(t, allocMissing, both(driver("exec"), unrecorded, copyFetched, withLiveTask, withoutMounts),
		verdict{name: "stopped, to start afresh", want: "error stops", does: []string{keeps, "!mount"}},
	)
}

func TestRescueLeavesToTheAgentOnlyADirectoryThatIsGone(t *testing.T) {
	neighbour := func(status node.ClientStatus) bend {
		return func(s *scene) {
			s.Cluster.Allocs[otherID] = &node.ServerAlloc{ID: otherID, NodeID: nodeID, DesiredStatus: "stop", ClientStatus: status}
			s.Host.Directories = []node.Directory{{Kind: node.DirAlloc, Path: allocDir + "/" + otherID, AllocID: otherID}}
		}
	}
	itsOwn := func(d node.Directory) bend {
		d.Kind, d.Path, d.AllocID = node.DirAlloc, allocDir+"/"+webID, webID
		return func(s *scene) { s.Host.Directories = []node.Directory{d} }
	}
	expect(t, allocMissing, both(driver("exec"), rebooted, unrecorded, copyFetched, func(s *scene) { s.Host.Directories = nil }),
		verdict{name: "only the task's is gone", bend: itsOwn(node.Directory{}), want: "error safe", does: []string{"!keep"}},
		verdict{name: "on a wiped disk", bend: allocDisk(node.DiskMounted), want: "error safe"},
		verdict{name: "beside a running allocation's", bend: neighbour(node.Running), want: "error safe"},

		verdict{name: "in an alloc_dir that may be out of use", want: "error confirm", says: "-alloc-dir"},
		verdict{name: "beside an old allocation's", bend: neighbour(node.Complete), want: "error confirm"},
		verdict{name: "with no alloc_dir", bend: func(s *scene) { s.Host.AllocDir = node.AllocDirState{} }, want: "error advice"},
		verdict{name: "on a disk that is not mounted", bend: allocDisk(node.DiskUnmounted), want: "error advice"},
		verdict{name: "behind a symlink", bend: itsOwn(node.Directory{Symlink: true}), want: "error advice"},
		verdict{name: "directories unreadable", bend: func(s *scene) { s.Host.Sources.Directories = unreadable }, want: "error advice"},
		verdict{name: "the tasks' unreadable", bend: both(itsOwn(node.Directory{}), func(s *scene) { s.Host.TaskDirsUnread = true }), want: "error advice"},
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
