package node

import (
	"slices"
	"strings"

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
		slices.ContainsFunc(a.BadRecords, func(b boltstate.BadRecord) bool { return IsAllocRecord(b.Path) })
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
		Path: append(boltstate.AllocPath(a.ID), "alloc"), Problem: boltstate.ProblemAltered, Effect: boltstate.EffectMisleads,
		Detail: "it differs from the server's copy in " + text.Some(a.Server.Differences, 5),
	})
}

// TasksWith names the tasks that have a record with this problem.
func (a *Alloc) TasksWith(problem boltstate.Problem) (names []string) {
	for _, b := range a.BadRecords {
		if b.Problem == problem && len(b.Path) == 4 {
			names = append(names, strings.TrimPrefix(b.Path[2], "task-"))
		}
	}
	return names
}

// IsLocalState reports whether path is that of the record with a task's handle.
func IsLocalState(path boltstate.Path) bool { return len(path) == 4 && path[3] == "local_state" }

// HasTaskRecords reports whether any task has a record. Nomad restores nothing without one.
func (a *Alloc) HasTaskRecords() bool {
	return a.Local != nil && slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool { return t.HasTaskState || t.HasLocalState })
}

// RecordOwner returns the allocation in whose bucket a record lies, or "".
func RecordOwner(path boltstate.Path) string {
	if len(path) > 2 && slices.Equal(path[:2], boltstate.AllocPath(path[1])) {
		return path[1]
	}
	return ""
}

// IsAllocRecord reports whether path is that of an allocation's own record, with its job.
func IsAllocRecord(path boltstate.Path) bool { return isBesideTasks(path) && path[2] == "alloc" }

// IsSideRecord reports whether path is that of a record beside the allocation's own
// and its tasks', which the agent writes afresh.
func IsSideRecord(path boltstate.Path) bool { return isBesideTasks(path) && path[2] != "alloc" }

// IsReceipt reports whether path is that of the record of what a server last accepted of an allocation.
func IsReceipt(path boltstate.Path) bool {
	return isBesideTasks(path) && path[2] == "acknowledged_state"
}

func isBesideTasks(path boltstate.Path) bool { return len(path) == 3 && RecordOwner(path) != "" }
