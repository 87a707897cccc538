package node

import (
	"path"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
)

// TaskDir is a task's directory that lacks a mount which Nomad made for it, as after a reboot, or
// an artifact that was in one; or a directory that state.db does not have as built.
// Paths in it are relative to it, and none is a name that the task chose.
type TaskDir struct {
	AllocID string `json:"alloc_id"`
	Task    string `json:"task"`
	Path    string `json:"path"`
	// Chroot says that the task runs with this directory as its root.
	Chroot bool `json:"chroot,omitempty"`
	// Bare says that it has no secrets folder, as when it only holds what a sticky disk brought.
	Bare bool `json:"bare,omitempty"`

	// SecretsUnmounted says that no tmpfs is on its secrets folder.
	SecretsUnmounted bool `json:"secrets_unmounted,omitempty"`
	// Secrets is what lies on the disk in the folders that should be in memory.
	Secrets DiskSecrets `json:"secrets,omitzero"`
	// ArtifactGone says that the tmpfs is there, and lacks the artifact that was fetched into it.
	ArtifactGone bool `json:"artifact_gone,omitempty"`

	// SharedUnmounted says that the allocation's shared folder is not on the chroot's /alloc.
	SharedUnmounted bool `json:"shared_unmounted,omitempty"`
	// SharedCovered says that /alloc has files of its own, which a mount would hide.
	SharedCovered bool `json:"shared_covered,omitempty"`
	// RunsWithoutShared says that the task's own process was seen to have another /alloc.
	RunsWithoutShared bool `json:"runs_without_shared,omitempty"`

	// Symlink is a mount point, or the directory itself, that is a symlink.
	Symlink string `json:"symlink,omitempty"`
	// Obstacle is any other reason why nothing can be mounted, as a clause.
	Obstacle string `json:"obstacle,omitempty"`
}

// OwnMounts is the Obstacle in a unit that gives each of its commands a mount namespace.
const OwnMounts = "statedoctor has a mount namespace of its own, as in a unit with PrivateMounts or PrivateTmp, so the agent would not see the mount"

// WhyNotMount says, as a clause, why nothing is mounted in the directory. It is empty if nothing is in the way.
func (d TaskDir) WhyNotMount() string {
	if d.Symlink != "" {
		return path.Join(d.Path, d.Symlink) + " is a symlink"
	}
	return d.Obstacle
}

// SecretsMount is how a task's secrets are to be put in memory again.
type SecretsMount struct {
	Dir TaskDir `json:"dir"`
	// SizeMB is 0 for Nomad's default.
	SizeMB int `json:"size_mb,omitempty"`
	// KeepsPrivate says that a folder named private is the task's own, and not Nomad's.
	KeepsPrivate bool `json:"keeps_private,omitempty"`
}

// SecretsMount returns the mount that the agent would have made for a task.
func (n *Node) SecretsMount(d TaskDir, sizeMB int) SecretsMount {
	return SecretsMount{Dir: d, SizeMB: sizeMB, KeepsPrivate: HasPrivateDir.In(n.ClientVersion()) == No}
}

// DiskSecrets describes files without naming them.
type DiskSecrets struct {
	Files int `json:"files,omitempty"`
	// Own counts those that Nomad would not write again.
	Own int `json:"own,omitempty"`
	// Digest changes if a file comes or goes.
	Digest string `json:"digest,omitempty"`
}

// The changes in Nomad that concern directories.
var (
	// HasPrivateDir gives each task a second tmpfs, which the task cannot see.
	HasPrivateDir = Change{"1.6.0", nil}
	// SkipsWithoutDir does not restore an allocation whose directory is gone.
	SkipsWithoutDir = Change{"2.0.3", nil}
	// RemountsSecrets mounts a task's tmpfs again at every restore.
	RemountsSecrets = Change{"2.0.5", []string{"1.11.9+ent", "1.10.15+ent"}}
)

// lostOutput names a finished task whose files an empty directory would lack, since it does not run again. It is empty if there is none.
func (a *Alloc) lostOutput() string {
	if a.Local == nil {
		return ""
	}
	i := slices.IndexFunc(a.Local.Tasks, func(t boltstate.Task) bool { return t.State == boltstate.TaskDead })
	if i < 0 {
		return ""
	}
	return "task " + a.Local.Tasks[i].Name + " has finished, and only in a new allocation would it write its files again"
}

