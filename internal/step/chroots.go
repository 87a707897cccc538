package step

import (
	"context"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// searchTime is the longest that one search of all chroots may hold a start back.
const searchTime = 20 * time.Second

// Rescue writes records from which the agent will build these chroots again. The edits
// are made only if every chroot has been searched to its end.
func Rescue(chroots []node.TaskDir, risks Act, edits ...boltstate.Edit) (steps List) {
	for _, d := range chroots {
		steps = append(steps, SearchChroot{Dir: d})
	}
	for _, e := range edits {
		steps = append(steps, Edit{Edit: e, Risks: risks, AfterSearch: len(chroots) > 0})
	}
	return steps
}

// SearchBeforeStop keeps a fix from stopping tasks that its rescue would then refuse to have started again.
func SearchBeforeStop(chroots []node.TaskDir) (steps List) {
	for _, d := range chroots {
		steps = append(steps, SearchChroot{Dir: d, BeforeStop: true})
	}
	return steps
}

// SearchChroot fails unless it finds that no symlink would lead the agent out of a chroot. It changes nothing.
type SearchChroot struct {
	Dir        node.TaskDir `json:"dir"`
	BeforeStop bool         `json:"before_stop,omitempty"`
}

var _ = declare[SearchChroot]("search-chroot", agentStopped)

func (s SearchChroot) String() string                   { return "search " + s.Dir.Path + " for symlinks" }
func (s SearchChroot) Effects() []Effect                { return effect(Restores, s.Dir.AllocID) }
func (SearchChroot) MayBeMade() bool                    { return false }
func (SearchChroot) Revert(context.Context, *Env) error { return nil }

func (s SearchChroot) Phase() Phase {
	if s.BeforeStop {
		return phaseBeforeStop
	}
	return phaseChroots
}

func (s SearchChroot) Apply(ctx context.Context, env *Env) error { return alone(ctx, env, s) }

// ApplyAll reads the sources of the chroots once.
func (SearchChroot) ApplyAll(ctx context.Context, env *Env, fixes []List) []error {
	ctx, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	return inOneCall(ctx, fixes, func(s SearchChroot) node.TaskDir { return s.Dir }, env.Host.SearchChroots)
}
