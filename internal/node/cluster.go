package node

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
)

// Reach is the outcome of looking for a leader.
type Reach struct {
	// Address is the API or RPC port (rpc://HOST:PORT) that is being asked; empty if there is none.
	Address string `json:"address,omitempty"`
	// Leader says that some server, by any path, answered a consistent read.
	Leader bool `json:"leader,omitempty"`
	// Confirmed says that a starting agent will reach that leader at once,
	// whichever of the servers in its config it picks.
	Confirmed bool `json:"confirmed,omitempty"`
	// Outage is the evidence that the cluster is down, as opposed to merely
	// out of this program's reach.
	Outage string `json:"outage,omitempty"`
	// MayHaveMoved says that the outage rests on refusals alone, while the agent's discovery, which
	// could not be run here, may find other servers that are up.
	MayHaveMoved bool `json:"may_have_moved,omitempty"`
	// Problem is why no API could be used.
	Problem string `json:"problem,omitempty"`
	// Refused says that something did answer, so trying again will not help.
	Refused bool `json:"refused,omitempty"`
	// SecretRefused says that the servers do not accept secret-id. If nothing else
	// could read the node's record, they may also have forgotten the node.
	SecretRefused bool `json:"secret_refused,omitempty"`
}

// Cluster is what the servers said about one node. It holds no secret and no free
// text, apart from ServerAlloc.Copy, which is never serialized.
type Cluster struct {
	// Node is nil if the cluster does not know the node.
	Node *ServerNode `json:"node,omitempty"`
	// ServerVersion is the oldest release among the region's servers, if known.
	ServerVersion string `json:"server_version,omitempty"`
	// Peers are the RPC addresses at which this machine reached the servers.
	Peers []string `json:"peers,omitempty"`
	// OtherAgent says whether an agent elsewhere answers for the node's ID.
	// OtherAgentDetail is how it is known.
	OtherAgent       OtherAgent `json:"other_agent,omitempty"`
	OtherAgentDetail string     `json:"other_agent_detail,omitempty"`
	// Credentials is what they made of the node's own.
	Credentials Credentials `json:"credentials,omitzero"`
	// AllocIndex is the highest Raft index seen on the allocations table.
	AllocIndex uint64 `json:"alloc_index"`

	// Allocs are the node's allocations, and others that were asked for by ID.
	Allocs map[string]*ServerAlloc `json:"allocs,omitempty"`
	// Gone are those that Nomad itself, asked by ID, said it does not have.
	Gone map[string]bool `json:"gone,omitempty"`
	// OtherPool are those, not in state.db, that the servers hide from a node of this one's pool.
	OtherPool []string `json:"other_pool,omitempty"`
	// AllocProblem is why others are in neither map.
	AllocProblem string `json:"alloc_problem,omitempty"`

	// Services are the Nomad registrations on this node. They are complete for
	// ServiceNamespaces, and for the allocations in ServiceAllocs.
	Services          []Registration  `json:"services,omitempty"`
	ServiceNamespaces []string        `json:"service_namespaces,omitempty"`
	ServiceAllocs     map[string]bool `json:"service_allocs,omitempty"`
	ServiceProblem    string          `json:"service_problem,omitempty"`

	// Jobs has only those whose allocations here are in trouble.
	Jobs       []*Job `json:"jobs,omitempty"`
	JobProblem string `json:"job_problem,omitempty"`

	// Volumes are the node's host volumes, as far as the servers told of them.
	Volumes []HostVolume `json:"volumes,omitempty"`
	// GoneVolumes are the IDs, from state.db or the node's record, that Nomad itself said it does not have.
	GoneVolumes []string `json:"gone_volumes,omitempty"`

	// WantsToken is what went unread only because no ACL token was given.
	WantsToken WantsToken `json:"wants_token,omitzero"`
}

// WantsToken lists what the node's own credentials were not allowed to read.
type WantsToken struct {
	// List is the node's allocation list, which the node may read only under the lock.
	List     bool `json:"list,omitempty"`
	Services bool `json:"services,omitempty"`
	Jobs     bool `json:"jobs,omitempty"`
}

// OtherAgent is the outcome of asking whether another agent uses the node's ID.
type OtherAgent string

