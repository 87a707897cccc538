package checks

import (
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/text"
	"github.com/statedoctor/statedoctor/repair"
)

var allocCorrupt = Check{
	ID:    "alloc.corrupt",
	Title: "an allocation's record cannot be used",
	Finds: "An allocation or task record that is undecodable, nil or has no job. " +
		"The agent skips the allocation and leaves its tasks unmanaged, or panics at every start.",
	Fixes: "Safe: restore it from the server and keep its task handles, or prune it if it is dead. " +
		"Needs confirming if a batch or prestart task could run twice, a poststop task would never run, or a live task cannot be reattached or uses its workload identity. " +
		"With no server to ask, needs confirming: set the record aside.",
	Symptom: "error restoring alloc, or a nil pointer panic at every start",
	needs:   evidence.State,
	run: eachAlloc(func(n *evidence.Node, a *evidence.Alloc, found func(Finding)) {
		if !isCorrupt(a) {
			return
		}
		f := Finding{Severity: Warning, Subject: a.BadRecords[0].Path.String(), Message: "A record is unreadable, and the agent will do without it."}
		for _, bad := range a.BadRecords {
			f.Evidence = append(f.Evidence, describeRecord(bad))
		}
		f.Evidence = append(f.Evidence, serverSays(a))
		switch {
		case hasEffect(a, boltstate.EffectPanic):
			f.Severity, f.Message = Error, "A bad record will make the agent panic at every start."
		case hasEffect(a, boltstate.EffectSkip):
			f.Severity, f.Message = Error, "A bad record will keep the agent from restoring this allocation."
		}
		switch {
		case a.Dead() && a.Gone && n.Lacks(evidence.Directories|evidence.Mounts) == "":
			f.Fix = prune(a, &f)
		case a.Dead() && !a.Gone:
			// The agent fetches it again, and finds its directory and logs where they were.
			f.Fix = repair.Stop("prune its records", a.Processes, nil, releaseNetwork(a), repair.Edit(boltstate.Prune(a.ID))).
				SafeIf(!a.HoldsUnsentResult() && !owesPoststop(a))
		case len(dropSideRecords(a)) == len(a.BadRecords):
			f.Fix = repair.New("delete the bad record, which the agent writes afresh", repair.Edit(dropSideRecords(a)...)).SafeIf(true)
		case a.Server != nil && (a.Local.Usable || a.Server.HasCopy):
			restoreCorrupt(n, a, &f)
		default:
			setAsideCorrupt(a, &f)
		}
		found(f)
	}),
}

// isCorrupt leaves out an allocation that merely has no task records yet.
func isCorrupt(a *evidence.Alloc) bool {
	return slices.ContainsFunc(a.BadRecords, func(b boltstate.BadRecord) bool { return b.Problem != boltstate.ProblemNoTaskState })
}

func hasProblem(a *evidence.Alloc, problem boltstate.Problem) bool {
	return slices.ContainsFunc(a.BadRecords, func(b boltstate.BadRecord) bool { return b.Problem == problem })
}

func hasEffect(a *evidence.Alloc, effect boltstate.Effect) bool {
	return slices.ContainsFunc(a.BadRecords, func(b boltstate.BadRecord) bool { return b.Effect == effect })
}

func restoreCorrupt(n *evidence.Node, a *evidence.Alloc, f *Finding) {
	plan := planRescue(n, a)
	f.Evidence = append(f.Evidence, plan.evidence(a)...)
	switch {
	case plan.unproved != "":
		f.Advice = plan.unproved
	case len(plan.unmanaged) > 0 && len(plan.kept)+len(plan.rebuilt) == 0 && !hasEffect(a, boltstate.EffectPanic):
		// Writing the record would save no task; alloc.missing names the ones that are left.
		f.Advice = "Its live tasks cannot be reattached. See alloc.missing."
	case len(plan.edits)+len(plan.unmanaged) == 0:
		// Removing a handle would let the task start without the server's word.
		f.Severity, f.Advice = Notice, "The agent writes a new handle when the task next starts."
	default:
		f.Fix = repair.New(plan.summary("restore it from the server, keeping its task handles"),
			repair.Edit(plan.edits...), plan.unmanagedAs(a, boltstate.TaskDead)).
			SafeIf(plan.safe())
	}
}

