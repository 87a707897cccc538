package node

import (
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
)

// Alloc is one allocation as state.db, the host and the servers each see it.
type Alloc struct {
	ID string

	// Local is nil if state.db has no bucket for it.
	Local        *boltstate.Alloc
	BadRecords   []boltstate.BadRecord
	CheckResults []boltstate.CheckResult

	// Server is nil, and Gone false, unless a cluster that can be trusted said otherwise.
	Server         *ServerAlloc
	Gone           bool
	Registrations  []Registration
	ConsulServices []ConsulService

	Processes    []Process
	StoredPIDs   []StoredPID
	Containers   []Container
	Namespaces   []Namespace
	Reservations []Reservation
	Results      []CachedResult
	Rules        []RuleGroup
	Dirs         []Directory

	taskDirs []TaskDir
	cgroups  []Cgroup
	node     *Node
}

// Spec is what the job says of an allocation. It is empty if neither state.db
// nor the servers can say.
type Spec struct {
	Namespace, Job     string
	Type               JobType
	Group, NetworkMode string
}

// Spec reads the stored allocation if it is usable, and else the servers' copy.
func (a *Alloc) Spec() Spec {
	switch l, s := a.Local, a.Server; {
	case l != nil && l.Usable:
		return Spec{l.Namespace, l.JobID, JobType(l.JobType), l.Group, l.NetworkMode}
	case s != nil:
		return Spec{s.Namespace, s.JobID, s.JobType, s.Group, s.NetworkMode}
	case len(a.Registrations) > 0:
		return Spec{Namespace: a.Registrations[0].Namespace, Job: a.Registrations[0].JobID}
	}
	return Spec{}
}

// RunsOnce reports whether running a task a second time repeats its work.
func (s Spec) RunsOnce() bool { return s.Type != ServiceJob && s.Type != SystemJob }

// TaskRunsOnce is RunsOnce for one task, by its lifecycle.
func (s Spec) TaskRunsOnce(hook Lifecycle, sidecar bool) bool {
	return !sidecar && (hook != "" || s.RunsOnce())
}

// CNINetwork is the network that the allocation's namespace joins, or empty if it has none.
func (s Spec) CNINetwork() string {
	if s.NetworkMode == "bridge" {
		return BridgeNetwork
	}
	if name, ok := strings.CutPrefix(s.NetworkMode, "cni/"); ok {
		return name
	}
	return ""
}

// Services returns the stored job's services of one provider.
func (a *Alloc) Services(provider string) []boltstate.Service {
	var services []boltstate.Service
	if a.Local != nil {
		for _, s := range a.Local.Services {
			if s.Provider == provider {
				services = append(services, s)
			}
		}
	}
	return services
}

// HasRunner reports whether a task has an executor, or a running container that Nomad started.
func (a *Alloc) HasRunner(task string) bool {
	return len(a.OwnContainers(task))+len(a.ProcessesOf(task, RoleExecutor)) > 0
}

// RecordedAsEnded reports whether state.db or the servers have a task as dead.
func (a *Alloc) RecordedAsEnded(task string) bool {
	stored := a.Local.Task(task)
	return stored != nil && stored.State == boltstate.TaskDead || a.ServerTask(task).State == boltstate.TaskDead
}

// ServerTask returns the servers' view of a task. It is zero if they gave none.
func (a *Alloc) ServerTask(name string) ServerTask {
	if a.Server != nil {
		if i := slices.IndexFunc(a.Server.Tasks, func(t ServerTask) bool { return t.Name == name }); i >= 0 {
			return a.Server.Tasks[i]
		}
	}
	return ServerTask{}
}
