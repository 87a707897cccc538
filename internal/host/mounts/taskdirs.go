package mounts

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// sharedDir is the folder that an allocation's tasks share, and its mount point in a chroot.
const sharedDir = "alloc"

// memoryDirs are the folders of a task on which Nomad mounts a tmpfs.
var memoryDirs = []string{"secrets", "private"}

// nomadsSecrets match the files that the agent writes there at every start, or by a
// hook that boltstate.RemountTaskDir has it run again.
var nomadsSecrets = []string{
	".nomad-mount", "vault_token", "nomad_token", "nomad_*.jwt", "consul_token", "si_token",
	"consul_*_file.pem", "envoy_bootstrap.json", ".envoy_bootstrap.*",
}

// maxSecretFiles bounds the work of listing one task's secrets.
const maxSecretFiles = 10_000

// TaskDirs returns the tasks' directories that lack a mount. For a task with its mounts it
// reads nothing. It searches chroots only until ctx ends: ReadyTaskDirs and SearchChroots do so in full.
func (l *Layout) TaskDirs(ctx context.Context, dirs []node.Directory, hints []machine.Hint) []node.TaskDir {
	hintOf := make(map[string]*machine.Hint, len(hints))
	for i := range hints {
		hintOf[hints[i].AllocID] = &hints[i]
	}
	mounts := l.mountsByEntry(l.allocs, node.DirAlloc)
	builder := newBuilder(l.host)
	var found []node.TaskDir
	var toBuild []int
	for _, dir := range dirs {
		if dir.Kind != node.DirAlloc || dir.Symlink || dir.Unfamiliar {
			continue
		}
		var tasks []machine.TaskHint
		if hint := hintOf[dir.AllocID]; hint != nil && !hint.TasksUnknown {
			tasks = hint.Tasks
		} else {
			tasks = guessTasks(dir.Path)
		}
		for _, task := range tasks {
			if d, suspect := l.taskDir(dir, task, mounts[dir.AllocID]); suspect {
				if builder.inspectTop(&d); d.Chroot && !task.BuildsAnyway && l.rootOf(task, d) == "" {
					toBuild = append(toBuild, len(found))
				}
				found = append(found, d)
			}
		}
	}
	for _, i := range toBuild {
		if builder.inspectChroot(ctx, &found[i]) != nil {
			break
		}
	}
	return slices.DeleteFunc(found, func(d node.TaskDir) bool { return !d.SecretsUnmounted && !d.SharedUnmounted && d.Symlink == "" })
}

// guessTasks is for an allocation of which state.db has no usable record. Only a chroot has an /alloc.
func guessTasks(allocDir string) (tasks []machine.TaskHint) {
	entries, _ := os.ReadDir(allocDir) // What cannot be listed has no facts, and so gets no fix.
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != sharedDir {
			tasks = append(tasks, machine.TaskHint{Name: entry.Name(), GuessChroot: true, Unrecorded: true})
		}
	}
	return tasks
}

// taskDir describes a task's mounts, and reports whether it needs a closer look.
func (l *Layout) taskDir(alloc node.Directory, task machine.TaskHint, mounts []innerMount) (node.TaskDir, bool) {
	d := node.TaskDir{AllocID: alloc.AllocID, Task: task.Name, Path: filepath.Join(alloc.Path, task.Name), Chroot: task.Chroot}
	mounted := func(folder string) bool {
		return slices.ContainsFunc(mounts, func(m innerMount) bool { return m.rel == task.Name+"/"+folder })
	}
	if mounted("secrets") && (!d.Chroot || mounted(sharedDir)) && !task.Unrecorded || filepath.Base(d.Path) != task.Name || !madeByRoot(alloc.Path) {
		return d, false
	}
	if present, _ := fsutil.Exists(d.Path); !present {
		return d, false
	}
	if i := slices.IndexFunc(mounts, func(m innerMount) bool {
		_, inside := machine.Beneath(task.Name, m.rel)
		return inside || m.rel == ""
	}); i >= 0 {
		d.Obstacle = node.MountInTheWay + mounts[i].point
	}
	if task.GuessChroot {
		d.Chroot, _ = fsutil.Exists(filepath.Join(d.Path, sharedDir))
	}
	d.SecretsUnmounted, d.SharedUnmounted = !mounted("secrets"), d.Chroot && !mounted(sharedDir)
	if d.SecretsUnmounted && !mounted("private") {
		var err error
		if d.Secrets, err = listSecrets(d.Path, task.SecretFiles); err != nil {
			d.Obstacle = "its secrets folder could not be listed"
		}
	}
	if d.SharedUnmounted {
		d.SharedCovered = hasEntries(filepath.Join(d.Path, sharedDir))
		// An agent with a mount namespace of its own has mounts that only its tasks show.
		root := l.rootOf(task, d)
		d.RunsWithoutShared = root != "" && !fsutil.Same(root+"/"+sharedDir, filepath.Join(alloc.Path, sharedDir))
	}
	return d, true
}

