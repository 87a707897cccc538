package checks

import (
	"path"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

var allocDirMissing = Check{
	ID:    "alloc.dir-missing",
	Title: "an allocation to be restored has lost its directory",
	Finds: "The agent will restore an allocation whose directory is gone. Nomad does not build a task's directory a second time, " +
		"so its tasks fail. From " + node.SkipsWithoutDir.String() + ", Nomad does not restore the allocation at all.",
	Fixes: "The directory is created, and the agent is made to build the tasks' directories, artifacts and templates again. " +
		"This is safe if the agent would build them anyway. It is also safe if no task has finished and alloc_dir was wiped: it " +
		"is the top of a mounted disk, apart from the root's and state.db's, and holds nothing but lost+found and empty " +
		"directories. Otherwise it needs confirming, since the tasks start without their files. If alloc_dir looks like a disk " +
		"that is not mounted, you only get advice.",
	Symptom: "allocation directory is inaccessible",
	needs:   node.State | node.Directories,
	start:   atStart{from: Notice, harm: onError(Fails, "its directory is gone")},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		if _, exists := a.Dir(); exists || !a.WillRestore() || a.Finished() {
			return
		}
		var edits []boltstate.Edit
		for _, t := range a.Local.Tasks {
			if t.DirBuilt && t.State != boltstate.TaskDead {
				edits = append(edits, boltstate.ResetTaskDir(a.ID, t.Name))
			}
		}
		create := step.List{step.MakeAllocDir{AllocID: a.ID, Path: n.AllocPath(a.ID)}}
		f := Finding{
			Severity: Error, Subject: n.AllocPath(a.ID), Evidence: []string{"state.db says that its task directories are built"},
			Message: "The allocation's directory is gone, so its tasks will fail.",
			Fix:     gate.Propose("have the agent build the directory again, empty", create, step.Edits(edits...)),
		}
		if len(edits) == 0 {
			// A running agent may be about to make it.
			if n.Lacks(node.Stopped) != "" {
				return
			}
			f.Evidence, f.Fix = []string{"the agent has yet to build its tasks' directories"}, gate.Propose("create its directory", create)
			f.Message = "The allocation has no directory, so Nomad " + node.SkipsWithoutDir.Since() + " and later will not restore it."
			if node.SkipsWithoutDir.In(n.ClientVersion()) != node.Yes {
				f.Severity = Notice
			}
		}
		// The agent makes its default alloc_dir itself, so an empty directory in that misleads nobody.
		routine := len(edits) == 0 && path.Dir(n.Layout.AllocDir) == n.Layout.DataDir && n.Host.AllocDir.Disk != node.DiskUnmounted
		switch {
		case n.AllocDiskMayBeUnmounted() && !routine:
			f.Fix, f.Advice = nil, n.Layout.AllocDir+" is missing or empty. Mount its disk before the agent starts."
		case n.AllocDiskWiped():
			f.Evidence = append(f.Evidence, "the disk of "+n.Layout.AllocDir+" is mounted, and holds no data")
		}
		found(f)
	}),
}
