package cluster

import (
	"slices"
	"time"
)

// View is what the servers said about one node. It holds no secret and no free
// text, apart from Alloc.Copy, which is never serialized.
type View struct {
	// Node is nil if the cluster does not know the node.
	Node *Node `json:"node,omitempty"`
	// ServerVersion is the oldest release among the region's servers, if known.
	ServerVersion string `json:"server_version,omitempty"`
	// Peers are the servers' RPC addresses.
	Peers []string `json:"peers,omitempty"`
	// AllocIndex is the highest Raft index seen on the allocations table.
	AllocIndex uint64 `json:"alloc_index"`

	// Allocs are the node's allocations, and others that were asked for by ID.
	Allocs map[string]*Alloc `json:"allocs,omitempty"`
	// Gone are those that Nomad itself, asked by ID, said it does not have.
	Gone map[string]bool `json:"gone,omitempty"`
	// AllocProblem is why some allocations are in neither map.
	AllocProblem string `json:"alloc_problem,omitempty"`

	// Services are the Nomad registrations on this node, complete for ServiceNamespaces.
	Services          []Registration `json:"services,omitempty"`
	ServiceNamespaces []string       `json:"service_namespaces,omitempty"`
	ServiceProblem    string         `json:"service_problem,omitempty"`

	// Jobs has only those whose allocations here are in trouble.
	Jobs       []*Job `json:"jobs,omitempty"`
	JobProblem string `json:"job_problem,omitempty"`
}

// Job returns a job that was looked up, or nil.
func (v *View) Job(namespace, id string) *Job {
	i := slices.IndexFunc(v.Jobs, func(j *Job) bool { return j.Namespace == namespace && j.ID == id })
	if i < 0 {
		return nil
	}
	return v.Jobs[i]
}

// Node is the servers' record of the client.
type Node struct {
	Name     string `json:"name"`
	Status   string `json:"status"`
	Eligible bool   `json:"eligible"`
	Draining bool   `json:"draining,omitempty"`
	Hostname string `json:"hostname,omitempty"`
	// Version is the release that last registered.
	Version string `json:"version,omitempty"`
	// ReportIndex is the Raft index of the node's latest report on any
	// allocation. Servers before 1.3.10 and 1.4.5 do not keep it.
	ReportIndex *uint64 `json:"report_index,omitempty"`
}

// Alloc is the servers' copy of an allocation.
type Alloc struct {
	ID                 string    `json:"id"`
	Name               string    `json:"name"`
	Namespace          string    `json:"namespace"`
	NodeID             string    `json:"node_id"`
	JobID              string    `json:"job_id"`
	JobType            string    `json:"job_type,omitempty"`
	JobVersion         uint64    `json:"job_version"`
	Group              string    `json:"group"`
	DesiredStatus      string    `json:"desired_status"`
	ClientStatus       string    `json:"client_status"`
	DeploymentID       string    `json:"deployment_id,omitempty"`
	PreviousAllocation string    `json:"previous_allocation,omitempty"`
	CreateIndex        uint64    `json:"create_index"`
	AllocModifyIndex   uint64    `json:"alloc_modify_index"`
	Created            time.Time `json:"created,omitzero"`
	Modified           time.Time `json:"modified,omitzero"`

	NetworkMode string `json:"network_mode,omitempty"`
	HostPorts   []int  `json:"host_ports,omitempty"`
	Tasks       []Task `json:"tasks,omitempty"`
	// HealthyAt is when a deployment took it for healthy; zero if none did.
	HealthyAt time.Time `json:"healthy_at,omitzero"`
	// Score is the scheduler's best placement score, if it recorded one.
	Score *float64 `json:"score,omitempty"`

	// DisconnectedAt is when it last became unknown or, if the servers no longer
	// say, when it reconnected; zero if it never did.
	DisconnectedAt time.Time `json:"disconnected_at,omitzero"`
	// WasLost says that the servers gave it up for lost, whatever its client has reported since.
	WasLost bool `json:"was_lost,omitempty"`
	// LostAfter and Reconcile are from either form of the disconnect settings.
	LostAfter time.Duration `json:"lost_after,omitempty"`
	Reconcile string        `json:"reconcile,omitempty"`

	// HasCopy says that Copy was fetched: the whole allocation as JSON, secrets included.
	HasCopy bool   `json:"has_copy,omitempty"`
	Copy    []byte `json:"-"`
}

// Finished reports whether the servers have a final client status for it.
func (a *Alloc) Finished() bool {
	return a.ClientStatus == "complete" || a.ClientStatus == "failed" || a.ClientStatus == "lost"
}

// Wanted reports whether the servers want it to run.
func (a *Alloc) Wanted() bool { return a.DesiredStatus == "run" && !a.Finished() }

// Task is the servers' view of one task.
type Task struct {
	Name    string `json:"name"`
	Driver  string `json:"driver,omitempty"`
	Hook    string `json:"hook,omitempty"`
	Sidecar bool   `json:"sidecar,omitempty"`
	// UsesIdentity says that it reads its default workload identity, or has a template that does.
	UsesIdentity bool `json:"uses_identity,omitempty"`
	// State is empty until the client has reported one.
	State      string    `json:"state,omitempty"`
	Failed     bool      `json:"failed,omitempty"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// Cause says in this program's words why it last stopped.
	Cause string `json:"cause,omitempty"`
}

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

// Job is the current version of a job.
type Job struct {
	ID        string `json:"id"`
	Namespace string `json:"namespace"`
	Type      string `json:"type"`
	Version   uint64 `json:"version"`
	Stopped   bool   `json:"stopped,omitempty"`
	// Counts has the wanted number of allocations for each group.
	Counts map[string]int `json:"counts"`
	// Reschedules says for each group whether its policy ever replaces a failed allocation.
	Reschedules map[string]bool `json:"reschedules,omitempty"`
	// OpenNodes counts the ready and eligible nodes in its datacenters. It is nil
	// unless a disconnected allocation's replacement has failed.
	OpenNodes *int `json:"open_nodes,omitempty"`
	// Allocs, on every node, are fetched only if one here was disconnected.
	Allocs []*Alloc `json:"allocs,omitempty"`
}
