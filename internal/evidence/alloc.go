package evidence

import (
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/host"
)

// Alloc is one allocation as state.db, the host and the servers each see it.
type Alloc struct {
	ID string

	// Local is nil if state.db has no bucket for it.
	Local        *boltstate.Alloc
	BadRecords   []boltstate.BadRecord
	CheckResults []boltstate.CheckResult

	// Server is nil, and Gone false, unless a cluster that can be trusted said otherwise.
	Server         *cluster.Alloc
	Gone           bool
	Registrations  []cluster.Registration
	ConsulServices []cluster.ConsulService

	Processes    []host.Process
	StoredPIDs   []host.StoredPID
	Containers   []host.Container
	Namespaces   []host.Namespace
	Reservations []host.Reservation
	Results      []host.CachedResult
	Rules        []host.RuleGroup
	Dirs         []host.Directory

	node *Node
}

// Spec is what the job says of an allocation. It is empty if neither state.db
// nor the servers can say.
type Spec struct {
	Namespace, Job, Type, Group, NetworkMode string
}

// Spec reads the stored allocation if it is usable, and else the servers' copy.
func (a *Alloc) Spec() Spec {
	switch l, s := a.Local, a.Server; {
	case l != nil && l.Usable:
		return Spec{l.Namespace, l.JobID, l.JobType, l.Group, l.NetworkMode}
	case s != nil:
		return Spec{s.Namespace, s.JobID, s.JobType, s.Group, s.NetworkMode}
	case len(a.Registrations) > 0:
		return Spec{Namespace: a.Registrations[0].Namespace, Job: a.Registrations[0].JobID}
	}
	return Spec{}
}

// RunsOnce reports whether running a task a second time repeats its work.
func (s Spec) RunsOnce() bool { return s.Type != "service" && s.Type != "system" }

// TaskRunsOnce is RunsOnce for one task, by its lifecycle.
func (s Spec) TaskRunsOnce(hook string, sidecar bool) bool {
	return !sidecar && (hook != "" || s.RunsOnce())
}

// CNINetwork is the network that the allocation's namespace joins, or empty if it has none.
func (s Spec) CNINetwork() string {
	if s.NetworkMode == "bridge" {
		return host.BridgeNetwork
	}
	if name, ok := strings.CutPrefix(s.NetworkMode, "cni/"); ok {
		return name
	}
	return ""
}

// drivers lists its tasks' drivers, as far as they are known.
func (a *Alloc) drivers() []string {
	var names []string
	if a.Local != nil {
		for i := range a.Local.Tasks {
			if driver := a.Local.Tasks[i].Driver; driver != "" {
				names = append(names, driver)
			}
		}
	}
	if a.Server != nil {
		for _, t := range a.Server.Tasks {
			names = append(names, t.Driver)
		}
	}
	return names
}

// usesDocker reports whether one of its tasks is known to run in Docker.
func (a *Alloc) usesDocker() bool { return slices.Contains(a.drivers(), "docker") }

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

// TaskProcesses returns the processes that count as its tasks, or as one
// task if name is given. Executors and log shippers do not count.
func (a *Alloc) TaskProcesses(name string) []host.Process {
	var found []host.Process
	for _, p := range a.Processes {
		if p.Role == host.RoleTask && (name == "" || p.Task == name) {
			found = append(found, p)
		}
	}
	return found
}

// TaskContainers is TaskProcesses for running containers. A pause container does not count.
func (a *Alloc) TaskContainers(name string) []host.Container {
	var found []host.Container
	for _, c := range a.Containers {
		if c.Running && !c.Pause && (name == "" || c.Task == name) {
			found = append(found, c)
		}
	}
	return found
}

// OwnContainers are those of TaskContainers that Nomad started, and so the only
// ones to attach to or stop. The others still count as alive.
func (a *Alloc) OwnContainers(name string) []host.Container {
	return slices.DeleteFunc(a.TaskContainers(name), host.Container.Derived)
}

// Dir returns its own directory under alloc_dir.
func (a *Alloc) Dir() (host.Directory, bool) {
	i := slices.IndexFunc(a.Dirs, func(d host.Directory) bool { return d.Kind == host.DirAlloc })
	if i < 0 {
		return host.Directory{}, false
	}
	return a.Dirs[i], true
}

// HasCSIMount reports whether a CSI volume may be mounted for it. Only Nomad,
// restoring it as a live allocation, can give such a volume back.
func (a *Alloc) HasCSIMount() bool {
	if slices.ContainsFunc(a.Dirs, func(d host.Directory) bool { return d.Kind == host.DirCSI && len(d.Mounts) > 0 }) {
		return true
	}
	return a.Local != nil && slices.ContainsFunc(a.Local.CSIMounted, func(v boltstate.CSIVolume) bool { return v.Source != "" })
}

// NeedsServer lists what in its setup fails if no server answers during the restore.
func (a *Alloc) NeedsServer() []string {
	if !a.WillRestore() {
		return nil
	}
	var needs []string
	note := func(what string, needed bool) {
		if needed && !slices.Contains(needs, what) {
			needs = append(needs, what)
		}
	}
	note("Nomad services", len(a.Services("nomad")) > 0)
	note("CSI volumes", len(a.Local.CSIRequested) > 0)
	note("workload identities", a.Local.HasSignedIdentities)
	for i := range a.Local.Tasks {
		if t := &a.Local.Tasks[i]; t.State != boltstate.TaskDead {
			note("templates", t.HasTemplates)
			note("workload identities", t.HasIdentities || t.HasVault)
		}
	}
	return needs
}
