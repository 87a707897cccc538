package checks

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/cluster"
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
	// reattached counts the live tasks that have a handle, rebuilt ones included.
	reattached, rebuilt int
	// unmanaged tasks are alive and have no handle.
	unmanaged []string
	// reruns are tasks that would start although they may have done their work.
	reruns []string
	// unproved is why there can be no plan.
	unproved string
}

func planRescue(n *evidence.Node, a *evidence.Alloc) rescuePlan {
	var plan rescuePlan
	if a.Local == nil || !a.Local.Usable {
		plan.edits = append(plan.edits, boltstate.WriteAlloc(a.ID, a.Server.Copy))
		if !a.Server.HasCopy {
			plan.unproved = "The server did not give its copy of the allocation. Check the token, and try again."
		}
	}
	for _, bad := range a.BadRecords {
		// Beside alloc and the task buckets lie records that the agent writes afresh.
		if len(bad.Path) == 3 && bad.Path[2] != "alloc" && bad.Problem != boltstate.ProblemNoTaskState {
			plan.edits = append(plan.edits, boltstate.Delete(bad.Path))
		}
	}
	for _, t := range a.Server.Tasks {
		plan.addTask(n, a, t)
	}
	return plan
}

func (p *rescuePlan) addTask(n *evidence.Node, a *evidence.Alloc, t cluster.Task) {
	local := &boltstate.Task{}
	if a.Local != nil && a.Local.Task(t.Name) != nil {
		local = a.Local.Task(t.Name)
	}
	set := func(state string) {
		if !local.HasTaskState || !local.HasLocalState || local.State != state {
			p.edits = append(p.edits, boltstate.SetTaskState(a.ID, t.Name, state))
		}
	}
	processes, containers := liveParts(a, t.Name)
	switch {
	case len(processes)+len(containers) == 0:
		state, rerun := idleState(a, t, local)
		if set(state); rerun {
			p.reruns = append(p.reruns, t.Name)
		}
		if spot := a.BlindSpot(); spot != "" && state != boltstate.TaskDead && local.Handle == nil {
			p.unproved = "Task " + t.Name + " may be alive, since " + spot + ". Mend that, and try again."
		}
	case local.Handle != nil:
		p.reattached++
		if !local.HasTaskState {
			set(boltstate.TaskRunning)
		}
	case len(containers) == 1:
		p.reattached++
		p.rebuilt++
		set(boltstate.TaskRunning)
		p.edits = append(p.edits, boltstate.WriteDockerHandle(a.ID, t.Name, dockerTask(n, a, containers[0])))
	default:
		p.unmanaged = append(p.unmanaged, t.Name)
	}
}

// liveParts returns what Nomad started for a task and is still running.
func liveParts(a *evidence.Alloc, task string) ([]host.Process, []host.Container) {
	processes := slices.DeleteFunc(a.TaskProcesses(task), func(p host.Process) bool { return !p.Strong })
	return processes, a.TaskContainers(task)
}

// idleState is the state to store for a task of which nothing is alive, and
// whether the agent could then repeat work that must be done only once.
func idleState(a *evidence.Alloc, t cluster.Task, local *boltstate.Task) (state string, rerun bool) {
	state = t.State
	if local.HasTaskState {
		state = local.State
	}
	oneOff := t.Hook != "" && !t.Sidecar
	mainStarted := slices.ContainsFunc(a.Server.Tasks, func(other cluster.Task) bool {
		return other.Hook == "" && other.State != "" && other.State != boltstate.TaskPending
	})
	switch {
	case state == boltstate.TaskDead || t.State == boltstate.TaskDead && oneOff:
		return boltstate.TaskDead, false
	case oneOff && t.Hook == "prestart" && mainStarted:
		return boltstate.TaskDead, false
	case state == boltstate.TaskPending && (local.HasTaskState || t.Hook == "poststop"):
		return boltstate.TaskPending, false
	case local.Handle != nil:
		// With its handle, a running task waits for the server's word before it starts again.
		return boltstate.TaskRunning, (oneOff || a.Spec().RunsOnce()) && !holdsExitStatus(a)
	}
	return boltstate.TaskPending, oneOff || a.Spec().RunsOnce()
}

func dockerTask(n *evidence.Node, a *evidence.Alloc, c host.Container) boltstate.DockerTask {
	spec := a.Spec()
	task := boltstate.DockerTask{ContainerID: c.ID, AllocDir: n.AllocPath(a.ID), JobID: spec.Job, Group: spec.Group, Namespace: spec.Namespace}
	if sandbox, ok := a.Sandbox(); ok {
		task.NetnsPath, task.SandboxContainerID = sandbox.Path, sandbox.ContainerID
	}
	return task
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
		containers = append(containers, a.TaskContainers(task)...)
	}
	return processes, containers
}

func (p *rescuePlan) evidence(a *evidence.Alloc) []string {
	var lines []string
	if p.reattached > 0 {
		lines = append(lines, text.Count(p.reattached, "live task")+" can be reattached")
	}
	if len(p.unmanaged) > 0 {
		lines = append(lines, "alive with no handle: "+describeStrays(p.strays(a)))
	}
	if len(p.reruns) > 0 {
		lines = append(lines, "result unknown, so would run again: "+text.Some(p.reruns, 5))
	}
	return lines
}
