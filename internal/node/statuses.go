package node

// ClientStatus is an allocation's status as its client reports it, or as the
// servers set it for a client that is away.
type ClientStatus string

// The client statuses.
const (
	Pending  ClientStatus = "pending"
	Running  ClientStatus = "running"
	Complete ClientStatus = "complete"
	Failed   ClientStatus = "failed"
	Lost     ClientStatus = "lost"
	// StatusUnknown is that of an allocation whose node is disconnected.
	StatusUnknown ClientStatus = "unknown"
)

// IsResult reports whether the status is an ending that only the client can tell of.
func (s ClientStatus) IsResult() bool { return s == Complete || s == Failed }

// DesiredStatus is what the scheduler wants of an allocation.
type DesiredStatus string

// DesiredRun is the one desired status under which an allocation should run.
const DesiredRun DesiredStatus = "run"

// JobType is the scheduler that a job uses.
type JobType string

// The tasks of service and system jobs are meant to keep running. Every other type is batch work.
const (
	ServiceJob  JobType = "service"
	SystemJob   JobType = "system"
	SysbatchJob JobType = "sysbatch"
)

// NodeStatus is the servers' word for whether they hear from a node.
type NodeStatus string

const (
	// NodeReady is the status of a node whose heartbeats arrive.
	NodeReady NodeStatus = "ready"
	// NodeDown is that of a node whose allocations the servers have given up.
	NodeDown NodeStatus = "down"
)

// TaskState is boltstate.TaskPending, TaskRunning or TaskDead.
type TaskState string

// Lifecycle is a task's lifecycle hook.
type Lifecycle string

// The lifecycle hooks that the checks tell apart.
const (
	MainTask Lifecycle = ""
	Prestart Lifecycle = "prestart"
	Poststop Lifecycle = "poststop"
)

// CheckStatus is the status of a Consul check.
type CheckStatus string

// Critical is the status of a Consul check that fails.
const Critical CheckStatus = "critical"

// Ending is why a task stopped or did not start. It is empty if that is not known.
type Ending string

// The endings.
const (
	// EndingExit is an exit code or a signal, after the task had started.
	EndingExit              Ending = "exit"
	EndingAddressReserved   Ending = "address-reserved"
	EndingNetworkUnrecorded Ending = "network-unrecorded"
	EndingBridge            Ending = "bridge"
	EndingServices          Ending = "services"
	EndingNetwork           Ending = "network"
	EndingCSI               Ending = "csi"
	EndingNoServers         Ending = "no-servers"
	// EndingVault is a task that could not get its Vault token or secrets.
	EndingVault Ending = "vault"
	// EndingConsul is a task that failed for want of Consul: at a login, in a template or as a sidecar.
	EndingConsul Ending = "consul"
	// EndingSetup is any other failure before the task started.
	EndingSetup Ending = "setup"
)
