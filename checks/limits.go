package checks

import (
	"fmt"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

var taskNoLimits = Check{
	ID:    "task.no-limits",
	Title: "a running task is outside its cgroup, or the cgroup lacks its limits",
	Finds: "A task's first process must be in a cgroup of its own, with a memory limit and with the cores that are reserved " +
		"for it. Otherwise it can take the memory of other tasks, or run on their cores. It is only a notice where that may be " +
		"meant: for raw_exec, which can override its cgroup, and for a container that has none. A cpuset that is too wide is " +
		"not seen.",
	Fixes: "You get the command that restarts the task, or has the allocation replaced.",
	needs: node.State | node.Processes,
	run: eachTask(func(n *node.Node, a *node.Alloc, t *boltstate.Task, found func(Finding)) {
		first, runs := firstProcess(a, t)
		if !runs || !isToRun(a, t) {
			return
		}
		faults, driver := first.Limits, node.DriverNamed(t.Driver)
		// QEMU sees to its own memory, and raw_exec has had a limit since Nomad 1.7, for an agent that is root.
		unconfined := driver.Runtime == node.InExecutor && !driver.Chroot
		if unconfined && (t.Driver != "raw_exec" || faults.OldLayout || node.LimitsRawExec.In(n.ClientVersion()) != node.Yes || len(n.Host.Cgroups) == 0) {
			return
		}
		f := Finding{
			Severity: Warning, Evidence: []string{fmt.Sprintf("/proc/%d/cgroup shows where it is", first.PID)},
			Advice: "Unless that is meant, restart the task:", Commands: []string{restartTaskCommand(a, t.Name)},
		}
		switch {
		case faults.Outside:
			f.Message = "Task " + t.Name + " is outside its cgroup, so it has no memory limit and Nomad does not see what it uses."
			f.Advice, f.Commands = "Unless that is meant, have the allocation replaced:", []string{stopCommand(a)}
		case faults.Unlimited && !t.NoMemoryLimit:
			f.Message = "The cgroup of task " + t.Name + " has no memory limit, so the task can take the memory of others."
		case faults.LacksCores:
			f.Message = "The cpuset of task " + t.Name + " lacks a core that is reserved for it."
			// Before Nomad 1.7 the cpuset outlasts a restart of the task.
			f.Advice, f.Commands = "Unless that is meant, have the allocation replaced:", []string{stopCommand(a)}
		default:
			return
		}
		if unconfined || faults.Outside && !driver.Chroot {
			f.Severity = Notice
		}
		found(f)
	}),
}
