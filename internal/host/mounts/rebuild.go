package mounts

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

type owner struct{ uid, gid int }

// builder foresees what the agent does when it builds a task's directory again. As root, and
// following symlinks, it gives the directory, local, tmp, secrets and private to the user nobody
// and resets their modes. In a chroot it also gives every folder on the way to a
// destination, and beneath one, the owner that the same path has on the host.
type builder struct {
	host   *machine.Host
	nobody func() (owner, error)
	// Every chroot has the same sources, so what the host shows of them is kept.
	subfolders, hostOwners sync.Map
}

func newBuilder(h *machine.Host) *builder {
	return &builder{host: h, nobody: sync.OnceValues(func() (owner, error) {
		u, err := user.Lookup("nobody")
		if err != nil {
			return owner{}, err
		}
		uid, uidErr := strconv.Atoi(u.Uid)
		gid, gidErr := strconv.Atoi(u.Gid)
		return owner{uid, gid}, errors.Join(uidErr, gidErr)
	})}
}

// SearchChroots proves that no symlink would lead the agent out of a chroot that it builds again.
func SearchChroots(ctx context.Context, h *machine.Host, chroots []node.TaskDir) []error {
	b, errs := newBuilder(h), make([]error, len(chroots))
	machine.Each(len(chroots), func(i int) {
		d := chroots[i]
		if present, err := fsutil.Exists(d.Path); present || err != nil {
			errs[i] = b.search(ctx, &d)
		}
	})
	return errs
}

// search looks at all of a task's directory, and fails unless it is free of symlinks that the agent would follow.
func (b *builder) search(ctx context.Context, d *node.TaskDir) error {
	if b.inspectTop(d); d.Chroot {
		if err := b.inspectChroot(ctx, d); err != nil {
			return fmt.Errorf("there was no time to search its chroot for symlinks: %w", err)
		}
	}
	if risk := d.SymlinkRisk(); risk != "" {
		return errors.New(risk)
	}
	return nil
}

// openModes are the folders to which the agent gives a mode. "" is the task's directory.
var openModes = map[string]fs.FileMode{"": 0o777, "local": 0o777, "tmp": 0o777 | fs.ModeSticky}

// inspectTop looks at the folders that every task has.
func (b *builder) inspectTop(d *node.TaskDir) {
	nobody, err := b.nobody()
	if err != nil {
		d.Obstacle = "the user nobody could not be looked up"
	}
	folders := slices.Concat(slices.Sorted(maps.Keys(openModes)), memoryDirs)
	if d.Chroot {
		// Nomad 2.0 also mounts the shared logs folder.
		folders = append(folders, sharedDir, "../"+sharedDir, "../"+sharedDir+"/logs")
	}
	for _, folder := range folders {
		info := folderAt(d, folder)
		mode, reset := openModes[folder]
		if info == nil || !reset {
			continue
		}
		// A chroot's destinations have the last word on an owner.
		owners := []owner{nobody}
		if onHost, known := b.hostOwner(folder); known && d.Chroot && b.leadsToDestination(folder) {
			owners = append(owners, onHost)
		}
		if info.Mode()&^fs.ModeDir != mode || !slices.Contains(owners, ownerOf(info)) {
			noteChanged(d, folder)
		}
	}
	if d.Chroot && b.host.ChrootEnv == nil {
		noteUnsearchable(d, "the agent's config was not read, so its chroot_env is unknown")
	}
}

func (b *builder) leadsToDestination(folder string) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(b.host.ChrootEnv)), func(dest string) bool {
		_, leads := machine.Beneath("/"+folder, filepath.Join("/", dest))
		return leads
	})
}

// folderAt returns a folder of the task, or nil if it is absent or d now says what is wrong with it.
func folderAt(d *node.TaskDir, folder string) fs.FileInfo {
	name := filepath.Join(d.Path, folder)
	switch info, err := os.Lstat(name); {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		noteUnsearchable(d, name+" could not be read")
	case info.Mode()&fs.ModeSymlink != 0:
		d.Symlink = folder
	case !info.IsDir():
		d.Obstacle = name + " is not a directory, so the agent would fail the task"
	default:
		return info
	}
	return nil
}

