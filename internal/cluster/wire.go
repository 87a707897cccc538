package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

// wireAlloc declares the fields that are needed of an allocation or its list
// stub. The API library's type would keep each allocation's whole job in
// memory, and lacks AllocStates.
type wireAlloc struct {
	ID, Name, Namespace, NodeID, JobID, TaskGroup   string
	DesiredStatus, DesiredDescription, ClientStatus string
	DeploymentID, PreviousAllocation                string
	CreateIndex, AllocModifyIndex, JobVersion       uint64
	CreateTime, ModifyTime                          int64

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
}

type wireJob struct {
	Type        string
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
	Tasks []struct {
		Name, Driver string
		Lifecycle    api.TaskLifecycle
		Identity     struct{ Env, File bool }
		Templates    []wireTemplate
	}
}

type wireTemplate struct{ SourcePath, EmbeddedTmpl string }

// asksNomad is true too of a template whose text is in a file, and so unknown.
func (t wireTemplate) asksNomad() bool {
	return t.SourcePath != "" || strings.Contains(t.EmbeddedTmpl, "nomadService") || strings.Contains(t.EmbeddedTmpl, "nomadVar")
}

type wireTaskState struct {
	State      string
	Failed     bool
	FinishedAt time.Time
	Events     []wireEvent
}

type wireEvent struct {
	Type, DisplayMessage, Message, SetupError, DriverError string
	Time                                                   int64
	ExitCode, Signal                                       int
}

func (w *wireAlloc) alloc() *Alloc {
	a := &Alloc{
		ID: w.ID, Name: w.Name, Namespace: w.Namespace, NodeID: w.NodeID, JobID: w.JobID, Group: w.TaskGroup,
		DesiredStatus: w.DesiredStatus, ClientStatus: w.ClientStatus, JobVersion: w.JobVersion,
		DeploymentID: w.DeploymentID, PreviousAllocation: w.PreviousAllocation,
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
	a.WasLost = w.ClientStatus == "lost" || strings.HasPrefix(w.DesiredDescription, "alloc is lost")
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
			if e.Type == api.TaskClientReconnected && w.ClientStatus != "unknown" {
				return time.Unix(0, e.Time).UTC()
			}
		}
	}
	return time.Time{}
}

// WasDisconnected reports whether the servers have ever held it for its node's return.
func (a *Alloc) WasDisconnected() bool {
	return !a.DisconnectedAt.IsZero() || a.WasLost && a.LostAfter > 0
}

func (w *wireAlloc) addGroup(a *Alloc, g wireGroup) {
	a.LostAfter, a.Reconcile = cmp.Or(g.Disconnect.LostAfter, g.MaxClientDisconnect), g.Disconnect.Reconcile
	if len(g.Networks) > 0 {
		a.NetworkMode = g.Networks[0].Mode
	}
	for _, t := range g.Tasks {
		state := w.TaskStates[t.Name]
		a.Tasks = append(a.Tasks, Task{
			Name: t.Name, Driver: t.Driver, Hook: t.Lifecycle.Hook, Sidecar: t.Lifecycle.Sidecar,
			UsesIdentity: t.Identity.Env || t.Identity.File || slices.ContainsFunc(t.Templates, wireTemplate.asksNomad),
			State:        state.State, Failed: state.Failed, FinishedAt: state.FinishedAt, Cause: cause(state.Events),
		})
	}
}

// knownCauses rewords the messages that matter at a restart. A message itself
// is never passed on, since it can repeat a secret.
var knownCauses = []struct{ phrase, cause string }{
	{"duplicate allocation is not allowed", "its old address was still reserved (cni.stale-reservation)"},
	{"network already configured but not found in state", "its network was not in the client's state (cni.broken-sandbox)"},
	{"could not set bridge's mac", "the bridge was left with no address by an earlier failure"},
	{`hook "group_services" failed`, "its services could not be registered (start.no-servers)"},
	{`hook "network" failed`, "its network could not be set up"},
	{`hook "csi_hook" failed`, "its CSI volume could not be mounted"},
	{"no servers", "no server answered (start.no-servers)"},
}

// cause names the latest event that ended a task or kept it from starting.
func cause(events []wireEvent) string {
	for _, e := range slices.Backward(events) {
		switch e.Type {
		case api.TaskSetupFailure, api.TaskDriverFailure, "Task hook failed", "Failed Restoring Task":
			message := e.DisplayMessage + e.Message + e.SetupError + e.DriverError
			for _, known := range knownCauses {
				if strings.Contains(message, known.phrase) {
					return known.cause
				}
			}
			return strings.ToLower(e.Type)
		case api.TaskStarted:
			return exitCause(events)
		}
	}
	return ""
}

func exitCause(events []wireEvent) string {
	for _, e := range slices.Backward(events) {
		switch {
		case e.Type == api.TaskStarted:
			return ""
		case e.Type == api.TaskTerminated && e.Signal != 0:
			return fmt.Sprintf("ended by signal %d", e.Signal)
		case e.Type == api.TaskTerminated:
			return fmt.Sprintf("exit code %d", e.ExitCode)
		}
	}
	return ""
}
