package node

import "time"

// TaskLosses is what a running task lacks of the things that the agent set up for it.
type TaskLosses struct {
	AllocID string `json:"alloc_id"`
	Task    string `json:"task"`
	// PID is the process whose view was looked at.
	PID  int    `json:"pid"`
	Lost []Loss `json:"lost"`
}

// Loss is one such thing. It holds no path that the job chose.
type Loss struct {
	Of Asset `json:"of"`
	// Name tells it from others of its kind, as each Asset says.
	Name string `json:"name,omitempty"`
	How  Lapse  `json:"how"`
	// In is the folder of AssetFolder that holds a file, if there is one.
	In string `json:"in,omitempty"`
	// Renewed says of the secrets folder that it has a template or a token, which the agent may write again at any time.
	Renewed bool `json:"renewed,omitempty"`
	// Since is set for Expired.
	Since time.Time `json:"since,omitzero"`
}

// Asset is a kind of thing that the agent sets up for a task.
type Asset string

// The assets. The kinds of [boltstate.GivenFile] are assets too, with that file's name.
const (
	// AssetFolder is named by one of the Folder constants, or by a path below the shared folder.
	AssetFolder Asset = "folder"
	// AssetSystemMount is named by its path in the task, such as /proc.
	AssetSystemMount Asset = "system_mount"
	// AssetVolume, AssetCSIVolume and AssetDevice are named by their path on the host.
	AssetVolume    Asset = "volume"
	AssetCSIVolume Asset = "csi_volume"
	AssetDevice    Asset = "device"
	// AssetOtherMount is one that only the task's own mount table tells of, as from a Docker task's config.
	AssetOtherMount Asset = "other_mount"

	// AssetProgram is the file in a chroot from which the task's process was started.
	AssetProgram Asset = "program"

	AssetAPISocket      Asset = "api_socket"
	AssetMeshSocket     Asset = "mesh_socket"
	AssetPluginSocket   Asset = "plugin_socket"
	AssetConsulToken    Asset = "consul_token"
	AssetEnvoyBootstrap Asset = "envoy_bootstrap"
)

// A task's folders.
const (
	// FolderTask is the task's directory itself.
	FolderTask    = "."
	FolderShared  = "alloc"
	FolderData    = "alloc/data"
	FolderLocal   = "local"
	FolderSecrets = "secrets"
	FolderPrivate = "private"
)

// Lapse is how a thing was lost.
type Lapse string

// The ways to lose something. The host is as the agent sees it, which may have a mount namespace of its own.
const (
	// Missing is not on the host.
	Missing Lapse = "missing"
	// Replaced was made or mounted over after the task started.
	Replaced Lapse = "replaced"
	// Deleted is mounted in the task, and was deleted on the host.
	Deleted Lapse = "deleted"
	// Detached is one thing in the task, and another or none on the host.
	Detached Lapse = "detached"
	// OldCopy is a file that is mounted in the task, and has a successor on the host.
	OldCopy Lapse = "old_copy"
	// Unapplied is a template that was rendered after the task started, and should have restarted it.
	Unapplied Lapse = "unapplied"
	// NotInTask is not mounted in the task.
	NotInTask Lapse = "not_in_task"
	// NotOnHost is mounted in the task, and no longer on the host.
	NotOnHost Lapse = "not_on_host"
	// Unmounted is mounted in neither, so both have the bare mount point.
	Unmounted Lapse = "unmounted"
	// Stale is a filesystem that has lost its server or daemon, and Hung one that does not answer.
	Stale Lapse = "stale"
	Hung  Lapse = "hung"
	// ReadOnly is mounted for writing, on a filesystem that has stopped taking writes.
	ReadOnly Lapse = "read_only"
	Expired  Lapse = "expired"
	// TooLong is a socket whose path the kernel does not take.
	TooLong Lapse = "too_long"
)
