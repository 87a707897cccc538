package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// Directories is what the client's directories hold.
type Directories struct {
	AllocDir node.AllocDirState
	List     []node.Directory
}

// Directories lists the entries that are named after an allocation.
func (l *Layout) Directories(mountsKnown bool, hinted map[string]bool) (Directories, error) {
	h := l.host
	var found Directories
	var trouble machine.Problems
	list := func(dir string) []fs.DirEntry {
		entries, err := os.ReadDir(dir)
		trouble.AddUnlessMissing(err)
		return entries
	}

	entries, err := os.ReadDir(h.AllocDir)
	trouble.AddUnlessMissing(err)
	found.AllocDir = node.AllocDirState{Exists: !errors.Is(err, fs.ErrNotExist), Entries: len(entries)}
	if mountsKnown && (!found.AllocDir.Exists || err == nil && l.isBlank(entries)) {
		found.AllocDir.Disk = l.diskState()
	}
	found.List = l.describe(node.DirAlloc, h.AllocDir, l.allocs, entries)
	for i, d := range found.List {
		found.List[i].Unfamiliar = !hinted[d.AllocID] && !d.Symlink && !looksLikeAllocDir(d)
	}
	found.List = append(found.List, l.describe(node.DirAllocMounts, h.AllocMountsDir, l.allocMounts, list(h.AllocMountsDir))...)

	if h.StateDir == "" {
		return found, trouble.Err()
	}
	subdirs := func(dir string) (paths []string) {
		for _, entry := range list(dir) {
			if entry.IsDir() {
				paths = append(paths, filepath.Join(dir, entry.Name()))
			}
		}
		return paths
	}
	for _, pluginType := range subdirs(filepath.Join(h.StateDir, "csi")) {
		for _, plugin := range subdirs(pluginType) {
			dir := filepath.Join(plugin, "per-alloc")
			for _, d := range l.describe(node.DirCSI, dir, placeOf(h, l.table, dir), list(dir)) {
				// A mounted volume is never entered: it may be huge, or dead.
				if mountsKnown && len(d.Mounts) == 0 && !d.Symlink {
					// One that cannot be walked is not known to be empty, and so is left alone.
					_, err := emptyDirs(d.Path)
					d.Empty = err == nil
				}
				found.List = append(found.List, d)
			}
		}
	}
	return found, trouble.Err()
}

// describe returns those entries of dir that are named after an allocation.
func (l *Layout) describe(kind node.DirKind, dir string, p place, entries []fs.DirEntry) []node.Directory {
	mounts := l.mountsByEntry(p, kind)
	list := make([]node.Directory, 0, len(entries))
	for _, entry := range entries {
		d := node.Directory{Kind: kind, AllocID: entry.Name(), Symlink: entry.Type()&fs.ModeSymlink != 0}
		named := uuid.Is(entry.Name())
		if kind == node.DirAllocMounts {
			d.AllocID, d.Task, named = machine.SplitIDAndName(entry.Name())
		}
		if !named || !entry.IsDir() && !d.Symlink {
			continue
		}
		d.Path = filepath.Join(dir, entry.Name())
		for _, m := range mounts[entry.Name()] {
			d.Mounts = append(d.Mounts, node.Mount{Path: m.point, FSType: m.fsType, Foreign: m.foreign})
		}
		list = append(list, d)
	}
	return list
}

// looksLikeAllocDir tells an allocation's directory, or what a failed removal
// left of one, from a disk or a volume that is named by a UUID. It enters no mount.
func looksLikeAllocDir(d node.Directory) bool {
	mounted := func(path string) bool {
		return slices.ContainsFunc(d.Mounts, func(m node.Mount) bool { return m.Path == path })
	}
	has := func(dir, name string) bool {
		path := filepath.Join(dir, name)
		if mounted(path) {
			return true
		}
		present, _ := fsutil.Exists(path)
		return present
	}
	if mounted(d.Path) {
		return false
	}
	if has(d.Path, sharedDir) {
		return true
	}
	tasks, _ := machine.ReadNames(d.Path)
	return len(tasks) == 0 || slices.ContainsFunc(tasks, func(task string) bool {
		dir := filepath.Join(d.Path, task)
		return !mounted(dir) && (has(dir, secretsDir) || has(dir, sharedDir))
	})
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
			return fmt.Errorf("%s is not a directory: %w", path, fsutil.ErrChanged)
		case len(dirs) == maxDirs:
			return fmt.Errorf("%s holds over %d directories: %w", root, maxDirs, fsutil.ErrChanged)
		}
		dirs = append(dirs, path)
		return nil
	})
	return dirs, err
}
