package node

import (
	"cmp"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
)

// Strays are processes and containers of one task that the agent will never stop.
type Strays struct {
	Processes  []Process
	Containers []Container
}

// Empty reports whether there are none.
func (s Strays) Empty() bool { return len(s.Processes)+len(s.Containers) == 0 }

// Roots returns the helpers, and the eldest process of each session. They stay the same while a task forks, and [Kin] finds the rest.
func (s Strays) Roots() (roots []Process) {
	byAge := slices.SortedFunc(slices.Values(s.Processes), func(a, b Process) int { return cmp.Or(cmp.Compare(a.StartTicks, b.StartTicks), a.PID-b.PID) })
	seen, sessions := map[int]bool{}, map[int]bool{}
	for _, p := range byAge {
		if l := p.Lineage; l.Session == 0 || !seen[l.Parent] && !sessions[l.Session] {
			roots = append(roots, p)
		}
		seen[p.PID], sessions[p.Lineage.Session] = true, true
	}
	return roots
}

// Kin returns the PIDs of the seeds, and of all that descend from them or share a session with those, but for the spared.
// An executor starts a session, and a process can leave one only for a new one, so two runs of a task have no kin in common.
func Kin(processes []Process, seed func(Process) bool, spared map[int]bool) map[int]bool {
	children, sessions := map[int][]Process{}, map[int][]Process{}
	var queue []Process
	for _, p := range processes {
		if l := p.Lineage; l.Session != 0 {
			children[l.Parent], sessions[l.Session] = append(children[l.Parent], p), append(sessions[l.Session], p)
		}
		if seed(p) {
			queue = append(queue, p)
		}
	}
	kin := map[int]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		if p := queue[0]; !kin[p.PID] && !spared[p.PID] {
			kin[p.PID] = true
			queue = append(append(queue, children[p.PID]...), sessions[p.Lineage.Session]...)
			delete(sessions, p.Lineage.Session)
		}
	}
	return kin
}

// Helpers returns a task's executors, log shippers or Docker loggers.
func (a *Alloc) Helpers(task string, role Role) (found []Process) {
	for _, p := range a.Processes {
		if p.Strong && p.Task == task && p.Role == role {
			found = append(found, p)
		}
	}
	return found
}

// Executor returns the live executor that a task's handle names.
func (a *Alloc) Executor(task string) (Process, bool) {
	executors := a.Helpers(task, RoleExecutor)
	if i := slices.IndexFunc(executors, a.HandleLeadsTo); i >= 0 {
		return executors[i], true
	}
	return Process{}, false
}

// Container returns the running container that a task's handle names.
func (a *Alloc) Container(task string) (Container, bool) {
	if h := a.handle(task); h != nil {
		if i := slices.IndexFunc(a.Containers, func(c Container) bool { return c.Running && c.ID == h.ContainerID }); i >= 0 {
			return a.Containers[i], true
		}
	}
	return Container{}, false
}

