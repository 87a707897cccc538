package checks

import (
	"slices"

	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

var leakedDir = Check{
	ID:    "host.leaked-dir",
	Title: "a directory or a mount is left from an allocation that the agent no longer has",
	Finds: "A dead allocation that neither state.db nor the servers have has left its directory, entries in alloc_mounts or " +
		"empty CSI folders. Nomad never looks for these, so they fill the disk and their mounts stay. The check also finds an " +
		"allocation that the servers still list and the agent has collected, but whose tmpfs or /alloc it could not unmount, as " +
		"when a process had a file open there. The agent does not try again.",
	Fixes: "What is mounted in the directory is unmounted, and the directory is set aside. This needs confirming. No symlink " +
		"is followed, and no volume's data is touched. While the servers still list the allocation, you get the command that " +
		"unmounts.",
	Symptom: "failed to remove the secret dir, or failed to unmount shared alloc dir",
	needs:   provesDeath | node.Directories | node.Mounts,
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		if a.Local != nil || !a.Dead() || a.DiskAwaited() {
			return
		}
		// While the servers list the allocation, the agent adopts its directory and serves its logs.
		if a.Gone {
			checkForgottenDir(a, found)
		} else {
			checkLeftoverMounts(n, a, found)
		}
	}),
}

func checkForgottenDir(a *node.Alloc, found func(Finding)) {
	steps := step.SetAsideAll(a.Dirs)
	if len(steps) == 0 {
		return
	}
	f := Finding{
		Severity: Warning, Subject: a.Dirs[0].Path,
		Message:  "Its directory is still on disk, and Nomad will never remove it.",
		Evidence: deathEvidence(a, "state.db has no record of it"),
		Fix:      gate.Propose("unmount what is in it and set it aside", steps),
	}
	if dir, _ := a.Dir(); dir.Unfamiliar {
		f.Severity, f.Subject, f.Fix = Notice, dir.Path, nil
		f.Message = "A directory is named like a forgotten allocation, but is not laid out like one."
		f.Advice = "It may be someone else's data. Look inside, and remove it by hand if it is not."
	}
	found(f)
}

func checkLeftoverMounts(n *node.Node, a *node.Alloc, found func(Finding)) {
	// An agent that has just started fetches such an allocation again, and then collects it.
	if !a.Reported() || n.InTouchFor() < stopMargin {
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
}
