package forecast

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// taskVerdicts says what the agent does with each task if nothing else goes wrong.
func (st *start) taskVerdicts(a *node.Alloc) (all []verdict) {
	tasks := tasksOf(a)
	for _, t := range tasks {
		if t.State == boltstate.TaskRunning {
			all = append(all, st.runningTask(a, t))
		}
	}
	if len(all) == 0 {
		return []verdict{{fate: Restarts, why: "no task of it is running yet, and the agent starts it afresh"}}
	}
	finished := slices.IndexFunc(tasks, func(t boltstate.Task) bool {
		return t.State == boltstate.TaskDead && node.Lifecycle(t.Hook) != node.MainTask
	})
	if st.Reboot && finished >= 0 {
		all = append(all, verdict{why: "its task " + tasks[finished].Name + " has finished and does not run again, so what that left in memory or in the network is gone"})
	}
	return all
}

// tasksOf goes by the servers' copy for an allocation that has to be restored from it.
func tasksOf(a *node.Alloc) (tasks []boltstate.Task) {
	if a.Server == nil && a.Local != nil || !a.NeedsServerCopy() && a.HasTaskRecords() {
		return a.Local.Tasks
	}
	if a.Server != nil {
		for _, t := range a.Server.Tasks {
			tasks = append(tasks, boltstate.Task{Name: t.Name, Driver: t.Driver, Hook: string(t.Hook), Sidecar: t.Sidecar, State: string(t.State)})
		}
	}
	return tasks
}

func (st *start) runningTask(a *node.Alloc, t boltstate.Task) verdict {
	// The usual reasons name no task, so that allocations share them.
	again, how := Restarts, "the agent starts them again"
	if a.Spec().TaskRunsOnce(node.Lifecycle(t.Hook), t.Sidecar) {
		again, how = Reruns, "their work starts over"
	}
	if runs(a, t.Name) || a.BlindSpot() != "" && st.reattaches() {
		if was := st.now.Alloc(a.ID); was != nil && was.KilledAtRestore(&t) {
			return killedAtRestore(t)
		}
		if node.RestartedForVault(&t, st.release) {
			return verdict{fate: again, why: "this release restarts a task with a vault block soon after the agent's start"}
		}
		return verdict{fate: KeepsRunning, why: "its tasks outlive the agent, which takes them over again"}
	}

	was := st.now.Alloc(a.ID)
	cause, endsNow := "it has tasks that are no longer running", runs(was, t.Name)
	switch {
	case st.Reboot && (endsNow || was != nil && was.BlindSpot() != ""):
		cause = "the reboot ends its tasks"
	case endsNow:
		cause = "stopping the agent kills its tasks (" + st.stop.KillsTasks + ")"
	}
	// The agent starts a task that has vanished without asking its restart policy. It
	// takes an exit status, which a container or an executor keeps, for the task's own.
	exited := hasContainer(a, t.Name) ||
		slices.ContainsFunc(a.Processes, func(p node.Process) bool { return p.Task == t.Name && p.Role == node.RoleExecutor })
	switch {
	case exited && !endsNow && again == Reruns:
		return verdict{fate: Unknown, why: "task " + t.Name + " has ended, and the agent has yet to learn whether it succeeded"}
	case exited && t.NeverRestarts:
		return verdict{fate: Fails, why: cause + "; that counts as an exit of task " + t.Name + ", whose restart policy allows no attempt"}
	case t.HasSecrets && !st.remounted[taskKey{a.ID, t.Name}]:
		return verdict{fate: Fails, why: "task " + t.Name + " starts again without the values of its secret blocks"}
	case endsNow && !st.Reboot && t.NeverRestarts:
		return verdict{fate: Unknown, why: cause + "; it fails if the agent sees task " + t.Name + " exit, whose restart policy allows no attempt"}
	case st.facts.Reach.Outage != "" && a.Spec().Type != node.SystemJob:
		how += " once a server answers"
	}
	return verdict{fate: again, why: cause + ", and " + how}
}

// killedAtRestore has no certain fate for a task that may restart: the old one's cgroup can keep it from doing so.
func killedAtRestore(t boltstate.Task) verdict {
	const why = "the new agent's first script check kills the executor of task "
	if t.NeverRestarts {
		return verdict{fate: Fails, why: why + t.Name + ", whose restart policy allows no attempt"}
	}
	return verdict{fate: Unknown, why: why + t.Name + ", which then restarts or fails"}
}

func runs(a *node.Alloc, task string) bool {
	return a != nil && a.SeenRunning(task)
}

// hasContainer reports whether a task's container exists, running or not.
func hasContainer(a *node.Alloc, task string) bool {
	return slices.ContainsFunc(a.Containers, func(c node.Container) bool { return c.Task == task && !c.Pause })
}
