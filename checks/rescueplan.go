package checks

import (
	"cmp"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

// rescuePlan is how to give an allocation that the servers have a set of records from which an agent restores it.
// Each task is stored by what the host shows:
//
//	alive, and its handle leads to it         as it was
//	alive, in one container or executor       running, with a rebuilt handle
//	alive in any other way                    not at all: its processes are named, and stopping them needs --only
//	ran once, and the servers have it dead    dead
//	ran once, and its executor has the result running, with a rebuilt handle, so that the agent collects that
//	ran once, and its result is unknown       pending, which needs confirming since it runs again
//	a service's, with nothing alive           pending
//	may be hidden, as by a stopped Docker     no plan
//
// Left alone, a live task with no records goes on running, unmanaged. Handed to an agent whose hooks then fail, it is
// killed. So a rescue is safe only if each hook that runs again is seen to have what it needs: see addUnmetNeeds.
type rescuePlan struct {
	// edits cover everything but the unmanaged tasks.
	edits []boltstate.Edit
	// others are the steps that put back the host volumes named in volumes.
	others  step.List
	volumes []string
	// meta are the keys of dynamic node metadata that the edits put back.
	meta []string
	// leaderless are the Consul clusters that the agent will log in to, and that were not seen to have a leader.
	leaderless []string
	// lacks are the things without which the agent may kill or restart the tasks.
	lacks []string
	// lostVolumes are the host volumes that the agent will not find, and that the plan cannot put back.
	lostVolumes []string
	// unseen are the parts of the job with a need that cannot be looked for, and unknown its features whose needs are not known.
	unseen, unknown []string
	// kept and rebuilt are the tasks that the agent will attach to, by the origin of their handle.
	kept, rebuilt []string
	// unmanaged tasks are alive, and no handle leads to them.
	unmanaged []string
	// vanished have nothing alive and no record by which the agent would know it.
	vanished []string
	// finished tasks have done their work, which their records do not show.
	finished []string
	// mounts are those that the idle tasks lack. They come after the edits.
	mounts step.List
	// reruns are tasks that would start although they may have done their work.
	reruns []string
	// lackIdentity tasks use their default workload identity, which a copy lacks unless it was fetched as the node.
	// The agent fetches it at its next start, but gives it to tasks only at the one after.
	lackIdentity []string
	// doubtful processes may be a task that would be started.
	doubtful []node.Process
	// unproved is why there can be no plan.
	unproved string
}

func planRescue(n *node.Node, a *node.Alloc) rescuePlan {
	var plan rescuePlan
	if a.NeedsServerCopy() {
		plan.edits = append(plan.edits, boltstate.WriteAlloc(a.ID, a.Server.Copy))
	}
	plan.edits = append(plan.edits, dropSideRecords(a)...)
	for _, t := range a.Server.Tasks {
		plan.addTask(n, newRescuedTask(a, t))
		if t.UsesIdentity && t.State != boltstate.TaskDead && a.NeedsServerCopy() && !a.Server.CopyIsSigned {
			plan.lackIdentity = append(plan.lackIdentity, t.Name)
		}
	}
	if a.NeedsServerCopy() && !a.Server.HasCopy || len(plan.rebuilt) > 0 && a.Server.CopyMissed {
		plan.unproved = cmp.Or(plan.unproved, "The server did not give its copy of the allocation. Check the token, and try again.")
	}
	if len(plan.edits) > 0 {
		plan.addSharedRecords(n, a)
	}
	if plan.takesOver(a) {
		plan.unknown = a.Server.UnknownFeatures()
	}
	return plan
}

// dropSideRecords deletes the bad records beside alloc and the task buckets, which the agent writes afresh.
func dropSideRecords(a *node.Alloc) []boltstate.Edit {
	var edits []boltstate.Edit
	for _, bad := range a.BadRecords {
		if bad.Path.IsSideRecord() {
			edits = append(edits, boltstate.Delete(bad.Path))
		}
	}
	return edits
}

func (p *rescuePlan) addTask(n *node.Node, t rescuedTask) {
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
	case t.adoptable():
		p.addAdoptedTask(t)
	case !t.alive(), t.leftDaemon():
		p.addIdleTask(n, t)
	case spot != "":
		p.unproved = "Task " + t.Name + " is alive and cannot be examined, since " + spot + ". Correct that, and try again."
	default:
		p.unmanaged = append(p.unmanaged, t.Name)
		if t.once() {
			p.reruns = append(p.reruns, t.Name)
		}
		return
	}
	// Without this the agent would start a second one, and the first would never end.
	if shipper, ok := t.helper(node.RoleLogShipper); ok && shipper.PID != t.local.Logmon.PID {
		p.edits = append(p.edits, boltstate.WriteLogShipper(a.ID, t.Name, pluginOf(shipper)))
	}
}

