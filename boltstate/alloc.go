package boltstate

import (
	"slices"
	"time"
)

// Alloc is one allocation's bucket.
type Alloc struct {
	// ID is the name of the bucket.
	ID string `json:"id"`
	// Usable is false if the alloc record is missing, undecodable, nil, has
	// another ID or lacks its job or group. The fields that come from it may
	// then be empty, and Tasks lists the task buckets.
	Usable bool   `json:"usable"`
	Origin Origin `json:"origin"`
	// Reachable is true if the newest transaction still has the bucket, even
	// if damage took what was in it. Otherwise the whole allocation is salvage.
	Reachable bool `json:"reachable"`
	// Salvaged lists the records that Rebuild writes only if told to keep this
	// allocation. The other fields show the allocation with them in place.
	Salvaged []Path `json:"salvaged,omitempty"`

	Namespace          string `json:"namespace,omitempty"`
	Name               string `json:"name,omitempty"`
	NodeID             string `json:"node_id,omitempty"`
	JobID              string `json:"job_id,omitempty"`
	JobType            string `json:"job_type,omitempty"`
	JobStop            bool   `json:"job_stop,omitempty"`
	JobVersion         uint64 `json:"job_version,omitempty"`
	Region             string `json:"region,omitempty"`
	Group              string `json:"group,omitempty"`
	DeploymentID       string `json:"deployment_id,omitempty"`
	PreviousAllocation string `json:"previous_allocation,omitempty"`
	NextAllocation     string `json:"next_allocation,omitempty"`
	DesiredStatus      string `json:"desired_status,omitempty"`
	// StoredClientStatus is the server's view at the last fetch, which is
	// usually out of date. See LocalStatus.
	StoredClientStatus string    `json:"stored_client_status,omitempty"`
	CreateIndex        uint64    `json:"create_index,omitempty"`
	ModifyIndex        uint64    `json:"modify_index,omitempty"`
	AllocModifyIndex   uint64    `json:"alloc_modify_index,omitempty"`
	CreateTime         time.Time `json:"create_time,omitzero"`
	ModifyTime         time.Time `json:"modify_time,omitzero"`

	// HasPayload is true if the job was dispatched with one. It is not in the JSON form.
	HasPayload bool `json:"-"`
	// NodesAvailable is how many nodes the scheduler could choose from when it placed the allocation.
	NodesAvailable int `json:"nodes_available,omitempty"`
	// ConsulTokens are stored from Nomad 1.10.5.
	ConsulTokens []ConsulToken `json:"consul_tokens,omitempty"`
	// ConsulLogins has one for each Consul identity of the group's services and tasks.
	ConsulLogins []ConsulLogin `json:"consul_logins,omitempty"`

	// NetworkMode is that of the group's first network: "", "host", "bridge",
	// "none" or "cni/NAME".
	NetworkMode string `json:"network_mode,omitempty"`
	Ports       []Port `json:"ports,omitempty"`
	// Services are those of the group and its tasks, before interpolation.
	Services []Service `json:"services,omitempty"`
	// DeferredServices has the sorted names of the services that DeferServices took out
	// of Services, until the agent fetches the real job. MinHealthyTime stays the real job's.
	DeferredServices []string   `json:"deferred_services,omitempty"`
	Disconnect       Disconnect `json:"disconnect,omitzero"`
	// StickyDisk and MigrateDisk are from the group's ephemeral_disk block.
	StickyDisk  bool `json:"sticky_disk,omitempty"`
	MigrateDisk bool `json:"migrate_disk,omitempty"`
	// ShutdownDelay is the group's. Each task has its own as well.
	ShutdownDelay time.Duration `json:"shutdown_delay,omitempty"`
	// MinHealthyTime and HealthCheck are from the group's update block.
	MinHealthyTime time.Duration `json:"min_healthy_time,omitempty"`
	HealthCheck    string        `json:"health_check,omitempty"`
	// Volumes are the group's volume blocks, by name.
	Volumes []VolumeRequest `json:"volumes,omitempty"`
	// CSIRequested has the names of the group's CSI volume requests.
	CSIRequested []string    `json:"csi_requested,omitempty"`
	CSIMounted   []CSIVolume `json:"csi_mounted,omitempty"`

	// Deploy, Network and Acknowledged are nil if their record is absent,
	// empty or undecodable.
	Deploy       *DeployStatus  `json:"deploy,omitempty"`
	Network      *NetworkStatus `json:"network,omitempty"`
	Acknowledged *Acknowledged  `json:"acknowledged,omitempty"`
	// HasSignedIdentities is true if the alloc_identities record holds any.
	HasSignedIdentities bool `json:"has_signed_identities,omitempty"`
	// NeedsSigningAt is the moment from which a restore fails unless a server signs the
	// allocation's identities. It is zero if that is never, and the Unix epoch if none is
	// stored. It is often in the past, as the agent does not store the tokens that it renews.
	// It does not apply to an allocation that is TerminalAtRestore.
	NeedsSigningAt time.Time `json:"needs_signing_at,omitzero"`

	// ReconnectStub says that the alloc record is the one with no job that the agent writes at a reconnect.
	ReconnectStub bool `json:"reconnect_stub,omitempty"`
	// WildTimes are the records with a time that JSON cannot encode. The fields here have a zero time in its place.
	WildTimes []Path `json:"wild_times,omitempty"`
	// nomadChecks is nil unless the agent will run checks for the allocation.
	nomadChecks *nomadChecks

	// Tasks are those of the group, in the job's order.
	Tasks []Task `json:"tasks,omitempty"`
}

