package node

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