// addAdoptedTask stores a live task as pending, so that its driver finds the container and writes the handle.
func (p *rescuePlan) addAdoptedTask(t rescuedTask) {
	if t.alloc.WillAdopt(t.containers[0]) {
		p.kept = append(p.kept, t.Name)
		return
	}
	p.rebuilt = append(p.rebuilt, t.Name)
	p.setState(t, boltstate.TaskPending)
	p.edits = append(p.edits, boltstate.WriteHandle(t.alloc.ID, t.Name, boltstate.LiveTask{ByName: true}))
	// If the container ends before the agent starts, the driver replaces it.
	if t.once() {
		p.reruns = append(p.reruns, t.Name)
	}
}

// keepDir keeps the agent from building a directory that is there. It would add the host's newer files to
// a chroot, and run chown through the task's symlinks. A second fetch would overwrite what the task has
// changed in its artifacts, or fail the task if their source is gone.
func keepDir(a *node.Alloc, task string, filled bool) []boltstate.Edit {
	if _, found := a.TaskDir(task); !found || a.DirBuilt(task) {
		return nil
	}
	return []boltstate.Edit{boltstate.KeepTaskFiles(a.ID, task, filled)}
}

// addMounts makes those that are safe. The checks of mounts offer the others, once the records are there.
func (p *rescuePlan) addMounts(n *node.Node, t rescuedTask) {
	d, _ := t.alloc.TaskDir(t.Name)
	if d.WhyNotMount() != "" || t.alloc.Alive() != node.No {
		return
	}
	if d.SharedUnmounted && !d.SharedCovered && node.DriverNamed(t.Driver).Chroot {
		p.mounts = append(p.mounts, step.MountShared{Dir: d})
	}
	if d.SecretsUnmounted && d.Secrets.Own == 0 {
		p.mounts = append(p.mounts, step.RemountSecrets(t.alloc, n.SecretsMount(d, max(t.SecretsMB, t.local.SecretsMB)))...)
	}
}

func (p *rescuePlan) addIdleTask(n *node.Node, t rescuedTask) {
	state, rerun := t.idleState()
	p.setState(t, state)
	if keep := keepDir(t.alloc, t.Name, t.HasRun()); keep != nil {
		if p.edits = append(p.edits, keep...); state != boltstate.TaskDead {
			p.addMounts(n, t)
		}
	}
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
		p.vanished = append(p.vanished, t.Name)
	}
	if spot := t.alloc.BlindSpot(); spot != "" {
		p.unproved = "Task " + t.Name + " may be alive, since " + spot + ". Correct that, and try again."
	}
	for _, process := range t.alloc.TaskProcesses("") {
		// A process under a name that the group does not have could be any of its tasks.
		known := slices.ContainsFunc(t.alloc.Server.Tasks, func(other node.ServerTask) bool { return other.Name == process.Task })
		// A task that sets NOMAD_TASK_NAME to another task's name is still the child of its own executor.
		child := slices.ContainsFunc(t.alloc.ProcessesOf(t.Name, node.RoleExecutor), func(e node.Process) bool { return e.Plugin.Child == process.PID })
		if (!known || child || process.Task == t.Name) && !slices.Contains(p.doubtful, process) {
			p.doubtful = append(p.doubtful, process)
		}
	}
}

