// Package cgroups finds the control groups that Nomad made for tasks, and removes empty ones.
package cgroups

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

const top = "/sys/fs/cgroup"

// Read lists the groups under Nomad's default parents, by allocation. Version 1 has
// a tree for each controller, and version 2 has one for all.
func Read(h *machine.Host) (found []node.Cgroup) {
	var visit func(dir string, depth int)
	visit = func(dir string, depth int) {
		for _, name := range subfolders(dir) {
			// The task's name follows a dot, or a dash in the cpuset tree of older releases.
			if id, rest, ok := uuid.Cut(name); ok && strings.IndexAny(rest, ".-") == 0 {
				found = append(found, node.Cgroup{AllocID: id, Path: filepath.Join(dir, name)})
			} else if depth > 0 {
				visit(filepath.Join(dir, name), depth-1)
			}
		}
	}
	visit(h.Path(top+"/nomad.slice"), 1)
	for _, controller := range subfolders(h.Path(top)) {
		visit(filepath.Join(h.Path(top), controller, "nomad"), 1)
	}
	slices.SortStableFunc(found, func(a, b node.Cgroup) int { return strings.Compare(a.AllocID, b.AllocID) })
	return found
}

// subfolders leaves out what cannot be read, which is then not removed.
func subfolders(dir string) (names []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names
}

// RemoveEmpty removes a group and those beneath it. The kernel refuses to remove one that
// has a process, and a unit may see the tree read-only. Such a group stays, which is no error.
func RemoveEmpty(path string) error {
	for _, name := range subfolders(path) {
		if err := RemoveEmpty(filepath.Join(path, name)); err != nil {
			return err
		}
	}
	err := syscall.Rmdir(path)
	if err == nil || slices.ContainsFunc([]error{fs.ErrNotExist, syscall.EBUSY, syscall.ENOTEMPTY, syscall.EROFS}, func(stays error) bool { return errors.Is(err, stays) }) {
		return nil
	}
	return &fs.PathError{Op: "rmdir", Path: path, Err: err}
}