// rootOf returns the path through which a chroot is seen as its task sees it, or "" if the task is not running.
func (l *Layout) rootOf(task machine.TaskHint, d node.TaskDir) string {
	if root := l.host.Path("/proc/" + strconv.Itoa(task.PID) + "/root"); task.PID > 0 && fsutil.Same(root, d.Path) {
		return root
	}
	return ""
}

// madeByRoot tells the directory of an agent that mounts from that of one which cannot.
func madeByRoot(allocDir string) bool {
	info, err := os.Lstat(allocDir)
	return err == nil && ownerOf(info).uid == 0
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

// listSecrets follows no symlink. rendered are the paths of the task's templates.
func listSecrets(taskDir string, rendered []string) (node.DiskSecrets, error) {
	var found node.DiskSecrets
	digest, entries := sha256.New(), 0
	for _, folder := range memoryDirs {
		top := filepath.Join(taskDir, folder)
		err := filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
			if entries++; entries > maxSecretFiles {
				return errors.New("too many files")
			}
			// A socket, such as that of the task's API, holds nothing.
			if err != nil || name == top || entry.IsDir() || entry.Type()&fs.ModeSocket != 0 {
				return err
			}
			rel, _ := machine.Beneath(top, name)
			fmt.Fprintf(digest, "%q\n", name)
			found.Files++
			if !slices.Contains(rendered, folder+"/"+rel) && !slices.ContainsFunc(nomadsSecrets, func(pattern string) bool {
				matches, _ := path.Match(pattern, rel)
				return matches
			}) {
				found.Own++
			}
			return nil
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return found, err
		}
	}
	if found.Files > 0 {
		found.Digest = fmt.Sprintf("%x", digest.Sum(nil)[:16])
	}
	return found, nil
}

// ReadyTaskDirs proves that the agent can build each directory again with no harm
// beyond what the plan says, and then deletes the secrets that a new mount would hide.
func ReadyTaskDirs(ctx context.Context, h *machine.Host, planned []node.TaskDir) []error {
	l, err := newLayout(h)
	if err != nil {
		return slices.Repeat([]error{err}, len(planned))
	}
	mounts, builder := l.mountsByEntry(l.allocs, node.DirAlloc), newBuilder(h)
	errs := make([]error, len(planned))
	ready := func(plan node.TaskDir) error {
		alloc := node.Directory{AllocID: plan.AllocID, Path: filepath.Dir(plan.Path)}
		now, lacks := l.taskDir(alloc, machine.TaskHint{Name: plan.Task, Chroot: plan.Chroot}, mounts[plan.AllocID])
		if !lacks {
			return fmt.Errorf("%s: %w", plan.Path, fsutil.ErrChanged)
		}
		if err := builder.search(ctx, &now); err != nil {
			return err
		}
		unplanned := slices.DeleteFunc(now.Changed, func(folder string) bool { return slices.Contains(plan.Changed, folder) })
		switch {
		case now.Obstacle != "":
			return errors.New(now.Obstacle)
		case len(unplanned) > 0:
			return fmt.Errorf("the agent would reset the owner or mode of %s, which the plan did not say", filepath.Join(now.Path, unplanned[0]))
		case now.Secrets.Files > 0 && now.Secrets.Digest != plan.Secrets.Digest:
			return fmt.Errorf("its secrets folder has %w", fsutil.ErrChanged)
		}
		return eraseSecrets(plan.Path)
	}
	// Chroots are the slow part, so they go last.
	for _, chroots := range []bool{false, true} {
		machine.Each(len(planned), func(i int) {
			if planned[i].Chroot == chroots {
				errs[i] = ready(planned[i])
			}
		})
	}
	return errs
}

// eraseSecrets empties a task's unmounted secrets folders. It follows no symlink and enters no mount.
func eraseSecrets(taskDir string) error {
	for _, folder := range memoryDirs {
		dir := filepath.Join(taskDir, folder)
		if !hasEntries(dir) {
			continue
		}
		names, err := machine.ReadNames(dir)
		for _, name := range names {
			err = errors.Join(err, fsutil.RemoveTree(filepath.Join(dir, name)))
		}
		if err = errors.Join(err, fsutil.SyncDir(dir)); err != nil {
			return fmt.Errorf("delete the secrets on the disk: %w", err)
		}
	}
	return nil
}

// eraseAllSecrets is eraseSecrets for each task of an allocation in which nothing is mounted.
func eraseAllSecrets(d node.Directory) error {
	if info, err := os.Lstat(d.Path); err != nil || !info.IsDir() || d.Kind != node.DirAlloc || d.Unfamiliar {
		return err
	}
	entries, err := os.ReadDir(d.Path)
	for _, entry := range entries {
		if entry.IsDir() && entry.Name() != sharedDir {
			err = errors.Join(err, eraseSecrets(filepath.Join(d.Path, entry.Name())))
		}
	}
	return err
}