// Port is a host port given to an allocation.
type Port struct {
	Label  string `json:"label"`
	Value  int    `json:"value"`
	To     int    `json:"to,omitempty"`
	HostIP string `json:"host_ip,omitempty"`
}

// Service is a service block of the stored job.
type Service struct {
	Name string `json:"name"`
	// Provider is "nomad" or "consul", never empty.
	Provider string `json:"provider"`
	// Task is the task whose block holds the service; "" for a group service.
	Task      string `json:"task,omitempty"`
	PortLabel string `json:"port_label,omitempty"`
	// AddressMode is empty for auto. SetsAddress says that the job gives the address itself.
	AddressMode string `json:"address_mode,omitempty"`
	SetsAddress bool   `json:"sets_address,omitempty"`
	// HasSidecar says that it is registered with a Connect sidecar proxy.
	HasSidecar bool `json:"has_sidecar,omitempty"`
	Checks     int  `json:"checks,omitempty"`
	// IgnoredChecks counts those of Checks that have on_update = "ignore".
	IgnoredChecks int `json:"ignored_checks,omitempty"`
	// ConsulNamespace and ConsulCluster are empty unless the job names them.
	ConsulNamespace string `json:"consul_namespace,omitempty"`
	ConsulCluster   string `json:"consul_cluster,omitempty"`
	// Identity is the name of its workload identity, if it has one. It is not in the JSON form.
	Identity string `json:"-"`
}

// Disconnect merges a group's disconnect block with the older settings that
// it replaced. A zero duration means that the setting is off.
type Disconnect struct {
	LostAfter         time.Duration `json:"lost_after,omitempty"`
	StopOnClientAfter time.Duration `json:"stop_on_client_after,omitempty"`
	// Replace is nil if the job does not say, which Nomad takes as true.
	Replace   *bool  `json:"replace,omitempty"`
	Reconcile string `json:"reconcile,omitempty"`
	// OlderForm says that the group has the older settings, and no lost_after. NeverRescheduled says that its
	// reschedule block allows no attempt, which is what keeps such a group from being replaced meanwhile.
	OlderForm        bool `json:"older_form,omitempty"`
	NeverRescheduled bool `json:"never_rescheduled,omitempty"`
}

// CSIPlugin is what decides whether a CSI plugin's task is back in time after a reboot.
type CSIPlugin struct {
	HealthTimeout time.Duration `json:"health_timeout,omitempty"`
	RestartDelay  time.Duration `json:"restart_delay,omitempty"`
}

// VolumeRequest is a volume block of the stored job.
type VolumeRequest struct {
	Name string `json:"name"`
	// Type is "host" or "csi", and Source is the volume's name or ID.
	Type     string `json:"type"`
	Source   string `json:"source"`
	ReadOnly bool   `json:"read_only,omitempty"`
}

// CSIVolume is a volume that the client has claimed for an allocation.
type CSIVolume struct {
	Request  string `json:"request"`
	VolumeID string `json:"volume_id,omitempty"`
	PluginID string `json:"plugin_id,omitempty"`
	// Source is the mount point on the host; "" if it was not mounted yet.
	Source string `json:"source,omitempty"`
}

// DeployStatus is the client's verdict on an allocation's health.
type DeployStatus struct {
	// Healthy is nil while there is no verdict.
	Healthy   *bool     `json:"healthy,omitempty"`
	Timestamp time.Time `json:"timestamp,omitzero"`
	Canary    bool      `json:"canary,omitempty"`
}

// NetworkStatus is the address of an allocation's network namespace. Nomad
// also stores an empty one for allocations that have no namespace.
type NetworkStatus struct {
	Interface   string `json:"interface,omitempty"`
	Address     string `json:"address,omitempty"`
	AddressIPv6 string `json:"address_ipv6,omitempty"`
}

