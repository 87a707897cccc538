package repair

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/statedoctor/statedoctor/internal/host"
)

// besideDir holds what cannot be renamed into the run's own directory because
// it is on another filesystem. Nomad never looks through alloc_dir for it.
const besideDir = ".statedoctor"

// SetAside unmounts an allocation's directories and moves them out of Nomad's
// way, to be deleted when the run expires. A symlink is left where it is, and so
// is a CSI folder with anything in it.
func SetAside(dirs []host.Directory) Steps {
	var steps Steps
	for _, d := range dirs {
		switch {
		case d.Symlink:
		case d.Kind != host.DirCSI:
			steps = append(steps, setAside{d})
		case d.Empty && len(d.Mounts) == 0:
			steps = append(steps, removeEmpty{d.Path})
		}
	}
	return steps
}

// ForeignMounts lists the mounts that SetAside would undo and Nomad did not
// make for itself. With any, a fix needs confirming.
func ForeignMounts(dirs []host.Directory) []string {
	var paths []string
	for _, d := range dirs {
		for _, m := range d.Mounts {
			if m.Foreign && d.Kind != host.DirCSI {
				paths = append(paths, m.Path)
			}
		}
	}
	return paths
}

type setAside struct{ host.Directory }

func (s setAside) String() string { return "set aside " + s.Path }

func (s setAside) phase() phase {
	if s.Kind == host.DirAllocMounts {
		return phaseMountDirs
	}
	return phaseAllocDirs
}

func (s setAside) prepare(r *Run) (change, error) {
	name := filepath.Base(s.Path)
	parent := filepath.Dir(s.Path)
	if _, known := r.asideDirs[parent]; !known {
		r.asideDirs[parent] = filepath.Join(r.journal.dir, "dirs")
		if r.Host.CanMove(s.Path, filepath.Join(r.journal.dir, name)) != nil {
			r.asideDirs[parent] = filepath.Join(parent, besideDir, r.journal.ID)
		}
	}
	return change{Kind: kindDir, Dir: &s.Directory, Path: filepath.Join(r.asideDirs[parent], name)}, nil
}

func (s setAside) apply(_ context.Context, r *Run, c change) error {
	if err := os.MkdirAll(filepath.Dir(c.Path), 0o700); err != nil {
		return err
	}
	// Only what was seen, and so confirmed, may be unmounted.
	confirmed := slices.ContainsFunc(s.Mounts, func(m host.Mount) bool { return m.Foreign })
	return r.Host.SetAside(s.Directory, c.Path, confirmed)
}

type removeEmpty struct{ path string }

func (s removeEmpty) String() string { return "remove the empty folders " + s.path }
func (removeEmpty) phase() phase     { return phaseMountDirs }

func (removeEmpty) prepare(*Run) (change, error) { return change{Kind: kindFinal}, nil }

func (s removeEmpty) apply(_ context.Context, r *Run, _ change) error {
	return r.Host.RemoveEmptyTree(s.path)
}
