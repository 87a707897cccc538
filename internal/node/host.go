package node

import (
	"strings"
	"time"
)

// Host is what the host showed. It holds no command line, environment or other secret.
// A list may be incomplete unless its source is [ReadOK] or [ReadAbsent].
type Host struct {
	Hostname string       `json:"hostname,omitempty"`
	BootID   string       `json:"boot_id,omitempty"`
	Sources  HostReadings `json:"sources"`

	// From Sources.Processes.
	Processes  []Process   `json:"processes,omitempty"`
	StoredPIDs []StoredPID `json:"stored_pids,omitempty"`
	Agents     []Agent     `json:"agents,omitempty"`
	// ContainerRuntime says that dockerd or a shim of one of its containers is running.
	ContainerRuntime bool `json:"container_runtime,omitempty"`
	// Shimmed are the IDs of the containers that have a shim of containerd's, as each running one of Docker's does. ShimsKnown says that there is no other.
	Shimmed    []string `json:"shimmed,omitempty"`
	ShimsKnown bool     `json:"shims_known,omitempty"`
	// ContainerMonitor says that a conmon is running, as one does beside each container of any Podman.
	ContainerMonitor bool `json:"container_monitor,omitempty"`
	// CgroupsV1 says that some process has a cpuset of that version.
	CgroupsV1 bool `json:"cgroups_v1,omitempty"`

	// From Sources.Docker and Sources.Podman.
	Containers []Container `json:"containers,omitempty"`

	// From Sources.Namespaces.
	Namespaces []Namespace `json:"namespaces,omitempty"`
	// OtherNamespaces are all the rest that have an interface or could not be read, the host's own
	// among them. They have no AllocID, and the list is whole only with Sources.Processes.
	OtherNamespaces []Namespace `json:"other_namespaces,omitempty"`
	// NetNS is the ID of the host's own network namespace.
	NetNS string `json:"netns,omitempty"`

	// Own is nil if it could not be read.
	Own *OwnNetwork `json:"own_network,omitempty"`

	// From Sources.CNI.
	Networks     []CNINetwork   `json:"networks,omitempty"`
	Reservations []Reservation  `json:"reservations,omitempty"`
	Results      []CachedResult `json:"cached_results,omitempty"`
	// UnreadNetworks are definitions that could not be read. Their networks are missing from Networks.
	UnreadNetworks []UnreadableFile `json:"unread_networks,omitempty"`
	// BridgePlugins are the releases of the installed bridge plugins. They are read only if [Host.LacksCNIFiles].
	BridgePlugins []string `json:"bridge_plugins,omitempty"`

	// From Sources.Firewall.
	RuleGroups []RuleGroup `json:"rule_groups,omitempty"`
	// IdleChains are shared chains that traffic no longer reaches, or that have lost Nomad's own rule.
	IdleChains []Chain     `json:"idle_chains,omitempty"`
	Diversions []Diversion `json:"diversions,omitempty"`

	// From Sources.Directories; their mounts from Sources.Mounts.
	AllocDir    AllocDirState `json:"alloc_dir"`
	Directories []Directory   `json:"directories,omitempty"`
	// TaskDirs is empty if TaskDirsUnread is set. Cgroups may be incomplete, so nothing follows from their absence.
	TaskDirs       []TaskDir `json:"task_dirs,omitempty"`
	TaskDirsUnread bool      `json:"task_dirs_unread,omitempty"`
	Cgroups        []Cgroup  `json:"cgroups,omitempty"`
	// Losses has the running tasks that lack something. Nothing follows from a task's absence.
	Losses []TaskLosses `json:"losses,omitempty"`
	// Neighbours are the sorted IDs of allocations with a directory or a mount of another
	// client's, as far as those could be found.
	Neighbours []string `json:"neighbours,omitempty"`

	// DataDisk and AllocDisk hold the data directory and alloc_dir. They may be one filesystem.
	DataDisk  Disk `json:"data_disk,omitzero"`
	AllocDisk Disk `json:"alloc_disk,omitzero"`
}

// Disk is the size of a filesystem, in bytes. It is zero if it is unknown.
type Disk struct {
	// Free is what a task can still write: it leaves out the space that is reserved for root.
	Free  int64 `json:"free"`
	Total int64 `json:"total"`
	// Inodes is zero if there is no limit on them.
	FreeInodes int64 `json:"free_inodes,omitempty"`
	Inodes     int64 `json:"inodes,omitempty"`
	// Device tells one filesystem from another.
	Device uint64 `json:"device,omitempty"`
}

// HostReadings says how far each part of [Host] can be trusted.
type HostReadings struct {
	Processes   Reading `json:"processes"`
	Mounts      Reading `json:"mounts"`
	Namespaces  Reading `json:"namespaces"`
	CNI         Reading `json:"cni"`
	Docker      Reading `json:"docker"`
	Podman      Reading `json:"podman,omitzero"`
	Firewall    Reading `json:"firewall"`
	Directories Reading `json:"directories"`
	// DetailsTimedOut is Reading.TimedOut for the facts that belong to none of these, such as the tasks' own directories.
	DetailsTimedOut bool `json:"-"`
}

// Reading is the outcome of reading one kind of evidence.
type Reading struct {
	Status ReadStatus `json:"status"`
	// Detail is why it failed or is absent.
	Detail string `json:"detail,omitempty"`
	// Help is what would let it be read, such as "run as root".
	Help string `json:"help,omitempty"`
	// TimedOut says that it failed because its time ran out, so that a look with more time may do better.
	TimedOut bool `json:"-"`
}

