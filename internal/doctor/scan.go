package doctor

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/pause"
	"github.com/statedoctor/statedoctor/internal/result"
)

const (
	// secondLook is the pause before a running node is looked at again.
	secondLook = 2 * time.Second
	// betweenCrashes is how long a look waits for an agent that keeps dying to let go of state.db.
	betweenCrashes = 3 * time.Second
)

// Scan examines the node with its agent in this state, and writes nothing. With live it takes no lock, even if the agent has stopped.
func (d *Doctor) Scan(ctx context.Context, agent node.AgentStatus, live bool) (*result.Result, error) {
	r := d.Usual
	if r.Access, r.Agent = gather.Shared, agent; live {
		r.Access = gather.Beside
	}
	return d.look(ctx, r)
}

// look gathers the evidence and runs the checks. One that asks for the shared lock does without if the agent has or needs it.
func (d *Doctor) look(ctx context.Context, r gather.Request) (*result.Result, error) {
	if r.Access == gather.Shared && (r.Agent.State == node.StateRunning || r.Agent.State == node.StateStarting) {
		r.Access = gather.Beside
	}
	n, err := d.Look(ctx, r)
	for began := time.Now(); errors.Is(err, boltstate.ErrLocked) && r.Access == gather.Shared; n, err = d.Look(ctx, r) {
		if r.Agent.State != node.StateCrashLoop || time.Since(began) > betweenCrashes || pause.For(ctx, lockPoll) != nil {
			r.Access = gather.Beside
		}
		if r.Agent.State == node.StateStopped {
			// Whatever has the lock may be an agent that was not seen.
			r.Agent.State = ""
		}
	}
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return nil, err
	}
	if r.Access == gather.Beside {
		return d.confirm(ctx, r, result.Of(n))
	}
	return result.Of(n), nil
}

// confirm looks again. Beside a running agent the sources are read at different moments, so
// a finding or a disagreement about an allocation or a volume counts only if it is seen twice.
func (d *Doctor) confirm(ctx context.Context, r gather.Request, first *result.Result) (*result.Result, error) {
	found, disagreed := questions(first.Findings), disagreements(first.Node)
	if len(found)+len(disagreed) == 0 {
		return first, nil
	}
	if err := pause.For(ctx, secondLook); err != nil {
		return nil, err
	}
	n, err := d.Look(ctx, r)
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		return nil, err
	}
	for _, f := range result.Of(n).Findings {
		if about := f.InQuestion(); about != "" && !found[question{f.Check, about}] {
			n.Changing = append(n.Changing, about)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(disagreements(n))) {
		if !disagreed[id] {
			n.DisagreedOnce = append(n.DisagreedOnce, id)
		}
	}
	return result.Of(n), nil
}

// question identifies a finding from one look to the next.
type question struct{ check, about string }

func questions(findings []checks.Finding) map[question]bool {
	found := map[question]bool{}
	for _, f := range findings {
		if about := f.InQuestion(); about != "" {
			found[question{f.Check, about}] = true
		}
	}
	return found
}

// disagreements returns the IDs of the allocations whose sources conflict.
func disagreements(n *node.Node) map[string]bool {
	ids := map[string]bool{}
	for _, a := range n.Listed() {
		if a.Disagreement() != "" {
			ids[a.ID] = true
		}
	}
	return ids
}
