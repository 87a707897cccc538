package node

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Corrupt reports whether one of its records cannot be used. An allocation that
// merely has no task records yet is not corrupt.
func (a *Alloc) Corrupt() bool {
	return slices.ContainsFunc(a.BadRecords, func(b boltstate.BadRecord) bool { return b.Problem != boltstate.ProblemNoTaskState })
}

// BadRecordCauses reports whether one of its bad records has this effect on a starting agent.
func (a *Alloc) BadRecordCauses(effect boltstate.Effect) bool {
	return slices.ContainsFunc(a.BadRecords, func(b boltstate.BadRecord) bool { return b.Effect == effect })
}

// Unrestorable reports whether a bad record keeps the agent from restoring it.
func (a *Alloc) Unrestorable() bool {
	return a.Corrupt() && (a.BadRecordCauses(boltstate.EffectSkip) || a.BadRecordCauses(boltstate.EffectPanic))
}

// NeedsServerCopy reports whether the agent can restore it only from a new alloc record.
func (a *Alloc) NeedsServerCopy() bool {
	return a.Local == nil || !a.Local.Usable ||
		slices.ContainsFunc(a.BadRecords, func(b boltstate.BadRecord) bool { return b.Path.IsAllocRecord() })
}

// Diverged reports whether it is Corrupt only by records that still decode, and that the agent will believe.
func (a *Alloc) Diverged() bool {
	return a.Corrupt() && !slices.ContainsFunc(a.BadRecords, func(b boltstate.BadRecord) bool {
		return b.Problem != boltstate.ProblemAltered && b.Problem != boltstate.ProblemLogShipper && b.Problem != boltstate.ProblemNoTaskState
	})
}

// linkDifferences counts what differs from the servers' copy as a bad record. A record
// that has been written from that copy since the comparison has a lower index.
func (a *Alloc) linkDifferences() {
	if len(a.Server.Differences) == 0 || !a.WillRestore() || a.Local.AllocModifyIndex < a.Server.AllocModifyIndex {
		return
	}
	a.BadRecords = append(a.BadRecords, boltstate.BadRecord{
		Path: boltstate.AllocRecordPath(a.ID), Problem: boltstate.ProblemAltered, Effect: boltstate.EffectMisleads,
		Detail: "it differs from the server's copy in " + text.Some(a.Server.Differences, 5),
	})
}

// TasksWith names the tasks that have a record with this problem.
func (a *Alloc) TasksWith(problem boltstate.Problem) (names []string) {
	for _, b := range a.BadRecords {
		if b.Problem == problem && b.Path.Task() != "" {
			names = append(names, b.Path.Task())
		}
	}
	return names
}

// HasTaskRecords reports whether any task has a record. Nomad restores nothing without one.
func (a *Alloc) HasTaskRecords() bool {
	return a.Local != nil && slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool { return t.HasTaskState || t.HasLocalState })
}

// Sound reports whether state.db has the allocation, with no bad record.
func (a *Alloc) Sound() bool { return a.Local != nil && a.Local.Usable && !a.Corrupt() }
