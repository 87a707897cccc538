package checks

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/text"
	"github.com/statedoctor/statedoctor/repair"
)

// rescuePlan is how to give an allocation that the server has a set of records
// from which an agent restores it.
type rescuePlan struct {
	// edits cover everything but the unmanaged tasks.
	edits []boltstate.Edit
	// kept and rebuilt are the tasks that the agent will attach to, by the origin of their handle.
	kept, rebuilt []string
	// unmanaged tasks are alive, and no handle leads to them.
	unmanaged []string
	// ghosts have nothing alive and no record by which the agent would know it.
	ghosts []string
	// finished tasks have done their work, which their records do not show.
	finished []string
	// reruns are tasks that would start although they may have done their work.
	reruns []string
	// anonymous tasks use their default workload identity, which the server's copy lacks.
	// The agent fetches it at its next start, but gives it to tasks only at the one after.
	anonymous []string
	// doubtful processes may be a task that would be started.
	doubtful []host.Process
	// unproved is why there can be no plan.
	unproved string
}

func planRescue(n *evidence.Node, a *evidence.Alloc) rescuePlan {
	var plan rescuePlan
	if needsServerCopy(a) {
		plan.edits = append(plan.edits, boltstate.WriteAlloc(a.ID, a.Server.Copy))
		if !a.Server.HasCopy {
			plan.unproved = "The server did not give its copy of the allocation. Check the token, and try again."
		}
	}
	plan.edits = append(plan.edits, dropSideRecords(a)...)
	for _, t := range a.Server.Tasks {
		plan.addTask(n, newRescuedTask(a, t))
		if t.UsesIdentity && t.State != boltstate.TaskDead && needsServerCopy(a) {
			plan.anonymous = append(plan.anonymous, t.Name)
		}
	}
	return plan
}

func needsServerCopy(a *evidence.Alloc) bool {
	return a.Local == nil || !a.Local.Usable || hasProblem(a, boltstate.ProblemNoResources)
}

// dropSideRecords deletes the bad records beside alloc and the task buckets, which the agent writes afresh.
func dropSideRecords(a *evidence.Alloc) []boltstate.Edit {
	var edits []boltstate.Edit
	for _, bad := range a.BadRecords {
		if len(bad.Path) == 3 && bad.Path[2] != "alloc" {
			edits = append(edits, boltstate.Delete(bad.Path))
		}
	}
	return edits
}

func (p *rescuePlan) addTask(n *evidence.Node, t rescuedTask) {
	a, spot := t.alloc, t.alloc.BlindSpot()
	live, rebuildable := t.rebuild(n)
	switch {
	case t.attached(), t.alive() && t.local.Handle != nil && spot != "":
		p.kept = append(p.kept, t.Name)
		if !t.local.HasTaskState {
			p.setState(t, boltstate.TaskRunning)
		}
	case rebuildable:
		p.rebuilt = append(p.rebuilt, t.Name)
		p.setState(t, boltstate.TaskRunning)
		p.edits = append(p.edits, boltstate.WriteHandle(a.ID, t.Name, live))
	case !t.alive(), t.leftDaemon():
		p.addIdleTask(t)
	case spot != "":
		p.unproved = "Task " + t.Name + " is alive and cannot be examined, since " + spot + ". Mend that, and try again."
	default:
		p.unmanaged = append(p.unmanaged, t.Name)
		if t.once() {
			p.reruns = append(p.reruns, t.Name)
		}
		return
	}
	// Without this the agent would start a second one, and the first would never end.
	if shipper, ok := t.helper(host.RoleLogShipper); ok && shipper.PID != t.local.Logmon.PID {
		p.edits = append(p.edits, boltstate.WriteLogShipper(a.ID, t.Name, pluginOf(shipper)))
	}
}

func (p *rescuePlan) addIdleTask(t rescuedTask) {
	state, rerun := t.idleState()
	p.setState(t, state)
	if rerun {
		p.reruns = append(p.reruns, t.Name)
	}
	if state == boltstate.TaskDead {
		if t.local.State != boltstate.TaskDead && t.once() {
			p.finished = append(p.finished, t.Name)
		}
		return
	}
	if t.local.Handle != nil {
		return
	}
	if t.local.State == boltstate.TaskRunning || !t.local.HasTaskState && t.State == boltstate.TaskRunning {
		p.ghosts = append(p.ghosts, t.Name)
	}
	if spot := t.alloc.BlindSpot(); spot != "" {
		p.unproved = "Task " + t.Name + " may be alive, since " + spot + ". Mend that, and try again."
	}
	for _, process := range t.alloc.TaskProcesses("") {
		if (process.Task == "" || process.Task == t.Name) && !slices.Contains(p.doubtful, process) {
			p.doubtful = append(p.doubtful, process)
		}
	}
}

func (p *rescuePlan) setState(t rescuedTask, state string) {
	if !t.local.HasTaskState || !t.local.HasLocalState || t.local.State != state {
		p.edits = append(p.edits, boltstate.SetTaskState(t.alloc.ID, t.Name, state))
	}
}

// safe reports whether the plan can neither repeat a task's work, nor run a task twice
// over, nor end a live one: the agent kills a task whose template it cannot render.
func (p *rescuePlan) safe() bool {
	live := func(task string) bool { return slices.Contains(p.kept, task) || slices.Contains(p.rebuilt, task) }
	return len(p.reruns)+len(p.doubtful)+len(p.unmanaged) == 0 && !slices.ContainsFunc(p.anonymous, live)
}

// summary adds to a fix's summary what is left to do, since that is all that prestart logs.
func (p *rescuePlan) summary(does string) string {
	if len(p.anonymous) == 0 {
		return does
	}
	return does + " (once the agent has registered, restart it again)"
}

// unmanagedAs stores a state for the unmanaged tasks: dead while they live on,
// so that no second copy starts, or pending once they are stopped.
func (p *rescuePlan) unmanagedAs(a *evidence.Alloc, state string) repair.Steps {
	var edits []boltstate.Edit
	for _, task := range p.unmanaged {
		edits = append(edits, boltstate.SetTaskState(a.ID, task, state))
	}
	return repair.Edit(edits...)
}

// strays returns all that runs for the unmanaged tasks, executors and log shippers included.
func (p *rescuePlan) strays(a *evidence.Alloc) (processes []host.Process, containers []host.Container) {
	for _, process := range a.Processes {
		if process.Strong && slices.Contains(p.unmanaged, process.Task) {
			processes = append(processes, process)
		}
	}
	for _, task := range p.unmanaged {
		containers = append(containers, a.OwnContainers(task)...)
	}
	return processes, containers
}

func (p *rescuePlan) evidence(a *evidence.Alloc) []string {
	var lines []string
	list := func(what string, tasks []string) {
		if len(tasks) > 0 {
			lines = append(lines, what+": "+text.Some(tasks, 5))
		}
	}
	list("can be reattached by the stored handle", p.kept)
	list("can be reattached by a handle rebuilt from the host", p.rebuilt)
	list("running by the server, with nothing alive", p.ghosts)
	list("finished, and not to run again", p.finished)
	list("result unknown, so would run again", p.reruns)
	list("without its workload identity until the agent's second start, and may fail in minutes", p.anonymous)
	if len(p.unmanaged) > 0 {
		lines = append(lines, "alive with no handle: "+describeStrays(p.strays(a)))
	}
	if len(p.doubtful) > 0 {
		lines = append(lines, "may be a task that would be started: "+describeStrays(p.doubtful, nil))
	}
	return lines
}
