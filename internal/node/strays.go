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

// Roots returns the helpers, and the oldest process of each session. They stay the same while a task forks, and [Kin] finds the rest.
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

// Kin returns the PIDs of the processes that seed picks, of their descendants, and of all that share a session with one of those.
// It leaves out the spared. An executor starts a session, and a process can leave one only for a new one, so two runs
// of a task have no kin in common.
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

// InspectableTasks returns the stored tasks whose records are sound, and whose processes or containers could all be seen.
func (a *Alloc) InspectableTasks() (tasks []*boltstate.Task) {
	if !a.Sound() || a.unreadSource() != "" {
		return nil
	}
	for i := range a.Local.Tasks {
		if t := &a.Local.Tasks[i]; t.HasTaskState && DriverNamed(t.Driver).Runtime != Uninspectable {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// taskEnded reports whether state.db has a task as dead, so that the agent has collected its result. While the
// servers want the allocation to run, they must have the task as dead too.
func (a *Alloc) taskEnded(t *boltstate.Task) bool {
	return t.State == boltstate.TaskDead && (a.Server == nil || !a.Server.Wanted() || a.ServerTask(t.Name).State == boltstate.TaskDead)
}

// Strays returns the processes and containers of a task that the agent does not manage. copies are runs of the task that its
// handle does not lead to, with all that they may have started. leftovers are spare helpers, the last run of a task that has
// ended, and the daemons of an allocation that has ended.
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
	ended := a.taskEnded(t)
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
			leftovers.Containers = append(leftovers.Containers, a.unremovedContainers(t)...)
		}
	}
	leftovers.Processes = append(leftovers.Processes, a.strayLogHelpers(t, ended)...)
	return copies, leftovers, daemons
}

// unremovedContainers returns the exited container of an ended task, if the agent's config is to remove those. The
// agent does so before it stores the task as dead, and again at each start.
func (a *Alloc) unremovedContainers(t *boltstate.Task) []Container {
	n := a.node
	kept := n.Settings.keepsContainers(DriverNamed(t.Driver).Runtime == InPodman)
	if len(a.Containers) == 0 || kept || n.Lacks(Config) != "" || !n.AgentHasRestored() || a.Gone {
		return nil
	}
	return slices.DeleteFunc(a.ExitedContainers(), func(c Container) bool { return c.ID != t.Handle.ContainerID })
}

// strayProcesses goes by lineage and age, since the runs of a task share a cgroup and an environment. A daemon that
// has left its parent and its session is a stray only if it is older than the executor: a younger one may be the owned run's.
func (a *Alloc) strayProcesses(t *boltstate.Task, ended bool) (copies, leftovers, daemons []Process) {
	executors := a.ProcessesOf(t.Name, RoleExecutor)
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

// isRunOf reports whether an executor started a process as the task, and not as a script check or an `alloc exec`, and it is
// no daemon. Only the task has a process group of its own inside an executor's session. In a chroot, nothing outlives the task.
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
	shippers, loggers := a.ProcessesOf(t.Name, RoleLogShipper), a.ProcessesOf(t.Name, RoleDockerLogger)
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
