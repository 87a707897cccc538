package node

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
)

// Role is what a process does for an allocation.
type Role string

// The roles.
const (
	RoleTask         Role = "task"
	RoleExecutor     Role = "executor"
	RoleLogShipper   Role = "log_shipper"
	RoleDockerLogger Role = "docker_logger"
	// RolePause is the init of a pause container.
	RolePause Role = "pause"
)

// The roles of the agent's own plugins. Their [StoredPID] has no AllocID, and the plugin's name as its Task.
const (
	RoleDriverPlugin Role = "driver_plugin"
	RoleDevicePlugin Role = "device_plugin"
)

// Clue is how a process was tied to an allocation.
type Clue string

// The clues. The first six are strong, as a rule; see [Process.Strong].
const (
	ByCgroup      Clue = "cgroup"
	ByEnvironment Clue = "environment"
	ByCommand     Clue = "command"
	BySocket      Clue = "socket"
	ByContainer   Clue = "container"
	ByDescent     Clue = "descent"
	ByRoot        Clue = "root"
	ByCwd         Clue = "cwd"
	ByOpenFile    Clue = "open_file"
	ByNamespace   Clue = "namespace"
	// ByStoredPID is for a process that has a stored PID, and whose own clues could not be read.
	ByStoredPID Clue = "stored_pid"
)

// Process is a live process that belongs to an allocation, of this client or another.
// One that is tied to several allocations is listed once for each.
type Process struct {
	PID int `json:"pid"`
	// StartTicks is the start time in clock ticks since boot. With PID and the boot ID
	// it names the process for good.
	StartTicks uint64 `json:"start_ticks"`
	Comm       string `json:"comm"`
	AllocID    string `json:"alloc_id"`
	Task       string `json:"task,omitempty"`
	Role       Role   `json:"role"`
	By         Clue   `json:"by"`
	// Strong says that Nomad started it. A weak one, such as an operator's shell in the
	// directory, has RoleTask: it blocks cleaning but is never signalled.
	Strong bool `json:"strong"`
	// AllocDir is the client's alloc_dir (the parent of the allocation's directory) as the
	// process names it: exactly Host.AllocDir if it is that directory under any name,
	// another path for another client's, and empty if the process names none.
	AllocDir string `json:"alloc_dir,omitempty"`
	// NetNS is the ID of its network namespace.
	NetNS string `json:"netns,omitempty"`
	// Suspended says that a signal such as SIGSTOP has stopped it.
	Suspended bool `json:"suspended,omitempty"`
	// Plugin is set for an executor or a log helper.
	Plugin Plugin `json:"plugin,omitzero"`
	// Lineage is set for a task's process and an executor.
	Lineage Lineage `json:"lineage,omitzero"`
	// Logs is set for an executor or a log helper, and Limits for a task's first process.
	Logs   LogFaults   `json:"log_faults,omitzero"`
	Limits LimitFaults `json:"limit_faults,omitzero"`
	// Listens says that it has a listening TCP socket. That is read only where a task may run twice.
	Listens bool `json:"listens,omitempty"`
	// MayListen says that none was found, but that its sockets could not all be read.
	MayListen bool `json:"may_listen,omitempty"`
}

// Plugin is how an agent could attach to one of its helpers again.
type Plugin struct {
	// Socket is the one plugin socket on which the helper listens. It is empty if the file
	// is gone, as after a cleaning of /tmp: an agent may kill a helper that it cannot reach.
	Socket string `json:"socket,omitempty"`
	// SocketGone says that it listens on one whose file is gone, in its own view of the filesystem too.
	SocketGone bool `json:"socket_gone,omitempty"`
	// Child is the PID of an executor's task, or 0 if that has exited.
	Child int `json:"child,omitempty"`
}

// Lineage is where a process came from. It is zero in a bundle of an earlier release.
type Lineage struct {
	// Parent is not set for an executor, whose parent changes when the agent stops.
	Parent  int `json:"parent,omitempty"`
	Group   int `json:"group,omitempty"`
	Session int `json:"session,omitempty"`
	// Shared says that it serves more than its task: it is an agent, a container engine, this program or one of its ancestors.
	Shared bool `json:"shared,omitempty"`
}