// The outcomes.
const (
	OtherAgentNone    OtherAgent = "none"
	OtherAgentAnswers OtherAgent = "answers"
	// OtherAgentUnknown means that the servers were asked, and could not say.
	OtherAgentUnknown OtherAgent = "unknown"
	// OtherAgentNotAsked is for a node whose own agent is running, and for a copied directory.
	OtherAgentNotAsked OtherAgent = "not-asked"
)

// Job returns a job that was looked up, or nil.
func (v *Cluster) Job(namespace, id string) *Job {
	i := slices.IndexFunc(v.Jobs, func(j *Job) bool { return j.Namespace == namespace && j.ID == id })
	if i < 0 {
		return nil
	}
	return v.Jobs[i]
}

// ServerNode is the servers' record of the client.
type ServerNode struct {
	Name     string     `json:"name"`
	Status   NodeStatus `json:"status"`
	Eligible bool       `json:"eligible"`
	Draining bool       `json:"draining,omitempty"`
	Hostname string     `json:"hostname,omitempty"`
	// StatusUpdatedAt is when, by the servers' clock and to the second, the node last
	// registered or changed its status. Heartbeats do not count.
	StatusUpdatedAt time.Time `json:"status_updated_at,omitzero"`
	// MissedHeartbeatAt is the latest time that it missed one, among the ten events that the servers keep.
	MissedHeartbeatAt time.Time `json:"missed_heartbeat_at,omitzero"`
	// Drain is nil if the node was never drained. Events are the oldest first.
	Drain  *Drain      `json:"drain,omitempty"`
	Events []NodeEvent `json:"events,omitempty"`
	// Addresses are as the agent found them when it started.
	Addresses NodeAddresses `json:"addresses,omitzero"`
	// EventsSince is the time of the oldest event of any kind, if the servers may have dropped older ones.
	EventsSince time.Time `json:"events_since,omitzero"`
	// Fingerprint is nil if it is not known.
	Fingerprint *Fingerprint `json:"fingerprint,omitempty"`
	// Version is the release that last registered.
	Version string `json:"version,omitempty"`
	// ReportIndex is the Raft index of the node's latest report on any
	// allocation. Servers before 1.3.10 and 1.4.5 do not keep it.
	ReportIndex *uint64 `json:"report_index,omitempty"`
	// VolumePlugins are the host volume plugins that it last reported.
	VolumePlugins []string `json:"volume_plugins,omitempty"`
	Meta          NodeMeta `json:"meta,omitzero"`
}

