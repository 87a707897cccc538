package checks

import (
	"slices"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

var allocLeftoverMounts = Check{
	ID:    "alloc.leftover-mounts",
	Title: "the agent has collected an allocation, and left its mounts",
	Finds: "The agent has dropped its record of an allocation that has ended, but could not unmount its tmpfs or /alloc, as when a " +
		"process had a file open there. The running agent does not try again. Until it is collected, an ended allocation keeps its mounts on purpose.",
	Fixes:   "You get the command that unmounts them. Once the servers have forgotten the allocation, host.leaked-dir removes its directory too.",
	Symptom: "failed to remove the secret dir, or failed to unmount shared alloc dir",
	needs:   provesDeath | node.Directories | node.Mounts,
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		// An agent that has just started fetches such an allocation again, and then collects it.
		if a.Local != nil || !a.Reported() || !a.Dead() || a.DiskAwaited() || n.InTouchFor() < stopMargin {
			return
		}
		var points []string
		for _, d := range a.Dirs {
			for _, m := range d.Mounts {
				if !m.Foreign {
					points = append(points, m.Path)
				}
			}
		}
		if len(points) == 0 {
			return
		}
		// The deepest goes first.
		slices.Sort(points)
		slices.Reverse(points)
		found(Finding{
			Severity: Warning, Subject: n.AllocPath(a.ID),
			Message:  "The agent has collected this allocation, but left " + text.Count(len(points), "mount") + " behind.",
			Evidence: deathEvidence(a, "state.db has no record of it", "still mounted: "+text.Some(points, 3)),
			Advice:   "Nothing of the allocation uses them.",
			Commands: []string{text.Command(append([]string{"umount"}, points...)...)},
		})
	}),
}