// LogFaults are what a helper's open files show to be wrong with its task's logs.
type LogFaults struct {
	// PipeGone says that a FIFO that it has open was deleted.
	PipeGone bool `json:"pipe_gone,omitempty"`
	// Unread says that a log shipper does not have both FIFOs open.
	Unread bool `json:"unread,omitempty"`
	// FileGone says that a log shipper does not have both log files open, under their names.
	FileGone bool `json:"file_gone,omitempty"`
	// Detached says that a Docker logger has no connection to the engine.
	Detached bool `json:"detached,omitempty"`
}

// LimitFaults are what the cgroups of a task's first process show to be wrong.
type LimitFaults struct {
	Frozen bool `json:"frozen,omitempty"`
	// Outside says that its memory is not counted in a cgroup of a task or a container.
	Outside bool `json:"outside,omitempty"`
	// Unlimited says that it is, and that the cgroup has no limit.
	Unlimited bool `json:"unlimited,omitempty"`
	// OldLayout, set with one of those two, says that its cgroups are named as before Nomad 1.7.
	OldLayout bool `json:"old_layout,omitempty"`
	// LacksCores says that its cpuset lacks a core that is reserved for it.
	LacksCores bool `json:"lacks_cores,omitempty"`
}

// StoredPID says which process has a PID from state.db now.
type StoredPID struct {
	AllocID string   `json:"alloc_id"`
	Task    string   `json:"task"`
	Role    Role     `json:"role"`
	PID     int      `json:"pid"`
	State   PIDState `json:"state"`
	Comm    string   `json:"comm,omitempty"`
	// Suspended says that a signal has stopped what holds it.
	Suspended bool `json:"suspended,omitempty"`
}

// PIDState is the verdict on a [StoredPID].
type PIDState string

const (
	// PIDGone means nothing, or a zombie.
	PIDGone PIDState = "gone"
	// PIDExpected means a process of that allocation.
	PIDExpected PIDState = "expected"
	// PIDOther means an unrelated process or thread.
	PIDOther PIDState = "other"
	// PIDUnknown means that it could not be read.
	PIDUnknown PIDState = "unknown"
)

var reattached = map[Role]boltstate.PIDRole{
	RoleExecutor:     boltstate.PIDExecutor,
	RoleLogShipper:   boltstate.PIDLogmon,
	RoleDockerLogger: boltstate.PIDDockerLogger,
	RoleDriverPlugin: boltstate.PIDDriverPlugin,
	RoleDevicePlugin: boltstate.PIDDevicePlugin,
}

// Reattached names the record of a process that an agent kills if its socket does not answer. It is empty for any other.
func (p StoredPID) Reattached() boltstate.PIDRole { return reattached[p.Role] }

// TaskProcesses returns the processes that count as its tasks, or as one
// task if name is given. Executors and log shippers do not count.
func (a *Alloc) TaskProcesses(name string) []Process {
	var found []Process
	for _, p := range a.Processes {
		if p.Role == RoleTask && (name == "" || p.Task == name) {
			found = append(found, p)
		}
	}
	return found
}

// ProcessesOf returns the processes that Nomad started for a task in one role, such as its executors or log shippers.
func (a *Alloc) ProcessesOf(task string, role Role) (found []Process) {
	for _, p := range a.Processes {
		if p.Strong && p.Task == task && p.Role == role {
			found = append(found, p)
		}
	}
	return found
}

// Executor returns the live executor that a task's handle names.
func (a *Alloc) Executor(task string) (Process, bool) {
	executors := a.ProcessesOf(task, RoleExecutor)
	if i := slices.IndexFunc(executors, a.HandleLeadsTo); i >= 0 {
		return executors[i], true
	}
	return Process{}, false
}

// Intruders are the processes that count as its tasks though Nomad did not start them,
// such as a shell in its directory.
func (a *Alloc) Intruders() []Process {
	return slices.DeleteFunc(a.TaskProcesses(""), func(p Process) bool { return p.Strong })
}

// Stoppable reports whether all that is alive of it can be seen, and was started by Nomad.
func (a *Alloc) Stoppable() bool {
	return a.BlindSpot() == "" && len(a.Intruders()) == 0 && len(a.OwnContainers("")) == len(a.TaskContainers(""))
}