// TaskDirs returns what the look found of its tasks' directories.
func (a *Alloc) TaskDirs() []TaskDir { return a.taskDirs }

// TaskDir returns a task's directory, if it is known to be there and to have been built.
func (a *Alloc) TaskDir(task string) (TaskDir, bool) {
	if i := slices.IndexFunc(a.taskDirs, func(d TaskDir) bool { return d.Task == task }); i >= 0 {
		return a.taskDirs[i], !a.taskDirs[i].Bare || a.ServerTask(task).HasRun() || a.DirBuilt(task) || a.SeenRunning(task)
	}
	dir, _ := a.Dir()
	mounted := slices.ContainsFunc(dir.Mounts, func(m Mount) bool { return strings.HasSuffix(m.Path, "/"+a.ID+"/"+task+"/secrets") })
	return TaskDir{AllocID: a.ID, Task: task, Path: path.Join(dir.Path, task)}, mounted
}

// DirBuilt reports whether state.db has a task's directory as built.
func (a *Alloc) DirBuilt(task string) bool {
	return a.Local.Task(task) != nil && a.Local.Task(task).DirBuilt
}

// startsAfresh reports whether the agent, given new records, would start a task and build its directory first.
func (a *Alloc) startsAfresh(task string) bool {
	return !a.Finished() && !a.DirBuilt(task) && !a.RecordedAsEnded(task) && !a.SeenRunning(task)
}

// linkedTaskDir names a symlink through which the agent would write a task's secrets, as root, if it started the task.
func (a *Alloc) linkedTaskDir() string {
	for _, d := range a.taskDirs {
		if d.Symlink != "" && a.startsAfresh(d.Task) {
			return d.WhyNotMount() + ", which the agent would follow as root"
		}
	}
	return ""
}

// leavesDirToAgent reports whether new records would have the agent build a task's directory, since none was found.
// If there is one after all, the agent runs chmod and chown in it, as root and through symlinks.
func (a *Alloc) leavesDirToAgent() bool {
	return a.Server != nil && slices.ContainsFunc(a.Server.Tasks, func(t ServerTask) bool {
		_, found := a.TaskDir(t.Name)
		return !found && a.startsAfresh(t.Name)
	})
}

const buildsThroughSymlinks = ", and the agent follows symlinks as root when it builds a task's directory again"

// unseenDir says why a directory that was not found may well be there.
func (a *Alloc) unseenDir() string {
	n := a.node
	switch dir, found := a.Dir(); {
	case !a.leavesDirToAgent():
	case !n.Host.Sources.Directories.Known() || n.Host.TaskDirsUnread:
		return "its directory could not be read" + buildsThroughSymlinks
	case found && (dir.Symlink || dir.Unfamiliar):
		return dir.Path + " is a symlink, or is not laid out like an allocation's" + buildsThroughSymlinks
	case !found && !n.AllocDiskWiped() && (!n.Host.AllocDir.Exists || n.AllocDiskMayBeUnmounted()):
		return n.Layout.AllocDir + " is missing or empty, so its directory may be elsewhere" + buildsThroughSymlinks
	}
	return ""
}

// dirMayBeElsewhere says why a directory that is not in alloc_dir is not proved to be gone. The agent's
// -alloc-dir flag leaves no trace on the disk, so it takes a wiped disk, or a running allocation's directory beside it.
func (a *Alloc) dirMayBeElsewhere() string {
	n := a.node
	if _, found := a.Dir(); found || !a.leavesDirToAgent() || n.AllocDiskWiped() {
		return ""
	}
	inUse := slices.ContainsFunc(n.ours, func(other *Alloc) bool {
		_, found := other.Dir()
		return found && other.Server != nil && other.Server.ClientStatus == Running
	})
	return when(!inUse, "its directory is not in "+n.Layout.AllocDir+", but may be where an -alloc-dir flag puts it"+buildsThroughSymlinks)
}

// TaskAPISocket is where, in a task's directory, the agent listens for it.
const TaskAPISocket = "secrets/api.sock"

// TaskAPIFits reports whether Linux allows a socket's path to be that long. If not, the agent goes without the socket.
func TaskAPIFits(taskDir string) bool { return len(taskDir+"/"+TaskAPISocket) <= 107 }
