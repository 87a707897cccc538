package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// SetAside unmounts what is under d and renames it to dest, whose parent must exist on the
// same filesystem. A foreign mount refuses it (ErrMounted) unless unmountForeign is set.
// A symlink is moved, not followed. Set an allocation's DirAllocMounts entries aside before
// its DirAlloc: they are known as Nomad's own by where they lead.
func (h *Host) SetAside(d Directory, dest string, unmountForeign bool) error {
	if !IsAllocID(d.AllocID) || !strings.HasPrefix(filepath.Base(d.Path), d.AllocID) {
		return fmt.Errorf("%s is not the directory of allocation %q", d.Path, d.AllocID)
	}
	if present, err := exists(d.Path); !present {
		return err
	}
	// An unmount cannot be undone, so whatever would stop the rename is found out first.
	if err := h.CanMove(d.Path, dest); err != nil {
		return err
	}
	if err := h.unmountAll(d, unmountForeign); err != nil {
		return err
	}
	return move(d.Path, dest)
}

// MoveBack undoes SetAside's rename. The mounts are not made again. It never replaces
// a directory that has appeared since (ErrChanged).
func (h *Host) MoveBack(d Directory, dest string) error {
	if _, err := os.Lstat(dest); err != nil {
		if back, _ := exists(d.Path); back && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	return move(dest, d.Path)
}

// CanMove reports why from cannot be renamed to a new name, if it cannot.
func (h *Host) CanMove(from, to string) error {
	if taken, err := exists(to); err != nil {
		return err
	} else if taken {
		return fmt.Errorf("%s already exists: %w", to, ErrChanged)
	}
	table, err := h.readMounts()
	if err != nil {
		return err
	}
	fromDir, err := h.resolve(filepath.Dir(from))
	if err != nil {
		return err
	}
	toDir, err := h.resolve(filepath.Dir(to))
	if err != nil {
		return err
	}
	if table.containing(fromDir) != table.containing(toDir) {
		return fmt.Errorf("cannot move %s to %s: they are on different mounts", from, to)
	}
	return nil
}

func (h *Host) mountsUnder(path string, kind DirKind) ([]innerMount, error) {
	l, err := h.newLayout()
	if err != nil {
		return nil, err
	}
	return l.mountsByEntry(h.place(l.table, filepath.Dir(path)), kind)[filepath.Base(path)], nil
}

// unmountAll unmounts from the leaves up, and succeeds only on a fresh mount table with nothing left.
func (h *Host) unmountAll(d Directory, unmountForeign bool) error {
	const maxPasses = 256
	for pass, progress := 0, true; ; pass++ {
		mounts, err := h.mountsUnder(d.Path, d.Kind)
		if err != nil || len(mounts) == 0 {
			return err
		}
		byID, hasChild := map[int]innerMount{}, map[int]bool{}
		for _, m := range mounts {
			if m.foreign && !unmountForeign {
				return fmt.Errorf("%s is not one of Nomad's own mounts: %w", m.point, ErrMounted)
			}
			byID[m.id], hasChild[m.parent] = m, true
		}
		if !h.live() || !progress || pass == maxPasses {
			return fmt.Errorf("%s: %w", mounts[0].point, ErrMounted)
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
				if done, err := makePrivate(parent.mountEntry); err != nil {
					return err
				} else if !done {
					continue
				}
			}
			done, err := unmount(m.mountEntry)
			if err != nil {
				return err
			}
			progress = progress || done
		}
	}
}

func move(from, to string) error {
	if err := renameNew(from, to); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s already exists: %w", to, ErrChanged)
	} else if err != nil {
		return err
	}
	return errors.Join(syncDir(filepath.Dir(to)), syncDir(filepath.Dir(from)))
}

// renameIfFree is renameNew where the system has no atomic way.
func renameIfFree(from, to string) error {
	if taken, err := exists(to); err != nil {
		return err
	} else if taken {
		return fs.ErrExist
	}
	return os.Rename(from, to)
}

func exists(path string) (bool, error) {
	_, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// RemoveEmptyTree removes a tree of empty directories, by rmdir alone. It removes nothing
// if the tree holds a mount (ErrMounted) or anything but directories (ErrChanged).
func (h *Host) RemoveEmptyTree(path string) error {
	path = filepath.Clean(path)
	mounts, err := h.mountsUnder(path, DirCSI)
	if err != nil {
		return err
	}
	if len(mounts) > 0 {
		return fmt.Errorf("%s: %w", mounts[0].point, ErrMounted)
	}
	if present, err := exists(path); !present {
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

// emptyDirs lists a small tree of nothing but directories, parents first. Any other gives ErrChanged.
func emptyDirs(root string) ([]string, error) {
	const maxDirs = 1000
	var dirs []string
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case !entry.IsDir():
			return fmt.Errorf("%s is not a directory: %w", path, ErrChanged)
		case len(dirs) == maxDirs:
			return fmt.Errorf("%s holds over %d directories: %w", root, maxDirs, ErrChanged)
		}
		dirs = append(dirs, path)
		return nil
	})
	return dirs, err
}

// TreeSize adds up the sizes of the regular files under path, looking at no more than
// maxEntries entries. It follows no symlink and enters no mount.
func TreeSize(path string, maxEntries int) (size int64, complete bool, err error) {
	home, err := mountOf(path)
	if err != nil {
		return 0, false, err
	}
	complete = true
	err = filepath.WalkDir(path, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if maxEntries--; maxEntries < 0 {
			complete = false
			return fs.SkipAll
		}
		if entry.IsDir() {
			id, err := mountOf(name)
			if err == nil && id != home {
				return fs.SkipDir
			}
			return err
		}
		info, err := entry.Info()
		if err == nil && info.Mode().IsRegular() {
			size += info.Size()
		}
		return err
	})
	return size, complete && err == nil, err
}