// Acknowledged is the last update that a server accepted from this client.
type Acknowledged struct {
	ClientStatus string `json:"client_status"`
}

// The values of Task.State.
const (
	TaskPending = "pending"
	TaskRunning = "running"
	TaskDead    = "dead"
)

// Task is one task of an allocation.
type Task struct {
	Name string `json:"name"`
	// Driver is from the job. With no usable job it is "docker" if the handle
	// names a container, and otherwise empty.
	Driver string `json:"driver,omitempty"`
	// Hook is "prestart", "poststart", "poststop", or "" for a main task.
	Hook         string `json:"hook,omitempty"`
	Sidecar      bool   `json:"sidecar,omitempty"`
	HasTemplates bool   `json:"has_templates,omitempty"`
	HasVault     bool   `json:"has_vault,omitempty"`
	Leader       bool   `json:"leader,omitempty"`
	HasDevices   bool   `json:"has_devices,omitempty"`
	// HasScriptCheck is true if a script check of the task or the group runs in it.
	HasScriptCheck bool `json:"has_script_check,omitempty"`
	// RunsScripts is true if a template has change_mode = "script".
	RunsScripts bool `json:"runs_scripts,omitempty"`
	// IsCSIPlugin is true if the task has a csi_plugin block.
	IsCSIPlugin bool      `json:"is_csi_plugin,omitempty"`
	CSIPlugin   CSIPlugin `json:"csi_plugin,omitzero"`
	// NeverRestarts is true if its restart policy allows no attempt, so that any failure is final.
	NeverRestarts bool `json:"never_restarts,omitempty"`
	// ShutdownDelay and then KillTimeout are how long the task may take to stop.
	ShutdownDelay time.Duration `json:"shutdown_delay,omitempty"`
	KillTimeout   time.Duration `json:"kill_timeout,omitempty"`
	// HasIdentities is true if the task has identities besides the default.
	HasIdentities bool `json:"has_identities,omitempty"`
	// HasSecrets is true if the task has a secret block.
	HasSecrets bool `json:"has_secrets,omitempty"`
	// SecretProviders has "nomad", "vault" or "plugin" for each such block.
	SecretProviders []string `json:"secret_providers,omitempty"`
	// SecretsRead is true if its record has the agent skip those blocks, as before Nomad 2.0.5.
	SecretsRead bool `json:"secrets_read,omitempty"`
	// ConnectTokenWritten is true if its record has the agent skip writing its Connect service's Consul token to secrets/.
	ConnectTokenWritten bool `json:"connect_token_written,omitempty"`
	// ConsulCluster is empty unless the task or its group names one.
	ConsulCluster string `json:"consul_cluster,omitempty"`
	Envoy         Envoy  `json:"envoy,omitzero"`
	// VaultCluster is the cluster of the vault block: "default" if it names none, and "" with no block.
	VaultCluster string `json:"vault_cluster,omitempty"`
	// VaultNeverRestarts says that the block has another change_mode than restart, or lets its token expire.
	VaultNeverRestarts bool `json:"vault_never_restarts,omitempty"`
	// These three are true if a template calls a function that asks that system. Until [Task.ReadTemplateFiles]
	// has seen it, a source file may ask any of them, but Vault only if the task has a vault block.
	TemplatesAskNomad  bool `json:"templates_ask_nomad,omitempty"`
	TemplatesAskVault  bool `json:"templates_ask_vault,omitempty"`
	TemplatesAskConsul bool `json:"templates_ask_consul,omitempty"`
	// TemplateFiles is nil unless a template has a source file. It is not in the JSON form.
	TemplateFiles *TemplateFiles `json:"-"`
	// FetchesSecrets is true if an artifact goes to the secrets folder, which a reboot empties.
	FetchesSecrets bool `json:"fetches_secrets,omitempty"`
	// WillFetch is true if it has such an artifact, and its record has the agent fetch that at the next start.
	WillFetch bool `json:"will_fetch,omitempty"`
	// NoMemoryLimit is true if the job sets memory_max to -1.
	NoMemoryLimit bool `json:"no_memory_limit,omitempty"`
	// SecretsMB is the size of that folder's tmpfs, or 0 for Nomad's default.
	SecretsMB int `json:"secrets_mb,omitempty"`
	// SecretFiles are the templates that go there, by their path in the task's directory.
	// They are the job's own text, and so are not in the JSON form.
	SecretFiles []string `json:"-"`
	// Given holds the job's own text too.
	Given Given `json:"-"`

	// HasTaskState and HasLocalState are true if the record exists and decodes.
	HasTaskState  bool `json:"has_task_state"`
	HasLocalState bool `json:"has_local_state"`

	// State and the fields down to Events are from task_state or, as in Nomad,
	// from the stored allocation if that is absent. With neither, State is
	// TaskPending.
	State       string    `json:"state"`
	Failed      bool      `json:"failed,omitempty"`
	Restarts    uint64    `json:"restarts,omitempty"`
	StartedAt   time.Time `json:"started_at,omitzero"`
	FinishedAt  time.Time `json:"finished_at,omitzero"`
	LastRestart time.Time `json:"last_restart,omitzero"`
	Events      []Event   `json:"events,omitempty"`

	// OwnAddress is the address that its driver gave it at its last start, outside the group's network.
	// Advertised says that its services are registered there, unless they have an address_mode.
	OwnAddress string `json:"own_address,omitempty"`
	Advertised bool   `json:"advertised,omitempty"`

	RunComplete bool `json:"run_complete,omitempty"`
	// DirBuilt is true if Nomad will not build the task's directory again.
	DirBuilt bool    `json:"dir_built,omitempty"`
	Logmon   Plugin  `json:"logmon,omitzero"`
	Handle   *Handle `json:"handle,omitempty"`
}

