package poststart

import (
	"github.com/statedoctor/statedoctor/internal/afterstart"
	"github.com/statedoctor/statedoctor/internal/laststart"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
)

// recordFates notes the allocations that did not survive, and those from before the start that still may not.
func (w *watch) recordFates(record *laststart.Recorder, fates result.Fates) {
	for _, a := range fates.NotSurvived {
		record.Lost(node.LostAlloc(a))
	}
	for _, a := range fates.Starting {
		if !w.last.Alloc(a.AllocID).Server.Created.After(w.since()) {
			record.Unsettled(a.AllocID)
		}
	}
}

// recordOwnFates is for a watch that ended without the servers' view, and goes by state.db.
// A start during an outage is the one that kills most, unless prestart may act.
func (w *watch) recordOwnFates(record *laststart.Recorder) {
	if w.state == nil {
		return
	}
	for _, a := range w.state.Allocs {
		if !a.Usable || a.CreateTime.After(w.since()) {
			continue
		}
		if task, at := node.FirstFailure(a); at.After(w.since()) {
			why := afterstart.WhyFailed(task)
			w.log.Printf(logs.Warning, "%sdid not survive the restart: %s", logs.About(a.ID, a.JobID), why)
			record.Lost(node.LostAlloc{AllocID: a.ID, Namespace: a.Namespace, Job: a.JobID, Reason: why})
		} else if task == nil && !a.TerminalAtRestore() {
			record.Unsettled(a.ID)
		}
	}
}
