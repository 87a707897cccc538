package mounts

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// sharedDir is the folder that an allocation's tasks share, and its mount point in a chroot.
const sharedDir = node.FolderShared

// TaskDirs returns the tasks' directories that lack a mount or an artifact, or that state.db does not
// have as built. For most tasks with their mounts it reads nothing.
func (l *Layout) TaskDirs(dirs []node.Directory, hints []machine.Hint) (found []node.TaskDir, err error) {
	hintOf := make(map[string]*machine.Hint, len(hints))
	for i := range hints {
		hintOf[hints[i].AllocID] = &hints[i]
	}
	mounts := l.mountsByEntry(l.allocs, node.DirAlloc)
	for _, dir := range dirs {
		if dir.Kind != node.DirAlloc || dir.Symlink || dir.Unfamiliar {
			continue
		}
		var tasks []machine.TaskHint
		if hint := hintOf[dir.AllocID]; hint != nil && !hint.TasksUnknown {
			tasks = hint.Tasks
		} else if tasks, err = guessTasks(dir.Path); err != nil {
			return nil, err
		}
		for _, task := range tasks {
			if d, notable := l.taskDir(dir, task, mounts[dir.AllocID]); notable {
				found = append(found, d)
			}
		}
	}
	return found, nil
}

// guessTasks is for an allocation of which state.db has no usable record.
func guessTasks(allocDir string) (tasks []machine.TaskHint, err error) {
	entries, err := os.ReadDir(allocDir)
	for _, entry := range entries {
		if entry.Name() != sharedDir && (entry.IsDir() || entry.Type()&fs.ModeSymlink != 0) {
			tasks = append(tasks, machine.TaskHint{Name: entry.Name(), GuessChroot: true, Unbuilt: true})
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // A running agent has just collected it.
	}
	return tasks, err
}

// taskDir describes a task's directory, and reports whether TaskDirs returns it.
func (l *Layout) taskDir(alloc node.Directory, task machine.TaskHint, mounts []innerMount) (node.TaskDir, bool) {
	d := node.TaskDir{AllocID: alloc.AllocID, Task: task.Name, Path: filepath.Join(alloc.Path, task.Name), Chroot: task.Chroot}
	mounted := func(folder string) bool {
		return slices.ContainsFunc(mounts, func(m innerMount) bool { return m.rel == task.Name+"/"+folder })
	}
	complete := mounted(secretsDir) && (!d.Chroot || mounted(sharedDir))
	if complete && !task.Unbuilt && !task.FetchedSecrets || filepath.Base(d.Path) != task.Name {
		return d, false
	}
	if present, err := fsutil.Exists(d.Path); !present && err == nil {
		return d, false
	}
	// Only a chroot has an /alloc.
	if task.GuessChroot {
		d.Chroot, _ = fsutil.Exists(filepath.Join(d.Path, sharedDir))
	}
	inspectMountPoints(&d)
	if present, err := fsutil.Exists(filepath.Join(d.Path, secretsDir)); err == nil {
		d.Bare = !present
	}
	// A copy of a machine has none of its mounts, and an agent that is not root makes none.
	if !l.host.Live() || !ownedByRoot(alloc.Path) {
		return d, task.Unbuilt
	}
	d.SecretsUnmounted, d.SharedUnmounted = !mounted(secretsDir), d.Chroot && !mounted(sharedDir)
	if !complete && HasOwn("self") {
		d.Obstacle = node.OwnMounts
	}
	switch {
	case d.Symlink != "":
	case d.SecretsUnmounted:
		var err error
		if d.Secrets, err = listSecrets(d.Path, slices.DeleteFunc(slices.Clone(memoryDirs), mounted), task.SecretFiles); err != nil {
			d.Obstacle = "its secrets folder could not be listed"
		}
	case task.FetchedSecrets:
		inMemory, err := listSecrets(d.Path, memoryDirs, task.SecretFiles)
		d.ArtifactGone = err == nil && inMemory.Own == 0
	}
	if d.SharedUnmounted {
		d.SharedCovered = hasEntries(filepath.Join(d.Path, sharedDir))
		// An agent with a mount namespace of its own has mounts that only its tasks show.
		root := l.rootOf(task, d)
		d.RunsWithoutShared = root != "" && !fsutil.Same(root+"/"+sharedDir, filepath.Join(alloc.Path, sharedDir))
	}
	return d, task.Unbuilt || !complete || d.ArtifactGone
}

// HasOwn reports whether a process, by its name in /proc, has mounts that end with it. Entering the host's namespace
// is no way out: with systemd 252 a unit's own keeps a hidden copy of each mount, so Nomad could never delete the folder.
func HasOwn(process string) bool {
	own, ownErr := os.Readlink("/proc/" + process + "/ns/mnt")
	hosts, err := os.Readlink("/proc/1/ns/mnt")
	return ownErr == nil && err == nil && own != hosts
}

// inspectMountPoints notes the first of a task's mount points that is there and is no folder.
func inspectMountPoints(d *node.TaskDir) {
	folders := []string{".", secretsDir, privateDir}
	if d.Chroot {
		folders = append(folders, sharedDir, "../"+sharedDir)
	}
	for _, folder := range folders {
		name := filepath.Join(d.Path, folder)
		switch info, err := os.Lstat(name); {
		case errors.Is(err, fs.ErrNotExist), err == nil && info.IsDir():
			continue
		case err != nil:
			d.Obstacle = name + " could not be read"
		case info.Mode()&fs.ModeSymlink != 0:
			d.Symlink = folder
		default:
			d.Obstacle = name + " is not a directory"
		}
		return
	}
}

// rootOf returns the path through which a chroot is seen as its task sees it, or "" if the task is not running.
func (l *Layout) rootOf(task machine.TaskHint, d node.TaskDir) string {
	if root := l.host.Path("/proc/" + strconv.Itoa(task.PID) + "/root"); task.PID > 0 && fsutil.Same(root, d.Path) {
		return root
	}
	return ""
}

func hasEntries(dir string) bool {
	if info, err := os.Lstat(dir); err != nil || !info.IsDir() {
		return false
	}
	f, err := os.Open(dir)
	if err != nil {
		return false
	}
	defer f.Close()
	names, _ := f.Readdirnames(1)
	return len(names) > 0
}
