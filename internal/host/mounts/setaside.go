package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// SetAside unmounts what is under d and renames it to dest, whose parent must exist on the
// same filesystem. A foreign mount that d does not list refuses it (ErrMounted).
// Secrets that were written to the disk are deleted, not moved.
// A symlink is moved, not followed. Set an allocation's DirAllocMounts entries aside before
// its DirAlloc: they are known as Nomad's own by where they lead.
func SetAside(h *machine.Host, d node.Directory, dest string) error {
	if !uuid.Is(d.AllocID) || !strings.HasPrefix(filepath.Base(d.Path), d.AllocID) {
		return fmt.Errorf("%s is not the directory of allocation %q", d.Path, d.AllocID)
	}
	if present, err := fsutil.Exists(d.Path); !present {
		return err
	}
	// An unmount cannot be undone, so whatever would stop the rename is found out first.
	if err := CanMove(h, d.Path, dest); err != nil {
		return err
	}
	if err := unmountAll(h, d); err != nil {
		return err
	}
	if err := eraseAllSecrets(d); err != nil {
		return err
	}
	return fsutil.Move(d.Path, dest)
}

// MoveBack undoes SetAside's rename. The mounts are not made again. It never replaces
// a directory that has appeared since (ErrChanged).
func MoveBack(d node.Directory, dest string) error {
	if _, err := os.Lstat(dest); err != nil {
		if back, _ := fsutil.Exists(d.Path); back && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	return fsutil.Move(dest, d.Path)
}

// CanMove reports why from cannot be renamed to a new name, if it cannot.
func CanMove(h *machine.Host, from, to string) error {
	if taken, err := fsutil.Exists(to); err != nil {
		return err
	} else if taken {
		return fmt.Errorf("%s already exists: %w", to, fsutil.ErrChanged)
	}
	table, err := ReadTable(h)
	if err != nil {
		return err
	}
	fromDir, err := h.Resolve(filepath.Dir(from))
	if err != nil {
		return err
	}
	toDir, err := h.Resolve(filepath.Dir(to))
	if err != nil {
		return err
	}
	if table.containing(fromDir) != table.containing(toDir) {
		return fmt.Errorf("cannot move %s to %s: they are on different mounts", from, to)
	}
	return nil
}

func mountsUnder(h *machine.Host, path string, kind node.DirKind) ([]innerMount, error) {
	l, err := newLayout(h)
	if err != nil {
		return nil, err
	}
	return l.mountsByEntry(placeOf(h, l.table, filepath.Dir(path)), kind)[filepath.Base(path)], nil
}

// UnmountTaskDir unmounts what is on some folders of a task, if it is of the kind that Nomad mounts there.
func UnmountTaskDir(h *machine.Host, d node.TaskDir, folders []string) error {
	mounts, err := mountsUnder(h, filepath.Dir(d.Path), node.DirAlloc)
	for _, m := range mounts {
		if folder, inTask := strings.CutPrefix(m.rel, d.Task+"/"); inTask && !m.foreign && slices.Contains(folders, folder) {
			_, failure := unmount(m.Entry)
			err = errors.Join(err, failure)
		}
	}
	return err
}

// unmountAll unmounts from the leaves up, and succeeds only on a fresh mount table with nothing left.
func unmountAll(h *machine.Host, d node.Directory) error {
	const maxPasses = 256
	for pass, progress := 0, true; ; pass++ {
		mounts, err := mountsUnder(h, d.Path, d.Kind)
		if err != nil || len(mounts) == 0 {
			return err
		}
		byID, hasChild := map[int]innerMount{}, map[int]bool{}
		for _, m := range mounts {
			if m.foreign && !slices.Contains(d.Mounts, node.Mount{Path: m.point, FSType: m.fsType, Foreign: true}) {
				return fmt.Errorf("%s is not one of Nomad's own mounts, and was not in the plan: %w", m.point, fsutil.ErrMounted)
			}
			byID[m.id], hasChild[m.parent] = m, true
		}
		if !h.Live() || !progress || pass == maxPasses {
			return fmt.Errorf("%s: %w", mounts[0].point, fsutil.ErrMounted)
		}
		progress = false
		for _, m := range slices.Backward(mounts) {
			if hasChild[m.id] {
				continue
			}
			// A volume's bind is a peer of the volume's original place, so unmounting
			// something inside the one would unmount it in the other. Cut the tie first.
			// If the parent is hidden and cannot be reached for that, m stays.
			if parent, inside := byID[m.parent]; inside && parent.peers != "" && m.foreign {
				if done, err := makePrivate(parent.Entry); err != nil {
					return err
				} else if !done {
					continue
				}
			}
			done, err := unmount(m.Entry)
			if err != nil {
				return err
			}
			progress = progress || done
		}
	}
}

// RemoveEmptyTree removes a tree of empty directories, by rmdir alone. It removes nothing
// if the tree holds a mount (ErrMounted) or anything but directories (ErrChanged).
func RemoveEmptyTree(h *machine.Host, path string) error {
	path = filepath.Clean(path)
	mounts, err := mountsUnder(h, path, node.DirCSI)
	if err != nil {
		return err
	}
	if len(mounts) > 0 {
		return fmt.Errorf("%s: %w", mounts[0].point, fsutil.ErrMounted)
	}
	if present, err := fsutil.Exists(path); !present {
		return err
	}
	dirs, err := emptyDirs(path)
	if err != nil {
		return err
	}
	for _, dir := range slices.Backward(dirs) {
		if err := rmdir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return &fs.PathError{Op: "rmdir", Path: dir, Err: err}
		}
	}
	return nil
}