// setAsideCorrupt is for when the server has no copy to give. The run's backup keeps what is removed.
func setAsideCorrupt(a *evidence.Alloc, f *Finding) {
	f.Advice = "With a server to ask, it can be restored and keep its tasks."
	i := slices.IndexFunc(a.BadRecords, func(b boltstate.BadRecord) bool {
		return b.Path[len(b.Path)-1] == "alloc" && b.Problem != boltstate.ProblemMissing
	})
	switch {
	case a.Alive() == evidence.No && !a.HoldsUnsentResult():
		f.Fix = repair.New("set its records aside", repair.Edit(boltstate.Prune(a.ID)))
	case i >= 0:
		f.Fix = repair.New("set the bad record aside and keep its task handles", repair.Edit(boltstate.Delete(a.BadRecords[i].Path)))
	}
}

var allocMissing = Check{
	ID:    "alloc.missing",
	Title: "the server has an allocation running here that state.db does not",
	Finds: "An allocation that is running on this node by the server, with its records lost or out of date, as after state.db was deleted. " +
		"If its tasks are gone, it shows as running with nothing behind it. If they are alive, they outlive a job stop.",
	Fixes: "Safe: write it from the server's copy, with dead tasks left dead, vanished ones pending, and a rebuilt handle for " +
		"each live one. Needs confirming if a batch or prestart task could run twice, or a live task uses its workload identity. " +
		"A live task whose handle cannot be rebuilt is named; stopping it needs --only alloc.missing.",
	Symptom: "an allocation shows as running and nothing runs",
	needs:   evidence.State | evidence.Server,
	run: eachAlloc(func(n *evidence.Node, a *evidence.Alloc, found func(Finding)) {
		// The agent itself starts what the server has as pending, even if it is running already.
		if a.Server == nil || !a.Server.Wanted() || a.Server.ClientStatus == "pending" && a.Alive() != evidence.Yes {
			return
		}
		plan := planRescue(n, a)
		incomplete := !hasTaskRecords(a) || len(plan.rebuilt)+len(plan.ghosts)+len(plan.finished) > 0
		if len(plan.unmanaged) == 0 && (!incomplete || isCorrupt(a)) {
			return
		}
		f := Finding{
			Severity: Error, Evidence: append([]string{serverSays(a), "state.db has lost records of its tasks"}, plan.evidence(a)...),
			Message: "The server will go on showing this allocation as running, and nothing will run.",
		}
		switch {
		case a.Alive() == evidence.Yes && (len(plan.rebuilt) > 0 || !hasTaskRecords(a)):
			f.Message = "Its tasks are alive, but the agent has lost track of them: they would outlive a job stop."
		case len(plan.ghosts) == 0 && len(plan.finished)+len(plan.rebuilt) > 0:
			f.Message = "A task has finished, but state.db does not show it, so it may run again."
		}
		switch {
		case plan.unproved != "":
			f.Advice = plan.unproved
		case len(plan.unmanaged) > 0 && a.Disconnected():
			f.Advice = "Nothing is stopped while the allocation is disconnected. Start the agent, then look again."
		case len(plan.unmanaged) > 0:
			processes, containers := plan.strays(a)
			f.Subject = text.Some(plan.unmanaged, 5)
			f.Message = fmt.Sprintf("The agent cannot manage %s. They would outlive a job stop, or run twice.", describeStrays(processes, containers))
			f.Fix = repair.Stop(plan.summary("stop those tasks, so that the agent starts them afresh"),
				processes, containers, repair.Edit(plan.edits...), plan.unmanagedAs(a, boltstate.TaskPending))
		default:
			f.Fix = repair.New(plan.summary("write it from the server's copy"), repair.Edit(plan.edits...)).SafeIf(plan.safe())
		}
		found(f)
	}),
}

func hasTaskRecords(a *evidence.Alloc) bool {
	return a.Local != nil && slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool { return t.HasTaskState || t.HasLocalState })
}
