package checks

import (
	"cmp"
	"fmt"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

var allocCorrupt = Check{
	ID:    "alloc.corrupt",
	Title: "an allocation's record cannot be used",
	Finds: "An allocation's or a task's record cannot be decoded, is nil, or has no job. The agent either skips the allocation " +
		"and leaves its tasks unmanaged, or panics at every start. For up to a minute after a reconnect, a running agent itself " +
		"stores a record with no job. That is reported only if the agent was killed meanwhile.",
	Fixes: "The record is fetched from the servers and its task handles are kept, or it is removed if the allocation is dead. This " +
		"is safe, but needs confirming if a batch or prestart task could run twice, a poststop task would never run, or a live " +
		"task cannot be reattached or might not survive (see alloc.missing). If no server can be asked, the bad record can be " +
		"set aside and the rest kept, which needs confirming.",
	Symptom: "error restoring alloc, or a nil pointer panic at every start",
	needs:   node.State,
	start:   atStart{from: Warning, stopsAgent: recordPanics, harm: onError(Fails, "a bad record keeps the agent from restoring it")},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		if !a.Corrupt() || a.Diverged() {
			return
		}
		f := Finding{Severity: Warning, Subject: a.BadRecords[0].Path.String(), Message: "A record is unreadable, and the agent will do without it."}
		for _, bad := range a.BadRecords {
			f.Evidence = append(f.Evidence, describeRecord(bad))
		}
		if a.Local.ReconnectStub {
			f.Evidence = append(f.Evidence, "the agent stores such a record for up to a minute after a reconnect, and did not get to replace it")
		}
		f.Evidence = append(f.Evidence, serverSays(a))
		switch {
		case a.PanicsAgent() && (n.ClientVersion() != "" || a.BadRecords[0].Problem != boltstate.ProblemNoJob):
			f.Severity, f.Message = Error, "A bad record will make the agent panic at every start."
		case a.PanicsAgent():
			f.Severity, f.Message = Error, "Its record has no job. Nomad before "+node.SurvivesNoJob.Since()+
				" will panic at every start, and a later release will lose track of its tasks."
		case a.BadRecordCauses(boltstate.EffectPanic):
			f.Severity, f.Message = Error, "Its record has no job, so the agent will delete its records and lose track of its tasks."
		case a.BadRecordCauses(boltstate.EffectSkip):
			f.Severity, f.Message = Error, "A bad record will keep the agent from restoring this allocation."
		}
		// The gate takes the safest of these fixes and, among equally safe ones, the first.
		f.Fix = gate.Either(discardCorrupt(n, a), dropSideRecordsOnly(a), restoreCorrupt(n, a, &f), setAsideCorrupt(a, &f))
		found(f)
	}),
}

// discardCorrupt is for a dead allocation, whose records need no mending.
func discardCorrupt(n *node.Node, a *node.Alloc) *gate.Fix {
	switch {
	case !a.Dead():
		return nil
	case !a.Gone:
		return refetch(a)
	case n.Lacks(node.Directories|node.Mounts) == "":
		return prune(a)
	}
	return nil
}

func dropSideRecordsOnly(a *node.Alloc) *gate.Fix {
	if edits := dropSideRecords(a); len(edits) == len(a.BadRecords) {
		return gate.Propose("delete the bad record, which the agent writes afresh", step.Edits(edits...))
	}
	return nil
}

func canRestore(a *node.Alloc) bool { return a.Server != nil && (a.Local.Usable || a.Server.HasCopy) }

func restoreCorrupt(n *node.Node, a *node.Alloc, f *Finding) *gate.Fix {
	if !canRestore(a) || dropSideRecordsOnly(a) != nil {
		return nil
	}
	plan := planRescue(n, a)
	if a.Dead() {
		// The plan is only a fallback then, and the finding is not about it.
		f = &Finding{}
	}
	f.Evidence = append(f.Evidence, plan.evidence(a)...)
	switch {
	case plan.unproved != "":
		f.Advice = plan.unproved
	case len(plan.unmanaged) > 0 && !plan.hasLiveTask() && !a.BadRecordCauses(boltstate.EffectPanic):
		// Writing the record would save no task; alloc.missing names the ones that are left.
		f.Advice = "Its live tasks cannot be reattached. See alloc.missing."
	case len(plan.edits)+len(plan.unmanaged) == 0:
		// Removing a handle would let the task start before the agent hears from a server.
		f.Severity, f.Advice = Notice, "The agent writes a new handle when the task next starts."
	default:
		return gate.Propose(plan.summary("restore it from the server, keeping its task handles"), plan.steps(a, boltstate.TaskDead))
	}
	return nil
}

