package step

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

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
