package boltstate

// Edit is one change to a state.db, as data. Make one with a constructor and
// pass it to File.Apply. Applying an edit twice is the same as applying it
// once, and an edit of an allocation that is not there does nothing, so the
// edits of one plan cannot trip over each other's prunes.
type Edit struct {
	Op      Op     `json:"op"`
	AllocID string `json:"alloc_id,omitempty"`
	Task    string `json:"task,omitempty"`

	Path    Path           `json:"path,omitempty"`
	State   string         `json:"state,omitempty"`
	Role    PIDRole        `json:"role,omitempty"`
	Schema  int            `json:"schema,omitempty"`
	Network *NetworkStatus `json:"network,omitempty"`
	Live    *LiveTask      `json:"live,omitempty"`
	Shipper Plugin         `json:"shipper,omitzero"`
	// PID is the argument of NeutralizeIfStill.
	PID int `json:"pid,omitempty"`
	// Keys are those of WriteNodeMeta.
	Keys []string `json:"keys,omitempty"`
	// ButBlocks is the argument of RerunSecretHooks.
	ButBlocks bool `json:"but_blocks,omitempty"`
	// Filled is the argument of KeepTaskFiles.
	Filled bool `json:"filled,omitempty"`

	// secret is what the servers gave: a record, a token or metadata. It stays out of the JSON form,
	// so such an edit that has been through JSON names its paths but cannot be applied.
	secret []byte
}

// Op is the kind of an Edit.
type Op string

// The kinds of edit, one for each constructor.
const (
	OpPrune              Op = "prune"
	OpDelete             Op = "delete"
	OpRemoveServices     Op = "remove-nomad-services"
	OpDeferServices      Op = "defer-nomad-services"
	OpMarkStopped        Op = "mark-stopped"
	OpWriteAlloc         Op = "write-alloc"
	OpSetTaskState       Op = "set-task-state"
	OpWriteHandle        Op = "write-handle"
	OpWriteLogShipper    Op = "write-log-shipper"
	OpWriteNetworkStatus Op = "write-network-status"
	OpResetTaskDir       Op = "reset-task-dir"
	OpRerunSecretHooks   Op = "rerun-secret-hooks"
	OpRefetchSecrets     Op = "refetch-secrets"
	OpKeepTaskFiles      Op = "keep-task-files"
	OpNeutralizePID      Op = "neutralize-pid"
	OpMendTimes          Op = "mend-times"
	OpPutVersion         Op = "put-version"
	OpPutNodeToken       Op = "put-node-token"
	OpWriteHostVolume    Op = "write-host-volume"
	OpWriteNodeMeta      Op = "write-node-meta"
)

// PIDRole picks one of the PIDs stored for a task.
type PIDRole string

// The stored PIDs.
const (
	PIDExecutor     PIDRole = "executor"
	PIDTask         PIDRole = "task"
	PIDLogmon       PIDRole = "logmon"
	PIDDockerLogger PIDRole = "docker-logger"
	// These two are the agent's own. Give no allocation, and the plugin's name for the task's.
	PIDDriverPlugin PIDRole = "driver-plugin"
	PIDDevicePlugin PIDRole = "device-plugin"
)

