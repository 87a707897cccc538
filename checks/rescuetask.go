package checks

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// rescuedTask is one task as the server, state.db and the host each have it.
type rescuedTask struct {
	node.ServerTask
	alloc *node.Alloc
	// local is empty, not nil, if state.db has nothing.
	local      *boltstate.Task
	containers []node.Container
}

func newRescuedTask(a *node.Alloc, server node.ServerTask) rescuedTask {
	t := rescuedTask{ServerTask: server, alloc: a, local: &boltstate.Task{}, containers: a.OwnContainers(server.Name)}
	if a.Local.Task(t.Name) != nil {
		t.local = a.Local.Task(t.Name)
	}
	return t
}

func (t rescuedTask) alive() bool {
	return len(t.alloc.ProcessesOf(t.Name, node.RoleTask))+len(t.containers) > 0
}

// once reports whether a second run would repeat the task's work.
func (t rescuedTask) once() bool { return t.alloc.Spec().TaskRunsOnce(t.Hook, t.Sidecar) }

// helper returns the task's helper in that role, if it has exactly one and an agent can reach it.
func (t rescuedTask) helper(role node.Role) (node.Process, bool) {
	helpers := t.alloc.ProcessesOf(t.Name, role)
	if len(helpers) != 1 || helpers[0].Plugin.Socket == "" {
		return node.Process{}, false
	}
	return helpers[0], true
}

func pluginOf(p node.Process) boltstate.Plugin {
	return boltstate.Plugin{PID: p.PID, Socket: p.Plugin.Socket}
}

// attached reports whether the stored handle leads to the live task. A salvaged
// one may be from an earlier run of it, and the agent would then start a second copy.
func (t rescuedTask) attached() bool {
	return t.alive() &&
		(slices.ContainsFunc(t.containers, t.alloc.HandleNames) || slices.ContainsFunc(t.alloc.ProcessesOf(t.Name, node.RoleExecutor), t.alloc.HandleLeadsTo))
}

// adoptable reports whether the driver will take the live task over if the agent starts it.
func (t rescuedTask) adoptable() bool {
	return node.DriverNamed(t.Driver).AdoptsByName && t.alloc.Server.Wanted() && t.alloc.BlindSpot() == "" &&
		len(t.containers) == 1 && t.containers[0].Adoptable()
}

// leftDaemon reports whether what is alive is only what the task left behind when it ended.
func (t rescuedTask) leftDaemon() bool {
	ended := t.State == boltstate.TaskDead && t.once() || t.local.State == boltstate.TaskDead && t.local.Handle != nil
	return ended && !t.alloc.HasRunner(t.Name)
}

// rebuild returns the fields of a new handle, if the host leaves no doubt about them.
func (t rescuedTask) rebuild(n *node.Node) (boltstate.LiveTask, bool) {
	a, spec := t.alloc, t.alloc.Spec()
	live := boltstate.LiveTask{AllocDir: n.AllocPath(a.ID), JobID: spec.Job, Group: spec.Group, Namespace: spec.Namespace, NoLogs: t.NoLogs}
	if sandbox, ok := a.Sandbox(); ok {
		live.NetnsPath, live.SandboxContainerID = sandbox.Path, sandbox.ContainerID
	}
	driver := node.DriverNamed(t.Driver)
	if !driver.Reattaches {
		return live, false
	}
	if driver.Runtime == node.InDocker && len(t.containers) == 1 {
		c := t.containers[0]
		// Only an inspection shows the address at which its services are registered.
		if c.Unreadable != "" {
			return live, false
		}
		live.ContainerID, live.Network = c.ID, t.networkOf(c)
		if !t.ReservesCores {
			live.SharedCpuset = a.SharedCpuset(t.Name)
		}
		if logger, ok := t.helper(node.RoleDockerLogger); ok {
			live.DockerLogger = pluginOf(logger)
		}
		return live, true
	}
	executor, ok := t.helper(node.RoleExecutor)
	if !ok || driver.Runtime != node.InExecutor || a.BlindSpot() != "" {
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

// networkOf is what Docker's driver said of the container when it started it. Services are registered
// at the container's own address unless that is in Docker's default network.
func (t rescuedTask) networkOf(c node.Container) *boltstate.DriverNetwork {
	network := &boltstate.DriverNetwork{IP: c.Address, AutoAdvertise: c.Address != "" && c.Network != "bridge", PortMap: t.PortMap}
	if t.AdvertisesIPv6 && c.Address != "" {
		network.IP, network.AutoAdvertise = c.AddressIPv6, true
	}
	return network
}

// idleState is the state to store for a task of which nothing is alive, and
// whether the agent could then repeat work that must be done only once.
func (t rescuedTask) idleState() (state string, rerun bool) {
	state = string(t.State)
	if t.local.HasTaskState {
		state = t.local.State
	}
	mainStarted := slices.ContainsFunc(t.alloc.Server.Tasks, func(other node.ServerTask) bool {
		return other.Hook == node.MainTask && other.State == boltstate.TaskRunning
	})
	switch {
	case state == boltstate.TaskDead, t.once() && (t.State == boltstate.TaskDead || t.Hook == node.Prestart && mainStarted):
		return boltstate.TaskDead, false
	case state == boltstate.TaskPending && (t.local.HasTaskState || t.Hook == node.Poststop):
		return boltstate.TaskPending, false
	case t.local.Handle != nil:
		// With its handle, a running task waits to hear from a server before it starts again.
		return boltstate.TaskRunning, t.once() && len(t.alloc.ProcessesOf(t.Name, node.RoleExecutor)) == 0 && !t.hasExitedContainer()
	}
	return boltstate.TaskPending, t.once()
}

func (t rescuedTask) hasExitedContainer() bool {
	return slices.ContainsFunc(t.alloc.Containers, func(c node.Container) bool { return c.ID == t.local.Handle.ContainerID })
}
