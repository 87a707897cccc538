package checks

import (
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

var allocOutOfSync = Check{
	ID:    "alloc.out-of-sync",
	Title: "the servers and the running agent disagree about an allocation",
	Finds: "An allocation has not changed for 20 s on a node that is ready, and the servers have another status, task state or health " +
		"verdict than state.db, or still have it as unknown; or the agent lacks their latest version of it. An agent that stops " +
		"while it reports can take the report as received, and never sends it again. A finished batch job then stays running for " +
		"good. The check also finds an allocation in a deployment that has no verdict after its healthy_deadline.",
	Fixes:   "You get advice: the command that has the agent report again, or a restart of the agent if it has missed something.",
	Symptom: "a finished allocation stays running, an update does not arrive, or a deployment never ends",
	needs:   node.State | node.Server,
	start:   atStart{harm: costsNothing},
	settled: alwaysSettled,
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		quiet := quietFor(n, a)
		if quiet < syncMargin || !a.Sound() {
			return
		}
		s, l := a.Server, a.Local
		f := Finding{Severity: Warning, Advice: restartAdvice, Commands: restartCommands(n)}
		differences := unreported(a)
		switch {
		case s.Wanted() && a.WillRestore() && s.AllocModifyIndex > l.AllocModifyIndex:
			f.Subject, f.Message = "version", "The agent has not fetched the servers' latest change to this allocation."
			if s.JobVersion != l.JobVersion {
				f.Message = fmt.Sprintf("The servers have updated this allocation to version %d of its job, and the agent still runs version %d.", s.JobVersion, l.JobVersion)
			}
			f.Evidence = []string{fmt.Sprintf("the server has it at index %d, and state.db at %d", s.AllocModifyIndex, l.AllocModifyIndex)}
		case len(differences) > 0:
			f.Subject, f.Evidence = "status", differences
			f.Severity, f.Message = unreportedCost(a)
			f.Advice, f.Commands = reportAgain(n, a)
		case s.Wanted() && s.VerdictDue > 0 && a.LocalStatus() == node.Running && quiet >= s.VerdictDue+syncMargin:
			f.Subject, f.Message = "health", "The agent has not judged this allocation's health, so its deployment cannot go on."
			f.Evidence = []string{fmt.Sprintf("its healthy_deadline is %s", s.VerdictDue)}
		default:
			return
		}
		f.Evidence = append(f.Evidence, quietEvidence(quiet))
		found(f)
	}),
}

// unreported lists what state.db says, and the servers do not.
func unreported(a *node.Alloc) (differences []string) {
	s, local := a.Server, a.LocalStatus()
	switch {
	// With no record of a task, state.db has nothing to say; that is for alloc.missing.
	case slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool { return !t.HasTaskState && t.State != boltstate.TaskPending }),
		!slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool { return t.HasTaskState }):
		return nil
	// The scheduler sets these itself, and alloc.stuck sees to it that the tasks end.
	case s.DesiredStatus != node.DesiredRun && (s.Finished() || a.Disconnected()):
		return nil
	case s.Finished() && (local.IsResult() || a.Alive() != node.Yes):
		return nil
	case s.ClientStatus != local:
		differences = append(differences, serverSays(a)+", and state.db as "+string(local))
	}
	for _, theirs := range s.Tasks {
		if ours := a.Local.Task(theirs.Name); ours != nil && ours.HasTaskState && theirs.State != "" && string(theirs.State) != ours.State {
			differences = append(differences, fmt.Sprintf("the server has task %s as %s, and state.db as %s", theirs.Name, theirs.State, ours.State))
		}
	}
	if verdict := a.Local.Deploy; s.VerdictDue > 0 && s.Wanted() && s.DeploymentID == a.Local.DeploymentID && verdict != nil && verdict.Healthy != nil {
		differences = append(differences, "state.db has a verdict on its health, and the server has none")
	}
	return differences
}

func unreportedCost(a *node.Alloc) (Severity, string) {
	switch {
	case a.LocalStatus().IsResult() && !a.Server.Wanted():
		return Warning, "This allocation has ended, but the servers have not heard so. A replacement, or a drain, may wait for it."
	case a.LocalStatus().IsResult():
		return Error, "This allocation has ended, but the servers have not heard so. They keep its resources, and neither finish nor replace it."
	case a.Server.Finished():
		return Error, "The servers have this allocation as ended, and may have replaced it, but the agent still runs it."
	case a.Disconnected():
		return Warning, "The node is back, but the servers still have this allocation as unknown. They will give it up for lost."
	}
	return Warning, "The servers have not heard the agent's latest report on this allocation, and schedule and deploy by an older one."
}

// reportAgain says how to have the agent send the allocation's state again. Any new event does that. A restart of the
// agent does not, since it never repeats a report that it has stored as received.
func reportAgain(n *node.Node, a *node.Alloc) (advice string, commands []string) {
	running := slices.IndexFunc(a.Local.Tasks, func(t boltstate.Task) bool { return t.State == boltstate.TaskRunning })
	switch {
	case a.Server.Finished():
		return "Have the agent stop it:", []string{stopCommand(a)}
	case running >= 0:
		return "This signal does nothing to most programs, and has the agent report again. If it does not, restart the agent:",
			[]string{allocCommand(a, "signal", "-s=SIGCONT", "-task="+a.Local.Tasks[running].Name)}
	}
	return "Do not stop it, which can run batch work again. This restarts the agent, and has it report again:", []string{n.Command("refetch", "--restart", a.ID)}
}
