package checks

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

var allocDiverged = Check{
	ID:    "alloc.diverged",
	Title: "an allocation's record decodes, but has been changed",
	Finds: "A stored allocation differs from the servers' copy at the same index, or a record holds something that no agent " +
		"would write: a task with no LogConfig, a task state that does not exist, or a handle that does not lead to its task. " +
		"The agent then panics, kills the task, starts it twice or stops managing it. Only the comparison with the servers' " +
		"copy needs a server. A stored time that JSON cannot encode, such as one past the year 9999, costs no task, but the " +
		"agent sends it to the servers, and `nomad node status` and `nomad job status` then fail. The comparison covers " +
		"unfinished allocations with a record of at most 1 MiB, and names fields, never values. A change goes unnoticed in a " +
		"field that statedoctor does not know, and in what only the client stores: hook data, a task's environment, a check " +
		"result's status, named identities and Consul tokens.",
	Fixes: "As for alloc.corrupt, the servers' copy is written and the tasks are kept. A bad handle is rebuilt from what is " +
		"running on the host. If no server can be asked, a record that would panic the agent can be set aside, which needs " +
		"confirming, so prestart leaves it. A bad time is replaced with a likely one from the task's events, which needs " +
		"confirming too.",
	Symptom: "a nil pointer panic at every start, or error recovering task",
	needs:   node.State,
	start:   atStart{from: Warning, stopsAgent: recordPanics},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		if !a.Corrupt() && a.Local != nil && len(a.Local.WildTimes) > 0 {
			found(wildTimes(a))
		}
		if !a.Diverged() {
			return
		}
		f := Finding{
			Severity: Error, Subject: a.BadRecords[0].Path.String(),
			Message: "A record has been changed on the disk. The agent will act on the changed value, which can kill a task.",
		}
		if a.BadRecordCauses(boltstate.EffectPanic) {
			f.Message = "A record has been changed on the disk, and will make the agent panic at every start."
		}
		for _, bad := range a.BadRecords {
			f.Evidence = append(f.Evidence, describeRecord(bad))
		}
		f.Evidence = append(f.Evidence, serverSays(a))
		switch shippers := mendLogShippers(a); {
		case len(shippers) > 0:
			// Any other fault is left for the next round.
			f.Subject = shippers[0].Paths()[0].String() + ": log shipper"
			f.Fix = gate.Propose("store its log shipper's real address", step.Edits(shippers...))
		case onlyUnusedHandles(a):
			f.Severity, f.Message = Notice, "A task's handle has been changed on the disk, but nothing of the task is alive."
			f.Advice = "The agent writes a new handle when the task next starts."
		default:
			f.Fix = gate.Either(discardCorrupt(n, a), restoreCorrupt(n, a, &f), setAsideDiverged(a, &f))
		}
		found(f)
	}),
}

func wildTimes(a *node.Alloc) Finding {
	f := Finding{
		Severity: Warning, Subject: a.Local.WildTimes[0].String() + ": time",
		Message: "A stored time is one that JSON cannot encode. Once the agent has sent it to the servers, `nomad node status` fails, " +
			"as does any other command that reads this allocation.",
	}
	var edits []boltstate.Edit
	for _, path := range a.Local.WildTimes {
		f.Evidence = append(f.Evidence, path.String()+": a year outside 0 to 9999, or a zone a day or more from UTC")
		edits = append(edits, boltstate.MendTimes(path))
	}
	f.Fix = gate.Propose("store a likely time in its place", step.Edits(edits...))
	return f
}

// mendLogShippers stores each task's live log shipper, or else has the agent start a new one.
func mendLogShippers(a *node.Alloc) (edits []boltstate.Edit) {
	for _, name := range a.TasksWith(boltstate.ProblemLogShipper) {
		if shipper, ok := newRescuedTask(a, node.ServerTask{Name: name}).helper(node.RoleLogShipper); ok {
			edits = append(edits, boltstate.WriteLogShipper(a.ID, name, pluginOf(shipper)))
		} else {
			edits = append(edits, boltstate.NeutralizePID(a.ID, name, boltstate.PIDLogmon))
		}
	}
	return edits
}

// onlyUnusedHandles reports whether all that is changed is handles that lead to nothing anyway.
func onlyUnusedHandles(a *node.Alloc) bool {
	return a.Alive() == node.No && len(a.Processes)+len(a.Containers) == 0 &&
		!slices.ContainsFunc(a.BadRecords, func(b boltstate.BadRecord) bool { return !b.Path.IsLocalState() })
}

// setAsideDiverged gives up the alloc record only if the agent could not start with it.
func setAsideDiverged(a *node.Alloc, f *Finding) *gate.Fix {
	if slices.ContainsFunc(a.BadRecords, func(b boltstate.BadRecord) bool {
		return b.Path.IsAllocRecord() && b.Effect == boltstate.EffectPanic
	}) {
		return setAsideCorrupt(a, f)
	}
	if !canRestore(a) {
		f.Advice = "With a server that still has the allocation, it can be restored and keep its tasks."
	}
	return nil
}