// Known reports whether the source's facts are complete, so that absence from them is proof.
func (s Reading) Known() bool { return s.Status == ReadOK || s.Status == ReadAbsent }

// ReadStatus is the state of a [Reading].
type ReadStatus string

const (
	// ReadOK means that everything was read.
	ReadOK ReadStatus = "ok"
	// ReadFailed means that something could not be read. What is listed is still true.
	ReadFailed ReadStatus = "failed"
	// ReadAbsent means that there is nothing to read. For Docker it means that no runtime
	// is running, so no container is; stopped containers may exist all the same.
	// For Podman it means that nothing shows the agent to use one.
	ReadAbsent ReadStatus = "absent"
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

// StoredPID says what holds a hinted PID now.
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

// Agent is a running "nomad agent". Its paths are absolute.
type Agent struct {
	PID int `json:"pid"`
	// Started is zero if it is not known.
	Started time.Time `json:"started,omitzero"`
	// StartTicks is the same moment, to compare with a Process.
	StartTicks uint64 `json:"start_ticks,omitempty"`
	// StateDB is the client state.db that it has open, if any.
	StateDB  string   `json:"state_db,omitempty"`
	Configs  []string `json:"configs,omitempty"`
	DataDir  string   `json:"data_dir,omitempty"`
	StateDir string   `json:"state_dir,omitempty"`
	// Unreadable says that its open files could not be listed, so StateDB is unknown.
	Unreadable bool `json:"unreadable,omitempty"`
}

// Container is a Docker or Podman container that Nomad made, in any state.
type Container struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	AllocID string `json:"alloc_id"`
	Task    string `json:"task,omitempty"`
	Pause   bool   `json:"pause,omitempty"`
	// Running includes paused and restarting.
	Running     bool   `json:"running"`
	PID         int    `json:"pid,omitempty"`
	SandboxKey  string `json:"sandbox_key,omitempty"`
	NetworkMode string `json:"network_mode,omitempty"`
	// Address is a running container's own IPv4 address, in the Docker network named Network.
	Address string `json:"address,omitempty"`
	Network string `json:"network,omitempty"`
	// AddressIPv6 is its global address in that network.
	AddressIPv6 string       `json:"address_ipv6,omitempty"`
	Net         ContainerNet `json:"net,omitzero"`
	// AllocDir is as in [Process], from the container's mounts. A pause container has none.
	AllocDir string `json:"alloc_dir,omitempty"`
	// Paused says that the engine has frozen it.
	Paused bool `json:"paused,omitempty"`
	// ServesLogs says that its logging driver is one from which the engine can always stream.
	ServesLogs bool `json:"serves_logs,omitempty"`
	// Unmonitored says that it runs under Podman and has lost its conmon.
	Unmonitored bool `json:"unmonitored,omitempty"`
	// Podman is the socket of the Podman that has it. It is empty for a container of Docker's.
	Podman string `json:"podman,omitempty"`
	// Unreadable is why only its name and allocation are certain. TimedOut is as in [Reading].
	Unreadable string `json:"unreadable,omitempty"`
	TimedOut   bool   `json:"-"`
}

// Derived reports whether the container has only Nomad's label, with neither its name nor its
// directory. `docker commit` puts the label, and the task's environment, into the image.
// Podman's driver sets no label by default, so there a name without the directory is not enough.
func (c Container) Derived() bool {
	return c.AllocDir == "" && (c.Podman != "" || !strings.HasSuffix(c.Name, c.AllocID))
}

// AllocDirState describes Host.AllocDir itself.
type AllocDirState struct {
	Exists bool `json:"exists"`
	// Entries counts everything in it, allocation or not.
	Entries int `json:"entries"`
	// Disk is set only if it holds no data: nothing but lost+found and empty directories.
	Disk DiskState `json:"disk,omitempty"`
}

// DirKind says where a [Directory] is.
type DirKind string

const (
	// DirAlloc is ALLOC_DIR/ID.
	DirAlloc DirKind = "alloc"
	// DirAllocMounts is ALLOC_MOUNTS_DIR/ID-TASK.
	DirAllocMounts DirKind = "alloc_mounts"
	// DirCSI is a per-alloc/ID folder of a CSI plugin under StateDir.
	DirCSI DirKind = "csi"
)

// Directory is an entry that is named after an allocation.
type Directory struct {
	Kind    DirKind `json:"kind"`
	Path    string  `json:"path"`
	AllocID string  `json:"alloc_id"`
	// Task is set for DirAllocMounts.
	Task    string `json:"task,omitempty"`
	Symlink bool   `json:"symlink,omitempty"`
	// Empty, set only for DirCSI, says that it holds nothing but unmounted directories.
	Empty bool `json:"empty,omitempty"`
	// Unfamiliar, set only for a DirAlloc with no hint, says that it is a mount point, or has contents
	// but none of the folders that Nomad makes.
	Unfamiliar bool `json:"unfamiliar,omitempty"`
	// Mounts are those at or beneath it.
	Mounts []Mount `json:"mounts,omitempty"`
}

// Mount is a mount at or beneath a [Directory].
type Mount struct {
	Path   string `json:"path"`
	FSType string `json:"fs_type"`
	// Foreign is true for all but the mounts that Nomad makes for every task: a volume, say.
	Foreign bool `json:"foreign,omitempty"`
}
