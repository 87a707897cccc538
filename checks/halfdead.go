package checks

import (
	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

var allocHalfDead = Check{
	ID:    "alloc.half-dead",
	Title: "some of an allocation's tasks have ended for good, and the others run on",
	Finds: "A service's main task or a sidecar is dead and the agent will not start it again, while the allocation still counts as running. " +
		"Or the main tasks have ended, the leader has or a task has failed, and the agent has not stopped the rest 20 s after their " +
		"shutdown_delay and kill_timeout.",
	Fixes:   "You get the command that stops the allocation, and has it replaced if it is still needed.",
	Symptom: "an allocation is running, and one of its tasks is dead",
	needs:   node.State | node.Server,
	start:   atStart{harm: costsNothing},
	breaks:  Error,
	settled: alwaysSettled,
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		if !a.Sound() || quietFor(n, a) < timeToStop(a)+syncMargin || a.Server.DesiredStatus != node.DesiredRun {
			return
		}
		var left, gone []string
		ending, worksOn := "", false
		for _, t := range a.Local.Tasks {
			switch {
			case node.Lifecycle(t.Hook) == node.Poststop:
			case t.State != boltstate.TaskDead:
				left, worksOn = append(left, t.Name), worksOn || !t.Sidecar
			case t.Failed:
				ending = "Task " + t.Name + " has failed"
			case t.Leader:
				ending = "Its leader, task " + t.Name + ", has ended"
			case !a.Spec().TaskRunsOnce(node.Lifecycle(t.Hook), t.Sidecar):
				gone = append(gone, t.Name)
			}
		}
		if !worksOn && ending == "" {
			ending = "Its main tasks have ended"
		}
		f := Finding{
			Severity: Error, Evidence: []string{serverSays(a), quietEvidence(quietFor(n, a))},
			Advice: "Stop the allocation. The scheduler replaces it if it is still needed:", Commands: []string{stopCommand(a)},
		}
		switch {
		case len(left) == 0, ending == "" && len(gone) == 0:
			return
		case ending != "":
			f.Subject = text.Some(left, 5)
			f.Message = ending + ", but the agent has not stopped these: " + f.Subject + "."
			if a.Spec().RunsOnce() {
				f.Severity, f.Advice = Warning, "This stops them. The scheduler may then run the batch work again:"
			}
		default:
			f.Subject, f.Task = text.Some(gone, 5), gone[0]
			f.Message = "The allocation counts as running, but these tasks are dead and will not be started again: " + f.Subject + "."
		}
		found(f)
	}),
}