func (p *rescuePlan) setState(t rescuedTask, state string) {
	if !t.local.HasTaskState || !t.local.HasLocalState || t.local.State != state {
		p.edits = append(p.edits, boltstate.SetTaskState(t.alloc.ID, t.Name, state))
	}
}

// risks are what the plan can do beyond writing records. The agent kills a task
// whose template it cannot render.
func (p *rescuePlan) risks() (acts step.Act) {
	live := func(task string) bool { return slices.Contains(p.kept, task) || slices.Contains(p.rebuilt, task) }
	if len(p.reruns) > 0 {
		acts |= step.Reruns
	}
	if len(p.doubtful) > 0 {
		acts |= step.Duplicates
	}
	if len(p.leaderless) > 0 {
		acts |= step.FailsLogin
	}
	if len(p.unknown) > 0 {
		acts |= step.AdoptsUntested
	}
	if len(p.unmanaged) > 0 || len(p.lacks)+len(p.unseen) > 0 && p.hasLiveTask() || slices.ContainsFunc(p.lackIdentity, live) {
		acts |= step.Endangers
	}
	return acts
}

// takesOver reports whether the agent gets a live task by a handle or a job that it did not store itself.
func (p *rescuePlan) takesOver(a *node.Alloc) bool {
	return len(p.rebuilt) > 0 || len(p.kept) > 0 && a.NeedsServerCopy()
}

func (p *rescuePlan) hasLiveTask() bool { return len(p.kept)+len(p.rebuilt) > 0 }

// summary adds to a fix's summary what it does to the node and what is left to do, since that is all that prestart logs.
func (p *rescuePlan) summary(does string) string {
	if len(p.meta) > 0 {
		does += ", and put back the node metadata that it reads: " + strings.Join(p.meta, ", ")
	}
	if len(p.lackIdentity) == 0 {
		return does
	}
	return does + " (once the agent has registered, restart it again)"
}

// steps carries the plan out, and stores a state for the unmanaged tasks: dead while
// they live on, so that no second copy starts, or pending once they are stopped.
func (p *rescuePlan) steps(a *node.Alloc, unmanagedAs string) step.List {
	edits := slices.Clone(p.edits)
	for _, task := range p.unmanaged {
		edits = append(append(edits, boltstate.SetTaskState(a.ID, task, unmanagedAs)), keepDir(a, task, true)...)
	}
	return slices.Concat(p.others, step.RiskyEdits(p.risks(), edits...), p.mounts)
}

// strays returns all that runs for the unmanaged tasks, executors and log shippers included.
func (p *rescuePlan) strays(a *node.Alloc) (processes []node.Process, containers []node.Container) {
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

func (p *rescuePlan) evidence(a *node.Alloc) []string {
	var lines []string
	list := func(what string, tasks []string) {
		if len(tasks) > 0 {
			lines = append(lines, what+": "+text.Some(tasks, 5))
		}
	}
	list("can be reattached by the stored handle", p.kept)
	list("can be reattached by a handle rebuilt from the host", p.rebuilt)
	list("running according to the servers, but nothing is alive", p.vanished)
	list("finished, and not to run again", p.finished)
	list("result unknown, so would run again", p.reruns)
	list("without its workload identity until the agent's second start, and may fail in minutes", p.lackIdentity)
	list("host volume to record again", p.volumes)
	list("node metadata that only the servers have, to store as dynamic", p.meta)
	list("Consul cluster that it logs in to, and that was not seen to have a leader", p.leaderless)
	if p.hasLiveTask() {
		list("the agent will be without", p.lacks)
		list("a live task may not survive its", p.unseen)
	}
	if len(p.unknown) > 0 {
		lines = append(lines, "not known to survive a rescue: "+text.Some(p.unknown, 20))
	}
	if len(p.unmanaged) > 0 {
		lines = append(lines, "alive with no handle: "+describeStrays(p.strays(a)))
	}
	if len(p.doubtful) > 0 {
		lines = append(lines, "may be a task that would be started: "+describeStrays(p.doubtful, nil))
	}
	return lines
}
