package checks

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/host"
)

// rescuedTask is one task as the server, state.db and the host each have it.
type rescuedTask struct {
	cluster.Task
	alloc *evidence.Alloc
	// local is empty, not nil, if state.db has nothing.
	local *boltstate.Task
	// processes are those that Nomad started for it, helpers included.
	processes  []host.Process
	containers []host.Container
}

func newRescuedTask(a *evidence.Alloc, server cluster.Task) rescuedTask {
	t := rescuedTask{Task: server, alloc: a, local: &boltstate.Task{}, containers: a.OwnContainers(server.Name)}
	if a.Local != nil && a.Local.Task(t.Name) != nil {
		t.local = a.Local.Task(t.Name)
	}
	for _, p := range a.Processes {
		if p.Strong && p.Task == t.Name {
			t.processes = append(t.processes, p)
		}
	}
	return t
}

func (t rescuedTask) inRole(role host.Role) []host.Process {
	return slices.DeleteFunc(slices.Clone(t.processes), func(p host.Process) bool { return p.Role != role })
}

func (t rescuedTask) alive() bool { return len(t.inRole(host.RoleTask))+len(t.containers) > 0 }

// once reports whether a second run would repeat the task's work.
func (t rescuedTask) once() bool { return t.alloc.Spec().TaskRunsOnce(t.Hook, t.Sidecar) }

// helper returns the task's helper in that role, if it has exactly one and an agent can reach it.
func (t rescuedTask) helper(role host.Role) (host.Process, bool) {
	helpers := t.inRole(role)
	if len(helpers) != 1 || helpers[0].Plugin.Socket == "" {
		return host.Process{}, false
	}
	return helpers[0], true
}

func pluginOf(p host.Process) boltstate.Plugin {
	return boltstate.Plugin{PID: p.PID, Socket: p.Plugin.Socket}
}

// attached reports whether the stored handle leads to the live task. A salvaged
// one may be from an earlier run of it, and the agent would then start a second copy.
func (t rescuedTask) attached() bool {
	h := t.local.Handle
	return h != nil && t.alive() &&
		(slices.ContainsFunc(t.containers, func(c host.Container) bool { return c.ID == h.ContainerID }) ||
			slices.ContainsFunc(t.inRole(host.RoleExecutor), func(p host.Process) bool {
				return p.PID == h.Executor.PID && (p.Plugin.Socket == "" || p.Plugin.Socket == h.Executor.Socket)
			}))
}

// leftDaemon reports whether what is alive is only what the task left behind when it ended.
func (t rescuedTask) leftDaemon() bool {
	ended := t.State == boltstate.TaskDead && t.once() || t.local.State == boltstate.TaskDead && t.local.Handle != nil
	return ended && len(t.containers)+len(t.inRole(host.RoleExecutor)) == 0
}

// rebuiltDrivers keep a task's executor in a handle that can be written from what the host shows.
var rebuiltDrivers = []string{"raw_exec", "exec"}

// rebuild returns the makings of a new handle, if the host leaves no doubt about them.
func (t rescuedTask) rebuild(n *evidence.Node) (boltstate.LiveTask, bool) {
	a, spec := t.alloc, t.alloc.Spec()
	live := boltstate.LiveTask{AllocDir: n.AllocPath(a.ID), JobID: spec.Job, Group: spec.Group, Namespace: spec.Namespace}
	if sandbox, ok := a.Sandbox(); ok {
		live.NetnsPath, live.SandboxContainerID = sandbox.Path, sandbox.ContainerID
	}
	if t.Driver == "docker" && len(t.containers) == 1 {
		live.ContainerID = t.containers[0].ID
		if logger, ok := t.helper(host.RoleDockerLogger); ok {
			live.DockerLogger = pluginOf(logger)
		}
		return live, true
	}
	executor, ok := t.helper(host.RoleExecutor)
	if !ok || !slices.Contains(rebuiltDrivers, t.Driver) || a.BlindSpot() != "" {
		return live, false
	}
	live.Executor, live.TaskPID = pluginOf(executor), executor.Plugin.Child
	if t.alive() {
		return live, live.TaskPID != 0
	}
	// The executor of a task that has exited still has its result, which saves running it again.
	state, _ := t.idleState()
	return live, t.once() && t.State == boltstate.TaskRunning && t.local.Handle == nil && state != boltstate.TaskDead
}

// idleState is the state to store for a task of which nothing is alive, and
// whether the agent could then repeat work that must be done only once.
func (t rescuedTask) idleState() (state string, rerun bool) {
	state = t.State
	if t.local.HasTaskState {
		state = t.local.State
	}
	mainStarted := slices.ContainsFunc(t.alloc.Server.Tasks, func(other cluster.Task) bool {
		return other.Hook == "" && other.State == boltstate.TaskRunning
	})
	switch {
	case state == boltstate.TaskDead, t.once() && (t.State == boltstate.TaskDead || t.Hook == "prestart" && mainStarted):
		return boltstate.TaskDead, false
	case state == boltstate.TaskPending && (t.local.HasTaskState || t.Hook == "poststop"):
		return boltstate.TaskPending, false
	case t.local.Handle != nil:
		// With its handle, a running task waits for the server's word before it starts again.
		return boltstate.TaskRunning, t.once() && len(t.inRole(host.RoleExecutor)) == 0 && !t.hasExitedContainer()
	}
	return boltstate.TaskPending, t.once()
}

func (t rescuedTask) hasExitedContainer() bool {
	return slices.ContainsFunc(t.alloc.Containers, func(c host.Container) bool { return c.ID == t.local.Handle.ContainerID })
}
