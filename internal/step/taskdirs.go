package step

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Remount has the agent make a task's mounts again. The edit is made only if the step before it succeeds.
func Remount(d node.TaskDir) List {
	return append(List{ReadyTaskDir{Dir: d}}, Edits(boltstate.RemountTaskDir(d.AllocID, d.Task))...)
}

// ReadyTaskDir fails unless a task's directory is still as harmless to build again as Dir
// says. It then deletes the secrets that are on the disk there, and keeps no copy.
type ReadyTaskDir struct {
	Dir node.TaskDir `json:"dir"`
}

var _ = declare[ReadyTaskDir]("ready-task-dir", agentStopped)

func (s ReadyTaskDir) String() string {
	if files := s.Dir.Secrets.Files; files > 0 {
		return fmt.Sprintf("search %s for symlinks, and delete %s from the disk", s.Dir.Path, text.Count(files, "secret file"))
	}
	return "search " + s.Dir.Path + " for symlinks"
}

func (ReadyTaskDir) Phase() Phase      { return phaseTaskDirs }
func (s ReadyTaskDir) MayBeMade() bool { return false }

func (s ReadyTaskDir) Effects() []Effect {
	acts := Remounts
	if len(s.Dir.Changed) > 0 {
		acts |= ResetsOwners
	}
	if s.Dir.Secrets.Own > 0 {
		acts |= DeletesOwnSecrets
	}
	return effect(acts, s.Dir.AllocID)
}

func (s ReadyTaskDir) Apply(ctx context.Context, env *Env) error { return alone(ctx, env, s) }

// ApplyAll reads the sources of the chroots once.
func (ReadyTaskDir) ApplyAll(ctx context.Context, env *Env, fixes []List) []error {
	ctx, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	return inOneCall(ctx, fixes, func(s ReadyTaskDir) node.TaskDir { return s.Dir }, env.Host.ReadyTaskDirs)
}

func (s ReadyTaskDir) Revert(context.Context, *Env) error {
	if s.Dir.Secrets.Files > 0 {
		return Kept("no copy of a secret is kept")
	}
	return nil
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

func (s MakeAllocDir) Revert(context.Context, *Env) error {
	switch err := os.Remove(s.Path); {
	case errors.Is(err, fs.ErrExist):
		return Kept("it is no longer empty")
	case errors.Is(err, fs.ErrNotExist):
		return nil
	default:
		return err
	}
}

// RemoveCgroupsOf removes those of an allocation's control groups that are empty.
func RemoveCgroupsOf(a *node.Alloc) List {
	if len(a.Cgroups()) == 0 {
		return nil
	}
	return List{RemoveCgroups{Groups: a.Cgroups()}}
}

// RemoveCgroups removes one allocation's control groups, except any that has a process.
type RemoveCgroups struct {
	final
	Groups []node.Cgroup `json:"groups"`
}

var _ = declare[RemoveCgroups]("remove-cgroups", agentStopped)

func (s RemoveCgroups) String() string { return "remove " + text.Count(len(s.Groups), "empty cgroup") }
func (RemoveCgroups) Phase() Phase     { return phaseMountDirs }

func (s RemoveCgroups) Effects() (effects []Effect) {
	for _, g := range s.Groups {
		effects = append(effects, Effect{RemovesCgroup, g.AllocID})
	}
	return effects
}

func (s RemoveCgroups) Apply(_ context.Context, env *Env) (err error) {
	for _, g := range s.Groups {
		err = errors.Join(err, env.Host.RemoveEmptyCgroup(g.Path))
	}
	return err
}
