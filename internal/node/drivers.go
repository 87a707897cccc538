package node

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
)

// Runtime is what runs a driver's tasks, and so where the host shows them.
type Runtime int

// The runtimes.
const (
	// Uninspectable tasks cannot be seen, so they are never judged to be dead.
	Uninspectable Runtime = iota
	// InExecutor tasks are processes under one of Nomad's executors.
	InExecutor
	// InDocker tasks are containers of the Docker engine.
	InDocker
	// InPodman tasks are containers of a Podman that the agent's config names.
	InPodman
)

// Driver is what is known of a task driver.
type Driver struct {
	Runtime Runtime
	// Reattaches says that the handle of a live task can be written from what the host shows.
	Reattaches bool
	// AdoptsByName says that it takes over a task's running container when it is asked to start the task.
	AdoptsByName bool
	// Chroot says that the agent builds a chroot in the task's directory.
	Chroot bool
}

var drivers = map[string]Driver{
	"raw_exec": {Runtime: InExecutor, Reattaches: true},
	"exec":     {Runtime: InExecutor, Chroot: true, Reattaches: true},
	"java":     {Runtime: InExecutor, Chroot: true, Reattaches: true},
	"qemu":     {Runtime: InExecutor},
	"docker":   {Runtime: InDocker, Reattaches: true},
	"podman":   {Runtime: InPodman, AdoptsByName: true},
}

// DriverNamed returns the driver, which is Uninspectable unless the table has it.
func DriverNamed(name string) Driver { return drivers[name] }

// drivers lists its tasks' drivers, as far as they are known.
func (a *Alloc) drivers() []string {
	var names []string
	if a.Local != nil {
		for i := range a.Local.Tasks {
			if driver := a.Local.Tasks[i].Driver; driver != "" {
				names = append(names, driver)
			}
		}
	}
	if a.Server != nil {
		for _, t := range a.Server.Tasks {
			names = append(names, t.Driver)
		}
	}
	return names
}

// dependsOnDocker reports whether one of its tasks runs in Docker, or may, since its drivers are unknown.
func (a *Alloc) dependsOnDocker() bool {
	return a.uses(InDocker) || a.node.Host.ContainerRuntime && len(a.drivers()) == 0
}

func (a *Alloc) uses(runtime Runtime) bool {
	return slices.ContainsFunc(a.drivers(), func(name string) bool { return DriverNamed(name).Runtime == runtime })
}

// HandleLeadsTo reports whether the stored handle of an executor's task names that executor.
func (a *Alloc) HandleLeadsTo(executor Process) bool {
	h := a.handle(executor.Task)
	return h != nil && executor.PID == h.Executor.PID && (executor.Plugin.Socket == "" || executor.Plugin.Socket == h.Executor.Socket)
}

// HandleNames is HandleLeadsTo for a container.
func (a *Alloc) HandleNames(c Container) bool {
	h := a.handle(c.Task)
	return h != nil && c.ID == h.ContainerID
}

func (a *Alloc) handle(task string) *boltstate.Handle {
	if a.Local.Task(task) == nil {
		return nil
	}
	return a.Local.Task(task).Handle
}

// HasLooseTask reports whether one of its executors or containers runs with no stored handle that leads there.
func (a *Alloc) HasLooseTask() bool {
	return slices.ContainsFunc(a.Processes, func(p Process) bool { return p.Role == RoleExecutor && !a.HandleLeadsTo(p) }) ||
		slices.ContainsFunc(a.OwnContainers(""), func(c Container) bool { return !a.HandleNames(c) && !a.WillAdopt(c) })
}

// LimitsRawExec puts a raw_exec task in a cgroup with its memory limit.
var LimitsRawExec = Change{"1.7.0", nil}
