package node

import (
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
)

// TaskDir is a task's directory that lacks a mount which Nomad made for it, as after a reboot,
// or that has a symlink and no record in state.db.
// Paths in it are relative to it, and none is a name that the task chose.
type TaskDir struct {
	AllocID string `json:"alloc_id"`
	Task    string `json:"task"`
	Path    string `json:"path"`
	// Chroot says that the task runs with this directory as its root.
	Chroot bool `json:"chroot,omitempty"`

	// SecretsUnmounted says that no tmpfs is on its secrets folder.
	SecretsUnmounted bool `json:"secrets_unmounted,omitempty"`
	// Secrets is what lies on the disk in the folders that should be in memory.
	Secrets DiskSecrets `json:"secrets,omitzero"`

	// SharedUnmounted says that the allocation's shared folder is not on the chroot's /alloc.
	SharedUnmounted bool `json:"shared_unmounted,omitempty"`
	// SharedCovered says that /alloc has files of its own, so that Nomad will not mount on it.
	SharedCovered bool `json:"shared_covered,omitempty"`
	// RunsWithoutShared says that the task's own process was seen to have another /alloc.
	RunsWithoutShared bool `json:"runs_without_shared,omitempty"`

	// Symlink is a path that the agent would follow as root, if it built the directory again.
	Symlink string `json:"symlink,omitempty"`
	// Obstacle is any other reason why it must not, as a clause.
	Obstacle string `json:"obstacle,omitempty"`
	// Unsearchable is an Obstacle that could hide a symlink.
	Unsearchable string `json:"unsearchable,omitempty"`
	// Changed are the folders whose owner or mode it would reset.
	Changed []string `json:"changed,omitempty"`
}

// MountInTheWay begins the one Obstacle that a reboot takes away.
const MountInTheWay = "something is mounted at "

// DiskSecrets describes files without naming them.
type DiskSecrets struct {
	Files int `json:"files,omitempty"`
	// Own counts those that Nomad would not write again.
	Own int `json:"own,omitempty"`
	// Digest changes if a file comes or goes.
	Digest string `json:"digest,omitempty"`
}

// The roles of the agent's own plugins. Their [StoredPID] has no AllocID, and the plugin's name as its Task.
const (
	RoleDriverPlugin Role = "driver_plugin"
	RoleDevicePlugin Role = "device_plugin"
)

// The changes in Nomad that concern directories.
var (
	// SkipsWithoutDir does not restore an allocation whose directory is gone.
	SkipsWithoutDir = Change{"2.0.3", nil}
	// RemountsSecrets mounts a task's tmpfs again at every restore.
	RemountsSecrets = Change{"2.0.5", nil}
)

// Cgroup is a control group that is named after an allocation's task.
type Cgroup struct {
	AllocID string `json:"alloc_id"`
	Path    string `json:"path"`
}

// DiskState says whether the disk that should hold alloc_dir is there. It is empty if that cannot be told.
type DiskState string

const (
	// DiskMounted means that alloc_dir is the top of a mounted filesystem, or would be made at the top of one.
	DiskMounted DiskState = "mounted"
	// DiskUnmounted means that /etc/fstab has a filesystem for it that is not mounted.
	DiskUnmounted DiskState = "unmounted"
	// DiskApart means that it is a folder on a filesystem apart from the root's and state.db's.
	DiskApart DiskState = "apart"
)

// AllocDiskWiped reports whether alloc_dir's own disk is mounted and holds nothing, so that no data can come back.
func (n *Node) AllocDiskWiped() bool { return n.Host.AllocDir.Disk == DiskMounted }

// lostOutput says why a new allocation would do better than this one with an empty directory.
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

// TaskDirs returns those of its tasks' directories that lack a mount.
func (a *Alloc) TaskDirs() []TaskDir { return a.taskDirs }

// TaskDirState reports whether a task's directory is known to exist, and whether it lacks a mount.
func (a *Alloc) TaskDirState(task string) (exists, unmounted bool) {
	if slices.ContainsFunc(a.taskDirs, func(d TaskDir) bool { return d.Task == task && (d.SecretsUnmounted || d.SharedUnmounted) }) {
		return true, true
	}
	dir, _ := a.Dir()
	return slices.ContainsFunc(dir.Mounts, func(m Mount) bool { return strings.HasSuffix(m.Path, "/"+a.ID+"/"+task+"/secrets") }), false
}

// Cgroups returns the control groups that are named after it.
func (a *Alloc) Cgroups() []Cgroup { return a.cgroups }

// linkedTaskDir names a symlink that the agent would follow if it were given new records
// for a task that is not running, since it then builds the task's directory.
func (a *Alloc) linkedTaskDir() string {
	if !a.node.Host.Sources.Directories.Known() && a.Server != nil && !a.Finished() &&
		slices.ContainsFunc(a.Server.Tasks, func(t ServerTask) bool { return a.buildsDirOf(t.Name) }) {
		return "its directory could not be searched for a symlink, through which the agent would run chmod and chown as root"
	}
	for _, d := range a.taskDirs {
		if risk := d.SymlinkRisk(); risk != "" && a.buildsDirOf(d.Task) {
			return risk
		}
	}
	return ""
}

// ChrootsToBuild returns the chroots that new records would have the agent build again, in
// a directory that is already there. The tasks in restarted run now, and are to be started afresh.
func (a *Alloc) ChrootsToBuild(restarted []string) (chroots []TaskDir) {
	dir, present := a.Dir()
	for _, t := range a.Server.Tasks {
		if present && DriverNamed(t.Driver).Chroot && (a.buildsDirOf(t.Name) || slices.Contains(restarted, t.Name) && !a.dirBuilt(t.Name)) {
			chroots = append(chroots, TaskDir{AllocID: a.ID, Task: t.Name, Path: dir.Path + "/" + t.Name, Chroot: true})
		}
	}
	return chroots
}

func (a *Alloc) dirBuilt(task string) bool {
	return a.Local != nil && a.Local.Task(task) != nil && a.Local.Task(task).DirBuilt
}

// buildsDirOf reports whether new records would have the agent build a task's directory and start the task.
func (a *Alloc) buildsDirOf(task string) bool {
	finished := a.Server != nil && slices.ContainsFunc(a.Server.Tasks, func(t ServerTask) bool {
		return t.Name == task && t.State == boltstate.TaskDead
	})
	return !a.dirBuilt(task) && !finished && !a.SeenRunning(task)
}

// SymlinkRisk says why a symlink would, or could, lead the agent out of the directory, as a clause. It is empty if none was found.
func (d TaskDir) SymlinkRisk() string {
	switch {
	case d.Symlink != "":
		return d.SymlinkWarning()
	case d.Unsearchable != "":
		return d.Path + " cannot be searched for symlinks: " + d.Unsearchable
	}
	return ""
}

// SymlinkWarning says what is wrong with Symlink, as a clause.
func (d TaskDir) SymlinkWarning() string {
	return d.Path + "/" + d.Symlink + " is a symlink, through which the agent would run chmod and chown as root"
}
