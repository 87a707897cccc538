package node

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