// InspectableTasks returns the stored tasks whose records are sound, and whose processes or containers could all be seen.
func (a *Alloc) InspectableTasks() (tasks []*boltstate.Task) {
	if a.Local == nil || !a.Local.Usable || a.Corrupt() || a.unreadSource() != "" {
		return nil
	}
	for i := range a.Local.Tasks {
		if t := &a.Local.Tasks[i]; t.HasTaskState && DriverNamed(t.Driver).Runtime != Uninspectable {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// TaskEnded reports whether state.db has a task as dead, so that the agent has collected its result, and no server
// has it otherwise in an allocation that is to run.
func (a *Alloc) TaskEnded(t *boltstate.Task) bool {
	return t.State == boltstate.TaskDead && (a.Server == nil || !a.Server.Wanted() ||
		slices.ContainsFunc(a.Server.Tasks, func(s ServerTask) bool { return s.Name == t.Name && s.State == boltstate.TaskDead }))
}

// Strays returns what nothing owns of a task. copies are runs of the task that its handle does not lead to, with
// all that they may have started. leftovers are helpers, an ended task's last run, and the daemons of an allocation that has ended.
func (a *Alloc) Strays(t *boltstate.Task) (copies, leftovers Strays) {
	copies, leftovers, _ = a.strays(t)
	return copies, leftovers
}

// Daemons returns what an earlier run of a task has left in an allocation that still runs, and that may rely on it.
func (a *Alloc) Daemons(t *boltstate.Task) Strays {
	_, _, daemons := a.strays(t)
	return daemons
}

func (a *Alloc) strays(t *boltstate.Task) (copies, leftovers, daemons Strays) {
	ended := a.TaskEnded(t)
	switch {
	case len(a.Processes)+len(a.Containers) == 0, !ended && t.State == boltstate.TaskDead:
		return copies, leftovers, daemons
	// A live task with no handle may have lost its record, and can be rescued.
	case t.Handle == nil && (!ended || len(a.TaskProcesses(t.Name))+len(a.TaskContainers(t.Name)) > 0):
		return copies, leftovers, daemons
	}
	if DriverNamed(t.Driver).Runtime == InExecutor {
		copies.Processes, leftovers.Processes, daemons.Processes = a.strayProcesses(t, ended)
	} else {
		owned, runs := a.Container(t.Name)
		for _, c := range a.OwnContainers(t.Name) {
			switch {
			case ended && c.ID == owned.ID:
				leftovers.Containers = append(leftovers.Containers, c)
			case ended, runs && c.ID != owned.ID && !a.InMotion():
				copies.Containers = append(copies.Containers, c)
			}
		}
		if ended && t.Handle != nil {
			leftovers.Containers = append(leftovers.Containers, a.unremoved(t)...)
		}
	}
	leftovers.Processes = append(leftovers.Processes, a.strayLogHelpers(t, ended)...)
	return copies, leftovers, daemons
}

// unremoved returns the exited container of an ended task, if the agent's config is to remove those. The
// agent does so before it stores the task as dead, and again at each start.
func (a *Alloc) unremoved(t *boltstate.Task) []Container {
	n := a.node
	kept := n.Settings.KeepContainers
	if DriverNamed(t.Driver).Runtime == InPodman {
		kept = n.Settings.Podman.KeepContainers
	}
	if len(a.Containers) == 0 || kept || n.Lacks(Config) != "" || !n.AgentHasRestored() || a.Gone {
		return nil
	}
	return slices.DeleteFunc(a.ExitedContainers(), func(c Container) bool { return c.ID != t.Handle.ContainerID })
}

// strayProcesses goes by lineage and age, since the runs of a task share a cgroup and an environment. A daemon that
// has left its parent and its session is a stray only if it is older than the executor: a younger one may be the owned run's.
func (a *Alloc) strayProcesses(t *boltstate.Task, ended bool) (copies, leftovers, daemons []Process) {
	executors := a.Helpers(t.Name, RoleExecutor)
	owner, named := a.Executor(t.Name)
	if !named && len(executors) > 0 {
		// The agent may have one that it has yet to record.
		owner = slices.MaxFunc(executors, func(a, b Process) int { return cmp.Compare(a.StartTicks, b.StartTicks) })
	}
	isStray := func(p Process) bool {
		switch {
		case !p.Strong || p.Task != t.Name || p.By == ByContainer || p.Role != RoleTask && p.Role != RoleExecutor:
			return false
		case ended:
			return true
		case p.Lineage.Session == 0:
			return false
		case p.Role == RoleExecutor:
			return named && p.PID != owner.PID && (p.StartTicks < owner.StartTicks || !a.InMotion())
		}
		return len(executors) == 0 || p.StartTicks < owner.StartTicks
	}
	if !slices.ContainsFunc(a.Processes, isStray) {
		return nil, nil, nil
	}
	spared := Kin(a.Processes, func(p Process) bool { return p.Lineage.Shared || p.Role == RoleExecutor && !isStray(p) }, nil)
	strays := Kin(a.Processes, isStray, spared)
	lastRun := Kin(a.Processes, func(p Process) bool { return ended && named && p.PID == owner.PID }, spared)
	copied, ofTask := false, map[int]bool{}
	for _, p := range a.Processes {
		ofTask[p.PID] = p.Role == RoleTask
	}
	for _, p := range a.Processes {
		switch {
		case !strays[p.PID] || !p.Strong || p.By == ByContainer:
		case lastRun[p.PID]:
			leftovers = append(leftovers, p)
		default:
			copies, copied = append(copies, p), copied || isRunOf(t, p, ofTask[p.Lineage.Session])
		}
	}
	if copied {
		return copies, leftovers, nil
	}
	stillRuns := slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool { return t.State != boltstate.TaskDead })
	for _, p := range copies {
		if p.Role == RoleTask && stillRuns {
			daemons = append(daemons, p)
		} else {
			leftovers = append(leftovers, p)
		}
	}
	return nil, leftovers, daemons
}

// isRunOf tells what an executor has started as the task from a daemon, a script check or an `alloc exec`. The task
// has a process group of its own in an executor's session, and those do not. In a chroot, nothing outlives the task.
func isRunOf(t *boltstate.Task, p Process, taskLeadsSession bool) bool {
	l := p.Lineage
	if t.Handle == nil || l.Session == 0 || p.Role != RoleTask {
		return false
	}
	if DriverNamed(t.Driver).Chroot || p.PID == t.Handle.TaskPID || l.Group == t.Handle.TaskPID && (t.State != boltstate.TaskDead || t.Failed) {
		return true
	}
	// Of the run that the handle names, any other group is a background job's.
	return l.Session != t.Handle.Executor.PID && l.Group != l.Session && !taskLeadsSession
}

// strayLogHelpers returns all but the log shipper and the Docker logger that a task has a use for. The
// agent keeps a dead task's log shipper until the allocation ends, in case the task is restarted.
func (a *Alloc) strayLogHelpers(t *boltstate.Task, ended bool) []Process {
	shippers, loggers := a.Helpers(t.Name, RoleLogShipper), a.Helpers(t.Name, RoleDockerLogger)
	if !ended || !t.RunComplete {
		shippers = besides(shippers, t.Logmon.PID)
	}
	if !ended {
		loggers = besides(loggers, t.Handle.DockerLogger.PID)
	}
	return append(shippers, loggers...)
}

// besides returns the helpers other than the stored one, if that is among them and at work.
func besides(helpers []Process, stored int) []Process {
	i := slices.IndexFunc(helpers, func(p Process) bool { return p.PID == stored && !p.Suspended && p.Logs == LogFaults{} })
	if i < 0 {
		return nil
	}
	return slices.Delete(helpers, i, i+1)
}