func noteUnsearchable(d *node.TaskDir, why string) { d.Obstacle, d.Unsearchable = why, why }

func noteChanged(d *node.TaskDir, folder string) {
	if !slices.Contains(d.Changed, folder) {
		d.Changed = append(d.Changed, folder)
	}
}

// inspectChroot looks at every folder that the agent would copy into. Its error is ctx's.
func (b *builder) inspectChroot(ctx context.Context, d *node.TaskDir) error {
	env := b.host.ChrootEnv
	for _, source := range slices.Sorted(maps.Keys(env)) {
		info, err := os.Stat(b.host.Path(source))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		dest := filepath.Join(".", env[source])
		top, _, _ := strings.Cut(dest, "/")
		switch {
		case err != nil:
			noteUnsearchable(d, "the chroot's source "+source+" could not be read")
		case top == ".." || top == sharedDir:
			noteUnsearchable(d, "chroot_env copies "+source+" out of the task's own folders")
		case !b.inspectPath(d, filepath.Dir(dest)):
		case info.IsDir():
			if err := b.inspectCopy(ctx, d, source, dest); err != nil {
				return err
			}
		default:
			// The agent writes a file through a symlink that leads nowhere yet.
			if copied, err := os.Lstat(filepath.Join(d.Path, dest)); err == nil && copied.Mode()&fs.ModeSymlink != 0 {
				d.Symlink = dest
			}
		}
	}
	return nil
}

// inspectPath is inspectFolder for a folder and those above it.
func (b *builder) inspectPath(d *node.TaskDir, folder string) bool {
	return folder == "." || b.inspectPath(d, filepath.Dir(folder)) && b.inspectFolder(d, folder)
}

// inspectFolder reports whether there is a real folder to look into.
func (b *builder) inspectFolder(d *node.TaskDir, folder string) bool {
	info := folderAt(d, folder)
	if info == nil {
		return false
	}
	if onHost, known := b.hostOwner(folder); known && onHost != ownerOf(info) {
		noteChanged(d, folder)
	}
	return true
}

func (b *builder) inspectCopy(ctx context.Context, d *node.TaskDir, source, dest string) error {
	if source == b.host.AllocDir || source == b.host.AllocMountsDir || d.Symlink != "" {
		return nil // The agent skips the first two, and one symlink settles the matter.
	}
	if err := context.Cause(ctx); err != nil || !b.inspectFolder(d, dest) {
		return err
	}
	names, err := remember(&b.subfolders, source, func() (names []string, err error) {
		entries, err := os.ReadDir(b.host.Path(source))
		for _, entry := range entries {
			if entry.IsDir() {
				names = append(names, entry.Name())
			}
		}
		return names, err
	})
	if err != nil {
		noteUnsearchable(d, "the chroot's source "+source+" could not be read")
	}
	for _, name := range names {
		if err := b.inspectCopy(ctx, d, filepath.Join(source, name), filepath.Join(dest, name)); err != nil {
			return err
		}
	}
	return nil
}

// hostOwner returns the owner of the path on the host that is spelled like a folder of a chroot.
func (b *builder) hostOwner(folder string) (_ owner, known bool) {
	found, err := remember(&b.hostOwners, folder, func() (owner, error) {
		info, err := os.Stat(b.host.Path("/" + folder))
		if err != nil {
			return owner{}, err
		}
		return ownerOf(info), nil
	})
	return found, err == nil
}

// remember calls read once for each key.
func remember[T any](cache *sync.Map, key string, read func() (T, error)) (T, error) {
	once, found := cache.Load(key)
	if !found {
		once, _ = cache.LoadOrStore(key, sync.OnceValues(read))
	}
	return once.(func() (T, error))()
}
