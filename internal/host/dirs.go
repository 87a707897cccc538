package host

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

type directories struct {
	state      AllocDirState
	list       []Directory
	neighbours []string
}

func (h *Host) readDirectories(l *layout, mountsKnown bool, hinted map[string]bool) (directories, Source) {
	var found directories
	var trouble problems
	list := func(dir string) []fs.DirEntry {
		entries, err := os.ReadDir(dir)
		trouble.addUnlessMissing(err)
		return entries
	}

	entries, err := os.ReadDir(h.AllocDir)
	trouble.addUnlessMissing(err)
	found.state = AllocDirState{Exists: !errors.Is(err, fs.ErrNotExist), Entries: len(entries)}
	found.list = l.describe(DirAlloc, h.AllocDir, l.allocs, entries)
	for i, d := range found.list {
		found.list[i].Unfamiliar = !hinted[d.AllocID] && !d.Symlink && !looksLikeAllocDir(d)
	}
	found.list = append(found.list, l.describe(DirAllocMounts, h.AllocMountsDir, l.allocMounts, list(h.AllocMountsDir))...)

	if h.StateDir == "" {
		return found, sourceOf(trouble.err())
	}
	found.neighbours = h.readNeighbours()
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
			for _, d := range l.describe(DirCSI, dir, h.place(l.table, dir), list(dir)) {
				// A mounted volume is never entered: it may be huge, or dead.
				if mountsKnown && len(d.Mounts) == 0 && !d.Symlink {
					_, err := emptyDirs(d.Path)
					d.Empty = err == nil
					if !errors.Is(err, ErrChanged) {
						trouble.addUnlessMissing(err)
					}
				}
				found.list = append(found.list, d)
			}
		}
	}
	return found, sourceOf(trouble.err())
}

// describe returns those entries of dir that are named after an allocation.
func (l *layout) describe(kind DirKind, dir string, p place, entries []fs.DirEntry) []Directory {
	mounts := l.mountsByEntry(p, kind)
	list := make([]Directory, 0, len(entries))
	for _, entry := range entries {
		d := Directory{Kind: kind, AllocID: entry.Name(), Symlink: entry.Type()&fs.ModeSymlink != 0}
		named := IsAllocID(entry.Name())
		if kind == DirAllocMounts {
			d.AllocID, d.Task, named = splitIDAndName(entry.Name())
		}
		if !named || !entry.IsDir() && !d.Symlink {
			continue
		}
		d.Path = filepath.Join(dir, entry.Name())
		for _, m := range mounts[entry.Name()] {
			d.Mounts = append(d.Mounts, Mount{Path: m.point, FSType: m.fsType, Foreign: m.foreign})
		}
		list = append(list, d)
	}
	return list
}

// looksLikeAllocDir tells an allocation's directory, or what a failed removal
// left of one, from a disk or a volume that is named by a UUID. It enters no mount.
func looksLikeAllocDir(d Directory) bool {
	mounted := func(path string) bool {
		return slices.ContainsFunc(d.Mounts, func(m Mount) bool { return m.Path == path })
	}
	has := func(dir, name string) bool {
		path := filepath.Join(dir, name)
		if mounted(path) {
			return true
		}
		present, _ := exists(path)
		return present
	}
	if mounted(d.Path) {
		return false
	}
	if has(d.Path, "alloc") {
		return true
	}
	tasks, _ := readNames(d.Path)
	return len(tasks) == 0 || slices.ContainsFunc(tasks, func(task string) bool {
		dir := filepath.Join(d.Path, task)
		return !mounted(dir) && (has(dir, "secrets") || has(dir, "alloc"))
	})
}
