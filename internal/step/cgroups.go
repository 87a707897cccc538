package step

import (
	"context"
	"errors"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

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
