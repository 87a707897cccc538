package checks

import (
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

var restartHazard = Check{
	ID:    "task.restart-hazard",
	Title: "a restart of the agent has exposed a task to a known bug of this release",
	Finds: "The running agent restored a task, and this release of Nomad has a bug for such tasks. From 1.11.0 to 2.0.4, a task with " +
		"a secret block next starts with placeholders. Before 1.11, one in a bridge or CNI network next starts without its " +
		"address in NOMAD_ALLOC_IP_* and /etc/hosts. One with a device block next starts without the device's files. Before 2.0, " +
		"`nomad alloc exec` with a terminal can kill an exec or java task, and so can a script check. Before 1.3.3, qemu loses its graceful_shutdown. " +
		"This is a notice until the task has started into the bug. It is then a warning, or an error for secrets.",
	Fixes:   "You get the command that replaces the allocation. The new one is free of the bug until the agent's next restart.",
	Symptom: "a task has ${secret...} in a variable, or alloc exec says that the plugin is shut down",
	needs:   node.State | node.Server | node.Processes,
	start:   atStart{harm: costsNothing},
	breaks:  Error,
	settled: alwaysSettled,
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		for _, e := range a.Hazards() {
			agent, _ := n.Agent()
			f := Finding{
				Severity: Notice, Subject: e.ID, Message: "The agent has restored a task, and " + e.Risk + ".",
				Evidence: []string{"Nomad " + n.ClientVersion() + " started at " + agent.Started.UTC().Format(time.RFC3339)},
				Advice:   "A new allocation is free of that until the agent's next restart.", Commands: []string{stopCommand(a)},
			}
			tasks := e.Waiting
			if len(tasks) > 0 {
				f.Evidence = append(f.Evidence, "at risk: "+text.Some(tasks, 5))
			}
			if len(e.MaybeStruck) > 0 {
				tasks = e.MaybeStruck
				f.Message = "A task has restarted since the agent did. Unless the machine was rebooted then, " + e.Harm + "."
				f.Evidence = append(f.Evidence, "with no event left from then: "+text.Some(tasks, 5))
			}
			if len(e.Struck) > 0 {
				tasks, f.Severity = e.Struck, Warning
				f.Message = "A task has started since the agent restored its allocation, so " + e.Harm + "."
				f.Evidence = append(f.Evidence, "started since: "+text.Some(tasks, 5))
				if e.Breaks {
					f.Severity = Error
				}
			}
			if len(tasks) == 1 {
				f.Task = tasks[0]
			}
			if e.Mended.Since() != "" {
				f.Advice += " Nomad " + e.Mended.String() + " has the correction."
			}
			f.Advice += " To replace this one:"
			found(f)
		}
	}),
}
