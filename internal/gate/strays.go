package gate

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// nothingOwns holds for no executor that still has a result to give: its task is not yet dead in state.db.
// That a task is dead takes the servers' word too, since state.db may be behind.
var nothingOwns = ofAlloc("the task has no use for them", func(c claim) bool {
	end, ok := c.step.(step.EndStrays)
	if !ok || !c.a.Ours() {
		return false
	}
	return slices.ContainsFunc(c.a.InspectableTasks(), func(t *boltstate.Task) bool {
		if t.Name != end.Task || t.State == boltstate.TaskDead && c.a.Server == nil && !c.a.Gone {
			return false
		}
		copies, leftovers := c.a.Strays(t)
		among := func(s node.Strays) bool {
			return !s.Empty() && step.Key(step.End(c.a.ID, t.Name, s)[0]) == step.Key(end)
		}
		return among(copies) || among(leftovers)
	})
})