// Event is a task event without its messages.
type Event struct {
	Type      string    `json:"type"`
	Time      time.Time `json:"time,omitzero"`
	ExitCode  int       `json:"exit_code,omitempty"`
	Signal    int       `json:"signal,omitempty"`
	FailsTask bool      `json:"fails_task,omitempty"`
	// Delay is how long a restart waits.
	Delay time.Duration `json:"delay,omitempty"`
}

// Plugin is a helper process that the agent reattaches to. PID is 0 if none
// is stored, or if NeutralizePID has replaced it.
type Plugin struct {
	PID    int    `json:"pid,omitempty"`
	Socket string `json:"socket,omitempty"`
}

// Handle is what a driver needs to find a task again. Nomad never clears it,
// so a dead task's handle is stale.
type Handle struct {
	// ID is "ALLOC/TASK/SUFFIX", new at each start of the task.
	ID string `json:"id"`
	// AllocDir is the allocation's own directory.
	AllocDir           string `json:"alloc_dir,omitempty"`
	NetnsPath          string `json:"netns_path,omitempty"`
	SandboxContainerID string `json:"sandbox_container_id,omitempty"`
	// HostsAddress is the allocation's address as written to /etc/hosts. The
	// handle of a raw_exec task may lack it.
	HostsAddress string `json:"hosts_address,omitempty"`

	// Mounts and Devices are what the agent had the driver put in the task. They hold
	// the job's own text, and so are not in the JSON form.
	Mounts, Devices []Bind `json:"-"`

	// Executor and TaskPID are set by raw_exec, exec, java and qemu.
	Executor Plugin `json:"executor,omitzero"`
	TaskPID  int    `json:"task_pid,omitempty"`

	ContainerID  string `json:"container_id,omitempty"`
	DockerLogger Plugin `json:"docker_logger,omitzero"`
}

// Task returns the task with this name, or nil. The allocation may be nil.
func (a *Alloc) Task(name string) *Task {
	if a == nil {
		return nil
	}
	i := slices.IndexFunc(a.Tasks, func(t Task) bool { return t.Name == name })
	if i < 0 {
		return nil
	}
	return &a.Tasks[i]
}

// LocalStatus derives the client status from the task states, as the agent
// does: "failed", "running", "pending" or "complete". With no task it is
// "pending".
func (a *Alloc) LocalStatus() string {
	var running, pending, dead bool
	for i := range a.Tasks {
		switch t := &a.Tasks[i]; t.State {
		case TaskRunning:
			running = true
		case TaskDead:
			if t.Failed {
				return "failed"
			}
			dead = true
		case TaskPending:
			pending = true
		}
	}
	switch {
	case running:
		return "running"
	case dead && !pending:
		return "complete"
	}
	return "pending"
}

// WillRestore reports whether a starting agent sets the allocation up and runs it.
func (a *Alloc) WillRestore() bool { return a.Usable && !a.TerminalAtRestore() }

// TerminalAtRestore reports whether a starting agent treats the allocation as
// finished, and so runs neither its setup hooks nor its tasks.
func (a *Alloc) TerminalAtRestore() bool {
	if a.DesiredStatus == "stop" || a.DesiredStatus == "evict" {
		return true
	}
	switch a.StoredClientStatus {
	case "complete", "failed", "lost":
		return true
	}
	local := a.LocalStatus()
	return local == "complete" || local == "failed"
}