// ServerAlloc is the servers' copy of an allocation.
type ServerAlloc struct {
	ID                 string        `json:"id"`
	Name               string        `json:"name"`
	Namespace          string        `json:"namespace"`
	NodeID             string        `json:"node_id"`
	JobID              string        `json:"job_id"`
	JobType            JobType       `json:"job_type,omitempty"`
	JobVersion         uint64        `json:"job_version"`
	Group              string        `json:"group"`
	DesiredStatus      DesiredStatus `json:"desired_status"`
	ClientStatus       ClientStatus  `json:"client_status"`
	DeploymentID       string        `json:"deployment_id,omitempty"`
	PreviousAllocation string        `json:"previous_allocation,omitempty"`
	NextAllocation     string        `json:"next_allocation,omitempty"`
	CreateIndex        uint64        `json:"create_index"`
	AllocModifyIndex   uint64        `json:"alloc_modify_index"`
	Created            time.Time     `json:"created,omitzero"`
	Modified           time.Time     `json:"modified,omitzero"`

	NetworkMode string       `json:"network_mode,omitempty"`
	HostPorts   []int        `json:"host_ports,omitempty"`
	Tasks       []ServerTask `json:"tasks,omitempty"`
	// StickyDisk and MigrateDisk are from the group's ephemeral_disk block.
	StickyDisk  bool `json:"sticky_disk,omitempty"`
	MigrateDisk bool `json:"migrate_disk,omitempty"`
	// Services are the names of its Nomad services, before interpolation.
	Services []string `json:"services,omitempty"`
	// HealthyAt is when a deployment counted it as healthy; zero if none did.
	HealthyAt time.Time `json:"healthy_at,omitzero"`
	// VerdictDue is its healthy_deadline, if a deployment still waits for the agent to judge its health.
	VerdictDue time.Duration `json:"verdict_due,omitempty"`
	// Score is the scheduler's best placement score, if it recorded one.
	Score *float64 `json:"score,omitempty"`

	// DisconnectedAt is when it last became unknown or, if the servers no longer
	// say, when it reconnected; zero if it never did.
	DisconnectedAt time.Time `json:"disconnected_at,omitzero"`
	// WasLost says that the servers gave it up for lost, whatever its client has reported since.
	WasLost bool `json:"was_lost,omitempty"`
	// WasMoved says that the servers stopped it to run it elsewhere, for a drain or an `alloc stop`.
	WasMoved bool `json:"was_moved,omitempty"`
	// NotNeeded says that they stopped it because its job was stopped, or no longer asks for it.
	NotNeeded bool `json:"not_needed,omitempty"`
	// AwaitsReschedule says that it has failed, and that the scheduler will replace it after a delay.
	AwaitsReschedule bool `json:"awaits_reschedule,omitempty"`
	// LostAfter and Reconcile are from either form of the disconnect settings.
	LostAfter time.Duration `json:"lost_after,omitempty"`
	Reconcile string        `json:"reconcile,omitempty"`

	// Differences names the fields in which the stored allocation is not this one. It has no values.
	Differences []string `json:"differences,omitempty"`

	// HasCopy says that Copy was fetched: the whole allocation as JSON, secrets included.
	HasCopy bool   `json:"has_copy,omitempty"`
	Copy    []byte `json:"-"`
	// CopyIsSigned says that Copy is the record as the agent gets it, with the
	// signed workload identities that the HTTP API leaves out.
	CopyIsSigned bool `json:"copy_is_signed,omitempty"`
	// CopyMissed says that Copy was wanted, and could not be had.
	CopyMissed bool `json:"copy_missed,omitempty"`
	// Record is Copy as state.db would hold it. It is nil if that is not usable, and in a bundle of an earlier release.
	Record *boltstate.Alloc `json:"record,omitempty"`
	// Features are those of its job, worked out from Copy.
	Features []Feature `json:"features,omitempty"`
	// ConsulLogins are the Consul clusters that it has an identity for. Only a bundle with no Record has them.
	ConsulLogins []string `json:"consul_logins,omitempty"`
	// MetaNamed are the keys of the node's metadata that its job names. They are the job's own text.
	MetaNamed []string  `json:"-"`
	Meta      MetaReads `json:"meta,omitzero"`
	// HostVolumes are the names of the host volumes that its group asks for.
	HostVolumes []string `json:"host_volumes,omitempty"`
}

// Finished reports whether the servers have a final client status for it.
func (a *ServerAlloc) Finished() bool {
	return a.ClientStatus == Complete || a.ClientStatus == Failed || a.ClientStatus == Lost
}

// Status gives the desired and the client status, as in "run/failed".
func (a *ServerAlloc) Status() string { return string(a.DesiredStatus) + "/" + string(a.ClientStatus) }

// Wanted reports whether the servers want it to run.
func (a *ServerAlloc) Wanted() bool { return a.DesiredStatus == DesiredRun && !a.Finished() }

// WasDisconnected reports whether the servers have ever held it for its node's return.
func (a *ServerAlloc) WasDisconnected() bool {
	return !a.DisconnectedAt.IsZero() || a.WasLost && a.LostAfter > 0
}

// Exited reports whether a task failed the allocation by ending, rather than by not starting.
func (a *ServerAlloc) Exited() bool {
	return slices.ContainsFunc(a.Tasks, func(t ServerTask) bool {
		return t.Failed && t.Ending == EndingExit
	})
}