// setAsideCorrupt is for when the server has no copy to give. It removes only what
// the agent cannot use, and the run's backup keeps that.
func setAsideCorrupt(a *node.Alloc, f *Finding) *gate.Fix {
	if canRestore(a) || dropSideRecordsOnly(a) != nil {
		return nil
	}
	if !a.Dead() {
		f.Advice = "When a server can be reached, it can be restored and keep its tasks."
	}
	for _, bad := range a.BadRecords {
		if bad.Path.IsAllocRecord() && bad.Problem != boltstate.ProblemMissing {
			return gate.Propose("set the bad record aside and keep its task handles", step.Edits(boltstate.Delete(bad.Path)))
		}
	}
	f.Advice = cmp.Or(f.Advice, "It can be pruned once its directories and mounts can be read.")
	return nil
}

var allocMissing = Check{
	ID:    "alloc.missing",
	Title: "state.db lacks an allocation that the servers say is running here",
	Finds: "The servers say that an allocation is running on this node, but its records are lost or out of date, as after state.db " +
		"was deleted. If its tasks are gone, it shows as running although nothing runs. If they are alive, nomad job stop no " +
		"longer stops them.",
	Fixes: "The records are written from the servers' copy, along with the allocation's host volumes and network and the node " +
		"metadata that it reads. A finished task stays finished, a vanished one is started again, and a live one gets a rebuilt " +
		"handle, or is taken over by the Podman driver. This is safe, with four exceptions that need confirming: a batch or " +
		"prestart task could run twice; a hook that the agent runs again for a live task needs something that was not seen, " +
		"such as Consul or a variable; the job has a field or template function that no known release has; or it has a Consul " +
		"identity while Consul has no leader. Handles are not rebuilt for qemu or external drivers. If a live task's handle " +
		"cannot be rebuilt, the finding names it, and stopping it needs --only alloc.missing. Consul tokens and other node " +
		"metadata that were lost with state.db stay lost.",
	Symptom: "an allocation shows as running and nothing runs",
	needs:   node.State | node.Server,
	start:   atStart{from: Notice, harm: onError(Fails, "state.db has lost its records, so the agent does not manage its tasks")},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		// The agent itself starts what the server has as pending, even if it is running already.
		if a.Server == nil || !a.Server.Wanted() || a.Server.ClientStatus == node.Pending && a.Alive() != node.Yes {
			return
		}
		plan := planRescue(n, a)
		incomplete := !a.HasTaskRecords() || len(plan.rebuilt)+len(plan.vanished)+len(plan.finished) > 0
		if len(plan.unmanaged) == 0 && (!incomplete || a.Corrupt()) || !incomplete && onlyLostExecutors(a, plan.unmanaged) {
			return
		}
		f := Finding{
			Severity: Error, Evidence: append([]string{serverSays(a), "state.db has lost records of its tasks"}, plan.evidence(a)...),
			Message: "The server will go on showing this allocation as running, and nothing will run.",
		}
		switch {
		case a.Alive() == node.Yes && (len(plan.rebuilt) > 0 || !a.HasTaskRecords()):
			f.Message = "Its tasks are alive, but the agent has lost track of them: they would outlive a job stop."
		case len(plan.vanished) == 0 && len(plan.finished)+len(plan.rebuilt) > 0:
			f.Message = "A task has finished, but state.db does not show it, so it may run again."
		}
		switch {
		case plan.unproved != "":
			f.Advice = plan.unproved
		case len(plan.unmanaged) > 0:
			processes, containers := plan.strays(a)
			f.Subject = text.Some(plan.unmanaged, 5)
			f.Message = fmt.Sprintf("The agent cannot manage %s. They would outlive a job stop, or run twice.", describeStrays(processes, containers))
			f.Fix = gate.Propose(plan.summary("stop those tasks, so that the agent starts them afresh"),
				step.Stop(processes, containers), plan.steps(a, boltstate.TaskPending))
		default:
			f.Fix = gate.Propose(plan.summary("write it from the server's copy"), plan.steps(a, boltstate.TaskPending))
		}
		found(f)
	}),
}
