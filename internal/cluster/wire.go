package cluster

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/symptom"
)

// The wire types are decoded from JSON and from msgpack alike, so they have no tags.

type wireNode struct {
	ID, Name, SchedulingEligibility string
	Status                          node.NodeStatus
	StatusUpdatedAt                 int64
	DrainStrategy                   *struct{ ForceDeadline time.Time }
	Drivers                         map[string]struct{ Detected, Healthy bool }
	LastDrain                       *wireDrain
	Attributes                      map[string]string
	NodeResources                   *wireNodeResources
	LastAllocUpdateIndex            *uint64
	Meta                            map[string]string
	HostVolumes                     map[string]struct{ ID, Path string }
	Events                          []struct {
		Message   string
		Timestamp time.Time
	}
}

func (w *wireNode) missedHeartbeatAt() time.Time {
	for _, e := range slices.Backward(w.Events) {
		if e.Message == "Node heartbeat missed" {
			return e.Timestamp.UTC()
		}
	}
	return time.Time{}
}

func (w *wireNode) node() *node.ServerNode {
	return &node.ServerNode{
		Name: w.Name, Status: w.Status, Eligible: w.SchedulingEligibility == "eligible",
		Draining: w.DrainStrategy != nil, ReportIndex: w.LastAllocUpdateIndex, StatusUpdatedAt: time.Unix(w.StatusUpdatedAt, 0).UTC(),
		Hostname: w.Attributes["unique.hostname"], Version: w.Attributes["nomad.version"], Addresses: w.addresses(),
		VolumePlugins: w.volumePlugins(), Meta: node.NodeMeta{All: w.Meta}, MissedHeartbeatAt: w.missedHeartbeatAt(),
		Drain: w.drain(), Events: w.eligibilityEvents(), EventsSince: w.eventsSince(), Fingerprint: w.fingerprint(),
	}
}

type wireNodeStub struct{ Datacenter, Status, SchedulingEligibility string }

// wireMembers is the servers' gossip pool, as the server ServerName sees it.
type wireMembers struct {
	ServerName, ServerRegion string
	Members                  []struct {
		Name, Status string
		Tags         map[string]string
	}
}

// wireNames has the service names of one namespace.
type wireNames struct {
	Namespace string
	Services  []struct{ ServiceName string }
}

type wireRegistration struct {
	ID, ServiceName, Namespace, NodeID, AllocID, JobID, Address string
	Port                                                        int
}

// wireAlloc declares the fields that are needed of an allocation or its list
// stub. The API library's type would keep each allocation's whole job in
// memory, and lacks AllocStates.
type wireAlloc struct {
	ID, Name, Namespace, NodeID, JobID, TaskGroup          string
	DesiredStatus                                          node.DesiredStatus
	ClientStatus                                           node.ClientStatus
	DesiredDescription, FollowupEvalID                     string
	DeploymentID, PreviousAllocation, NextAllocation       string
	CreateIndex, ModifyIndex, AllocModifyIndex, JobVersion uint64
	CreateTime, ModifyTime                                 int64

	Job                *wireJob
	TaskStates         map[string]wireTaskState
	DeploymentStatus   api.AllocDeploymentStatus
	AllocatedResources struct {
		Shared struct{ Ports []struct{ Value int } }
	}
	Metrics struct {
		ScoreMetaData []struct{ NormScore float64 }
	}
	AllocStates []struct {
		Value string
		Time  time.Time
	}

	// sent is the whole allocation as it came, until it has been compared. See keepSent.
	sent []byte
}

type wireJob struct {
	Type        node.JobType
	Version     uint64
	Stop        bool
	Datacenters []string
	TaskGroups  []wireGroup
}

type wireGroup struct {
	Name             string
	Count            int
	Networks         []struct{ Mode string }
	ReschedulePolicy struct {
		Attempts  int
		Unlimited bool
	}
	MaxClientDisconnect time.Duration
	Disconnect          struct {
		LostAfter time.Duration
		Reconcile string
	}
	Update struct {
		HealthCheck     string
		HealthyDeadline time.Duration
	}
	EphemeralDisk struct{ Sticky, Migrate bool }
	Services      []wireService
	Volumes       map[string]wireVolumeRequest
	Tasks         []struct {
		Services     []wireService
		Name, Driver string
		Lifecycle    api.TaskLifecycle
		Identity     struct{ Env, File bool }
		Templates    []wireTemplate
		Secrets      []struct{}
		// templatesAskNomad stands for Templates that were dropped.
		templatesAskNomad bool
	}
}

type wireService struct{ Name, Provider string }

type wireTemplate struct{ SourcePath, EmbeddedTmpl string }

// asksNomad is true too of a template whose text is in a file, and so unknown.
func (t wireTemplate) asksNomad() bool {
	return t.SourcePath != "" || strings.Contains(t.EmbeddedTmpl, "nomadService") || strings.Contains(t.EmbeddedTmpl, "nomadVar")
}

type wireTaskState struct {
	State      node.TaskState
	Failed     bool
	FinishedAt time.Time
	Events     []wireEvent
}