// ServerTask is the servers' view of one task.
type ServerTask struct {
	Name    string    `json:"name"`
	Driver  string    `json:"driver,omitempty"`
	Hook    Lifecycle `json:"hook,omitempty"`
	Sidecar bool      `json:"sidecar,omitempty"`
	// UsesIdentity says that it reads its default workload identity, or has a template or a secret that does.
	UsesIdentity bool `json:"uses_identity,omitempty"`
	// These are known only with the allocation's Copy. PortMap and AdvertisesIPv6 are Docker's settings.
	ReservesCores  bool           `json:"reserves_cores,omitempty"`
	AdvertisesIPv6 bool           `json:"advertises_ipv6,omitempty"`
	SecretsMB      int            `json:"secrets_mb,omitempty"`
	NoLogs         bool           `json:"no_logs,omitempty"`
	PortMap        map[string]int `json:"port_map,omitempty"`
	// VaultCluster is only in a bundle with no Record.
	VaultCluster string `json:"vault_cluster,omitempty"`
	// Inputs are from the Copy too. LacksInput says that it is alive, and one of them was not seen to be there.
	Inputs     []Input `json:"-"`
	LacksInput bool    `json:"lacks_input,omitempty"`
	// SecretGone says that it is not alive, and that the servers no longer have the variable of one of its secret blocks.
	SecretGone bool `json:"secret_gone,omitempty"`
	// State is empty until the client has reported one.
	State      TaskState `json:"state,omitempty"`
	Failed     bool      `json:"failed,omitempty"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// Ending is why it last stopped, and Cause says so in this program's words.
	Ending Ending `json:"ending,omitempty"`
	Cause  string `json:"cause,omitempty"`
}

// HasRun reports whether the servers have seen it start, even if it is now waiting for a restart.
func (t ServerTask) HasRun() bool { return t.State == boltstate.TaskRunning || t.Ending == EndingExit }

// Registration is a service in Nomad's own catalog.
type Registration struct {
	ID        string `json:"id"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	AllocID   string `json:"alloc_id"`
	JobID     string `json:"job_id"`
	Address   string `json:"address"`
	Port      int    `json:"port"`
}

// RegistrationsKnown reports whether Registrations is complete, so that an empty one means none.
func (a *Alloc) RegistrationsKnown() bool {
	c := a.node.Cluster
	return a.node.distrust == "" && (c.ServiceAllocs[a.ID] || slices.Contains(c.ServiceNamespaces, a.Spec().Namespace))
}

// Deletable reports whether the API can name the registration. It cannot if
// the ID has a slash, escaped or not.
func (r Registration) Deletable() bool { return !strings.Contains(r.ID+r.Name, "/") }

// Job is the current version of a job.
type Job struct {
	ID        string  `json:"id"`
	Namespace string  `json:"namespace"`
	Type      JobType `json:"type"`
	Version   uint64  `json:"version"`
	Stopped   bool    `json:"stopped,omitempty"`
	// Counts has the wanted number of allocations for each group.
	Counts map[string]int `json:"counts"`
	// Reschedules says for each group whether its policy ever replaces a failed allocation.
	Reschedules map[string]bool `json:"reschedules,omitempty"`
	// OpenNodes counts the ready and eligible nodes in its datacenters. It is nil
	// unless a disconnected allocation's replacement has failed.
	OpenNodes *int `json:"open_nodes,omitempty"`
	// Allocs, on every node, are fetched only if one here was disconnected.
	Allocs []*ServerAlloc `json:"allocs,omitempty"`
}

// Outdated counts the job's live allocations that are of an earlier version.
func (j *Job) Outdated() int {
	n := 0
	for _, a := range j.Allocs {
		if a.Wanted() && a.ClientStatus != StatusUnknown && a.JobVersion < j.Version {
			n++
		}
	}
	return n
}

// Fingerprint is what the node tells the scheduler that it can run.
type Fingerprint struct {
	// Drivers are those that are detected and healthy.
	Drivers []string `json:"drivers,omitempty"`
	// NetworkModes are such as "bridge" and "cni/NAME".
	NetworkModes []string `json:"network_modes,omitempty"`
	Consul       bool     `json:"consul,omitempty"`
}

// NodeAddresses are the addresses in the servers' record of the node.
type NodeAddresses struct {
	// Offered are those that the scheduler gives to ports, in any host_network.
	Offered []netip.Addr `json:"offered,omitempty"`
	// Cloud are those that a cloud's metadata named. No interface need have them.
	Cloud []netip.Addr `json:"cloud,omitempty"`
}