// LiveTask is what it takes to rebuild the handle of a task that has started.
type LiveTask struct {
	// ContainerID is set for a Docker task, and DockerLogger if its log helper is alive.
	ContainerID  string `json:"container_id,omitempty"`
	DockerLogger Plugin `json:"docker_logger,omitzero"`
	// Executor is set for a task that runs under one, and TaskPID unless that has exited.
	Executor Plugin `json:"executor,omitzero"`
	TaskPID  int    `json:"task_pid,omitempty"`

	// ByName is set for a task whose driver takes over a running container by its name, as Podman's
	// does. The task is left with no handle, and needs no other field. Store it as pending.
	ByName bool `json:"by_name,omitempty"`

	// AllocDir is the allocation's own directory, ending in its ID.
	AllocDir  string `json:"alloc_dir"`
	JobID     string `json:"job_id,omitempty"`
	Group     string `json:"group,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// NetnsPath and SandboxContainerID are set if the group has a namespace.
	NetnsPath          string `json:"netns_path,omitempty"`
	SandboxContainerID string `json:"sandbox_container_id,omitempty"`

	// SharedCpuset is the cgroup whose cores Docker's driver keeps the container on. It is empty for a task with cores of its own.
	SharedCpuset string `json:"shared_cpuset,omitempty"`
	// Network is set for a Docker task.
	Network *DriverNetwork `json:"network,omitempty"`
	// NoLogs says that the job has the task's logs disabled.
	NoLogs bool `json:"no_logs,omitempty"`
}

// DriverNetwork is what a driver tells the agent of a task's own network.
type DriverNetwork struct {
	IP string `json:"ip,omitempty"`
	// AutoAdvertise has the task's services registered at IP, and not at the host's address.
	AutoAdvertise bool           `json:"auto_advertise,omitempty"`
	PortMap       map[string]int `json:"port_map,omitempty"`
}

// Prune deletes an allocation's bucket and its check results.
func Prune(allocID string) Edit { return Edit{Op: OpPrune, AllocID: allocID} }

// Delete deletes one record, or one bucket with all that is in it.
func Delete(path Path) Edit { return Edit{Op: OpDelete, Path: path} }

// RemoveNomadServices takes the Nomad-provider services out of the stored
// job, for the allocation's own group and its tasks.
func RemoveNomadServices(allocID string) Edit {
	return Edit{Op: OpRemoveServices, AllocID: allocID}
}

// DeferServices lets the agent restore an allocation with no server, and register
// its Nomad services once it reaches one. It takes them out of the stored job,
// deletes their check results, keeps the allocation from being judged healthy
// without them, and lowers AllocModifyIndex so that the agent fetches the real
// job again. Until then Alloc.DeferredServices names them. It does nothing to an
// allocation that has none. It must come after a WriteAlloc, which undoes it.
func DeferServices(allocID string) Edit { return Edit{Op: OpDeferServices, AllocID: allocID} }

// MarkStopped sets the desired status to stop and every task to dead. Task
// handles stay.
func MarkStopped(allocID string) Edit { return Edit{Op: OpMarkStopped, AllocID: allocID} }

// WriteAlloc stores the server's copy of an allocation, as returned by
// GET /v1/allocation/ID, with AllocModifyIndex 1 so that the agent fetches it
// again. It creates the bucket if need be and leaves its other records alone.
// Nomad restores an allocation only if one of its tasks has a record, so
// follow it with SetTaskState where none has.
func WriteAlloc(allocID string, serverJSON []byte) Edit {
	return Edit{Op: OpWriteAlloc, AllocID: allocID, secret: serverJSON}
}

// SetTaskState sets a task to TaskPending, TaskRunning or TaskDead. An absent
// or undecodable task_state starts from the copy in the stored allocation, and
// such a local_state becomes an empty one. A handle that decodes is kept.
func SetTaskState(allocID, task, state string) Edit {
	return Edit{Op: OpSetTaskState, AllocID: allocID, Task: task, State: state}
}

// WriteHandle gives a task a handle for its container or executor, unless it has
// a sound one for that already, and notes that its directory is built and
// filled. It does not set the task's state.
func WriteHandle(allocID, task string, live LiveTask) Edit {
	return Edit{Op: OpWriteHandle, AllocID: allocID, Task: task, Live: &live}
}

// WriteLogShipper makes the agent attach to this log shipper, and end it with the task.
func WriteLogShipper(allocID, task string, shipper Plugin) Edit {
	return Edit{Op: OpWriteLogShipper, AllocID: allocID, Task: task, Shipper: shipper}
}

// WriteNetworkStatus sets an allocation's interface and addresses. A new record
// takes its DNS settings from the stored allocation, if that has the same address.
func WriteNetworkStatus(allocID string, status NetworkStatus) Edit {
	return Edit{Op: OpWriteNetworkStatus, AllocID: allocID, Network: &status}
}

// ResetTaskDir makes the agent build a task's directory again, and run the
// hooks that filled it.
func ResetTaskDir(allocID, task string) Edit {
	return Edit{Op: OpResetTaskDir, AllocID: allocID, Task: task}
}

// KeepTaskFiles notes that a task's directory is built, so that the agent does not build it again. If it is
// filled too, the agent does not fetch its artifacts again. It must follow SetTaskState.
func KeepTaskFiles(allocID, task string, filled bool) Edit {
	return Edit{Op: OpKeepTaskFiles, AllocID: allocID, Task: task, Filled: filled}
}

// NeutralizePID replaces one stored PID with a number that no process can
// have. The handle stays, so the task still waits for the server's word.
func NeutralizePID(allocID, task string, role PIDRole) Edit {
	return Edit{Op: OpNeutralizePID, AllocID: allocID, Task: task, Role: role}
}

// NeutralizeIfStill is NeutralizePID for a PID that was judged by its number. It leaves
// another that a task has been given since, as by a WriteHandle of the same plan.
func NeutralizeIfStill(allocID, task string, role PIDRole, pid int) Edit {
	return Edit{Op: OpNeutralizePID, AllocID: allocID, Task: task, Role: role, PID: pid}
}

// MendTimes replaces each time that JSON cannot encode in one of an allocation's WildTimes. A task's are taken from its events.
func MendTimes(path Path) Edit { return Edit{Op: OpMendTimes, AllocID: path[1], Path: path} }

// PutVersion writes meta/version, which must be 2 or 3.
func PutVersion(schema int) Edit { return Edit{Op: OpPutVersion, Schema: schema} }

// PutNodeToken stores the node's identity token.
func PutNodeToken(token string) Edit { return Edit{Op: OpPutNodeToken, secret: []byte(token)} }

// Paths returns the records and buckets outside which the edit changes
// nothing, except to create the buckets above them. The path
// check_results/ALLOC_ stands for every key with that prefix, here and in
// File.RestorePaths.
func (e Edit) Paths() []Path {
	if bucket := pluginBuckets[e.Role]; e.Op == OpNeutralizePID && bucket != "" {
		return []Path{{bucket, "plugin_state"}}
	}
	alloc := AllocPath(e.AllocID)
	task := taskPath(e.AllocID, e.Task)
	switch e.Op {
	case OpPrune:
		return []Path{alloc, {bucketChecks, e.AllocID + "_"}}
	case OpDelete, OpMendTimes, OpWriteHostVolume, OpWriteNodeMeta:
		return []Path{e.Path}
	case OpRemoveServices, OpWriteAlloc:
		return []Path{alloc.child(keyAlloc)}
	case OpDeferServices:
		return []Path{alloc.child(keyAlloc), {bucketChecks, e.AllocID + "_"}}
	case OpPutNodeToken:
		return []Path{IdentityPath()}
	case OpMarkStopped:
		return []Path{alloc}
	case OpSetTaskState:
		return []Path{task.child(keyTaskState), task.child(keyLocalState)}
	case OpWriteHandle, OpWriteLogShipper, OpResetTaskDir, OpRerunSecretHooks, OpRefetchSecrets, OpKeepTaskFiles, OpNeutralizePID:
		return []Path{task.child(keyLocalState)}
	case OpWriteNetworkStatus:
		return []Path{alloc.child(keyNetwork)}
	case OpPutVersion:
		return []Path{{bucketMeta, keyVersion}}
	}
	return nil
}