type wireEvent struct {
	Type, DisplayMessage, Message, SetupError, DriverError, KillReason string
	FailsTask                                                          bool
	Time                                                               int64
	ExitCode, Signal                                                   int
}

func (w *wireAlloc) alloc() *node.ServerAlloc {
	a := &node.ServerAlloc{
		ID: w.ID, Name: w.Name, Namespace: w.Namespace, NodeID: w.NodeID, JobID: w.JobID, Group: w.TaskGroup,
		DesiredStatus: w.DesiredStatus, ClientStatus: w.ClientStatus, JobVersion: w.JobVersion,
		DeploymentID: w.DeploymentID, PreviousAllocation: w.PreviousAllocation, NextAllocation: w.NextAllocation,
		CreateIndex: w.CreateIndex, AllocModifyIndex: w.AllocModifyIndex,
		Created: time.Unix(0, w.CreateTime).UTC(), Modified: time.Unix(0, w.ModifyTime).UTC(),
	}
	if healthy := w.DeploymentStatus.Healthy; healthy != nil && *healthy {
		a.HealthyAt = w.DeploymentStatus.Timestamp
	}
	if scores := w.Metrics.ScoreMetaData; len(scores) > 0 {
		a.Score = &scores[0].NormScore
	}
	for _, port := range w.AllocatedResources.Shared.Ports {
		a.HostPorts = append(a.HostPorts, port.Value)
	}
	a.DisconnectedAt = w.disconnectedAt()
	a.WasLost = w.ClientStatus == node.Lost || strings.HasPrefix(w.DesiredDescription, "alloc is lost")
	a.WasMoved = w.DesiredDescription == "alloc is being migrated" || w.DesiredDescription == "alloc not needed as node is tainted"
	a.NotNeeded = w.DesiredDescription == "alloc not needed due to job update"
	a.AwaitsReschedule = w.ClientStatus == node.Failed && w.FollowupEvalID != "" && w.NextAllocation == ""
	if w.Job == nil {
		return a
	}
	a.JobType, a.JobVersion = w.Job.Type, w.Job.Version
	if i := slices.IndexFunc(w.Job.TaskGroups, func(g wireGroup) bool { return g.Name == w.TaskGroup }); i >= 0 {
		w.addGroup(a, w.Job.TaskGroups[i])
	}
	return a
}

func (w *wireAlloc) disconnectedAt() time.Time {
	for _, change := range slices.Backward(w.AllocStates) {
		if change.Value == "unknown" {
			return change.Time
		}
	}
	// Nomad 1.11 drops that history as it stops an allocation. The tasks still show the reconnect.
	for _, task := range w.TaskStates {
		for _, e := range slices.Backward(task.Events) {
			if e.Type == api.TaskClientReconnected && w.ClientStatus != node.StatusUnknown {
				return time.Unix(0, e.Time).UTC()
			}
		}
	}
	return time.Time{}
}

func (w *wireAlloc) addGroup(a *node.ServerAlloc, g wireGroup) {
	a.LostAfter, a.Reconcile = cmp.Or(g.Disconnect.LostAfter, g.MaxClientDisconnect), g.Disconnect.Reconcile
	if len(g.Networks) > 0 {
		a.NetworkMode = g.Networks[0].Mode
	}
	if w.DeploymentID != "" && w.DeploymentStatus.Healthy == nil && g.Update.HealthCheck != "manual" {
		a.VerdictDue = g.Update.HealthyDeadline
	}
	a.StickyDisk, a.MigrateDisk = g.EphemeralDisk.Sticky, g.EphemeralDisk.Migrate
	addServices := func(services []wireService) {
		for _, s := range services {
			if s.Provider == "nomad" && !slices.Contains(a.Services, s.Name) {
				a.Services = append(a.Services, s.Name)
			}
		}
	}
	addServices(g.Services)
	addVolumes(a, g.Volumes)
	for _, t := range g.Tasks {
		addServices(t.Services)
		state := w.TaskStates[t.Name]
		ending, cause := endingOf(state.Events)
		a.Tasks = append(a.Tasks, node.ServerTask{
			Name: t.Name, Driver: t.Driver, Hook: node.Lifecycle(t.Lifecycle.Hook), Sidecar: t.Lifecycle.Sidecar,
			UsesIdentity: t.Identity.Env || t.Identity.File || len(t.Secrets) > 0 ||
				t.templatesAskNomad || slices.ContainsFunc(t.Templates, wireTemplate.asksNomad),
			State: state.State, Failed: state.Failed, FinishedAt: state.FinishedAt, Ending: ending, Cause: cause,
		})
	}
}

func endingOf(wire []wireEvent) (node.Ending, string) {
	events := make([]symptom.Event, len(wire))
	for i, e := range wire {
		events[i] = symptom.Event{
			Event:   boltstate.Event{Type: e.Type, ExitCode: e.ExitCode, Signal: e.Signal, FailsTask: e.FailsTask},
			Message: e.DisplayMessage + e.Message + e.SetupError + e.DriverError + e.KillReason,
		}
	}
	return symptom.Ending(events)
}
