package step

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Where runs keep things, and how much.
const (
	// RunsDir, in the data directory, holds a directory for each run.
	RunsDir = "statedoctor"
	// BesideDir holds what cannot be renamed into a run's own directory because
	// it is on another filesystem. Nomad never looks through alloc_dir for it.
	BesideDir = ".statedoctor"
	// KeepBytes is the most that past runs' backups take up.
	KeepBytes = 1 << 30
	// SizeEntries bounds the work of measuring one directory.
	SizeEntries = 20_000
)

// SetAsideOf is SetAsideAll for a fix that removes the allocation's record too. Directories that the agent would have
// deleted at its start are then kept only until it has started.
func SetAsideOf(a *node.Alloc) List {
	steps := SetAsideAll(a.Dirs)
	for i, s := range steps {
		if moved, ok := s.(SetAside); ok {
			moved.UntilStart = a.CollectedAtStart()
			steps[i] = moved
		}
	}
	return steps
}

// SetAsideAll clears an allocation's directories out of Nomad's way. A symlink is
// left where it is, and so is a CSI folder with anything in it.
func SetAsideAll(dirs []node.Directory) List {
	var steps List
	for _, d := range dirs {
		switch {
		case d.Symlink:
		case d.Kind != node.DirCSI:
			steps = append(steps, SetAside{Dir: d})
		case d.Empty && len(d.Mounts) == 0:
			steps = append(steps, RemoveEmpty{Dir: d})
		}
	}
	return steps
}

// SetAside unmounts what Dir lists and moves it to Dest, to be deleted when the run expires.
type SetAside struct {
	Dir  node.Directory `json:"dir"`
	Dest string         `json:"dest,omitempty"`
	// UntilStart says that the agent would have deleted it, so it is kept only until the agent has started.
	UntilStart bool `json:"until_start,omitempty"`
}

var _ = declare[SetAside]("set-aside", agentStopped)

func (s SetAside) String() string {
	if s.UntilStart {
		return "set aside " + s.Dir.Path + " until the agent has started"
	}
	return "set aside " + s.Dir.Path
}

func (s SetAside) Effects() []Effect { return effect(MovesDir, s.Dir.AllocID) }

// MayBeMade matters here: left out of the journal, the directory would be deleted with its run.
func (s SetAside) MayBeMade() bool { return mayExist(s.Dest) }

func (s SetAside) Phase() Phase {
	if s.Dir.Kind == node.DirAllocMounts {
		return phaseMountDirs
	}
	return phaseAllocDirs
}

func (s SetAside) Prepare(env *Env) (Step, error) {
	s.Dest = env.Run.Aside(s.Dir.Path)
	return s, nil
}

func (s SetAside) Apply(_ context.Context, env *Env) error {
	if err := fsutil.MkdirAll(filepath.Dir(s.Dest)); err != nil {
		return err
	}
	return env.Host.SetAside(s.Dir, s.Dest)
}

func (s SetAside) Revert(_ context.Context, env *Env) error {
	switch err := env.Host.MoveBack(s.Dir, s.Dest); {
	case errors.Is(err, fsutil.ErrChanged):
		return s.errTaken()
	case errors.Is(err, fs.ErrNotExist) && !mayExist(s.Dest):
		return s.errDeleted()
	default:
		return err
	}
}

func (s SetAside) Reversal(*Env) Reversal {
	r := Reversal{Verb: verbMove, Object: s.Dir.Path + " back into place"}
	switch kept, taken := mayExist(s.Dest), surelyExists(s.Dir.Path); {
	case kept && taken:
		r.Refusal = s.errTaken()
	case !kept && !taken:
		r.Refusal = s.errDeleted()
	}
	if len(s.Dir.Mounts) > 0 {
		r.Remains = "unmount beneath " + s.Dir.Path + ": mounts are not made again"
	}
	return r
}

func (s SetAside) errTaken() error {
	return Kept("another directory has taken its place; until the run expires, the old one is " + s.Dest)
}

func (s SetAside) errDeleted() error {
	if s.UntilStart {
		return Kept("it was deleted after the agent's start, as Nomad would have deleted it")
	}
	return Kept("it has been deleted from the run")
}

// RemoveEmpty removes a tree of empty folders that a CSI plugin left.
type RemoveEmpty struct {
	final
	Dir node.Directory `json:"dir"`
}

var _ = declare[RemoveEmpty]("remove-empty", agentStopped)

func (s RemoveEmpty) String() string    { return "remove the empty folders " + s.Dir.Path }
func (RemoveEmpty) Phase() Phase        { return phaseMountDirs }
func (s RemoveEmpty) Effects() []Effect { return effect(MovesDir, s.Dir.AllocID) }

func (s RemoveEmpty) Apply(_ context.Context, env *Env) error {
	return env.Host.RemoveEmptyTree(s.Dir.Path)
}

// MakeAllocDir makes an allocation's directory, empty. From 2.0.3 Nomad does not restore one that has none.
type MakeAllocDir struct {
	AllocID string `json:"alloc_id"`
	Path    string `json:"path"`
}

var _ = declare[MakeAllocDir]("make-alloc-dir", agentStopped)

func (s MakeAllocDir) String() string    { return "create " + s.Path }
func (s MakeAllocDir) Effects() []Effect { return effect(MakesDir, s.AllocID) }
func (s MakeAllocDir) MayBeMade() bool   { return mayExist(s.Path) }

// Phase comes after the edits: the missing directory is the only sign that they are needed.
func (MakeAllocDir) Phase() Phase { return phaseConfig }

func (s MakeAllocDir) Apply(_ context.Context, env *Env) error { return env.Host.MakeAllocDir(s.Path) }

const errNotEmpty = Kept("it is no longer empty")

func (s MakeAllocDir) Reversal(*Env) Reversal {
	r := Reversal{Verb: verbRemove, Object: "the empty directory " + s.Path}
	if entries, _ := os.ReadDir(s.Path); len(entries) > 0 {
		r.Refusal = errNotEmpty
	}
	return r
}

func (s MakeAllocDir) Revert(context.Context, *Env) error {
	switch err := os.Remove(s.Path); {
	case errors.Is(err, fs.ErrExist):
		return errNotEmpty
	case errors.Is(err, fs.ErrNotExist):
		return nil
	default:
		return err
	}
}
