package node

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
)

// Dependency is something outside the agent that a hook calls on.
type Dependency int

// The dependencies. Only a rescue has those from OnDirectory on: an ordinary start finds
// them as it left them, or other checks say that it will not.
const (
	OnServers Dependency = iota + 1
	OnVault
	OnConsul
	OnDirectory
	OnVolume
	OnNetwork
	// OnInputs is the variables, secrets, keys and files that a task reads.
	OnInputs
	OnNodeMeta
	// OnUnseen is something that statedoctor has no way to look for.
	OnUnseen
)

// Prerequisite is one thing that a hook needs when the agent restores an allocation.
type Prerequisite struct {
	// Hook is Nomad's name for the hook. What names its part of the job, to follow "its".
	Hook, What string
	On         Dependency
	// Name is the Vault or Consul cluster, the host volume or the CNI network.
	Name string
	// Task is empty for a hook of the whole allocation.
	Task string
	// Retries is how long the agent tries by itself before it fails the task or the allocation.
	Retries time.Duration
	// Leader says that Consul must have one. Otherwise an agent that answers is enough.
	Leader bool
}

const (
	// Forever is the Retries of a hook that never gives up.
	Forever = time.Duration(math.MaxInt64)
	// AnyOutage is longer than any limit on retries.
	AnyOutage = Forever - 1
)

// failsWithin reports whether the hook gives up in an outage that lasts this long.
func (p Prerequisite) failsWithin(outage time.Duration) bool { return p.Retries <= outage }

// Prerequisites lists what the next start of the agent needs of one dependency to restore the stored allocation.
func (a *Alloc) Prerequisites(on Dependency) []Prerequisite {
	if !a.WillRestore() {
		return nil
	}
	r := a.restoreOf(a.Local, a.TasksToRun())
	if on == OnServers {
		r.tasks = slices.DeleteFunc(r.tasks, a.waitsForServers)
	}
	return r.prerequisites(func(h *restoreHook) bool { return h.on == on })
}

// RescuePrerequisites lists all that the agent needs to restore it from the servers' copy. It
// assumes that no record beside the job is left, so no token is stored and no hook is marked as done.
func (a *Alloc) RescuePrerequisites() []Prerequisite {
	if a.Server == nil || len(a.Server.Features) == 0 {
		return nil
	}
	record := cmp.Or(a.Server.Record, a.Server.olderRecord())
	r := a.restoreOf(record, tasksOfRecord(record))
	r.afresh, r.copy = true, a.Server
	// A poststop task runs no hook now, and neither does one that has ended.
	r.tasks = slices.DeleteFunc(r.tasks, func(t *boltstate.Task) bool {
		return !a.SeenRunning(t.Name) && (Lifecycle(t.Hook) == Poststop || a.RecordedAsEnded(t.Name))
	})
	return r.prerequisites(func(*restoreHook) bool { return true })
}

// ClustersOf names the Vault or Consul clusters that a stored allocation, or one that replaces it, could need on any release.
func ClustersOf(stored *boltstate.Alloc, on Dependency) (names []string) {
	r := restore{record: stored, tasks: tasksOfRecord(stored), afresh: true}
	for _, p := range r.prerequisites(func(h *restoreHook) bool { return h.on == on }) {
		if !slices.Contains(names, p.Name) {
			names = append(names, p.Name)
		}
	}
	return names
}

func tasksOfRecord(record *boltstate.Alloc) []*boltstate.Task {
	tasks := make([]*boltstate.Task, len(record.Tasks))
	for i := range record.Tasks {
		tasks[i] = &record.Tasks[i]
	}
	return tasks
}

// A restore is one allocation as a starting agent finds it.
type restore struct {
	record *boltstate.Alloc
	// tasks are those whose hooks run.
	tasks []*boltstate.Task
	// release is empty if it is not known.
	release string
	// afresh says that nothing is left of what the hooks did before. Only then may alloc be nil.
	afresh bool
	alloc  *Alloc
	// copy is set for a rescue.
	copy *ServerAlloc
}

func (a *Alloc) restoreOf(record *boltstate.Alloc, tasks []*boltstate.Task) restore {
	return restore{record: record, tasks: tasks, release: a.node.ClientVersion(), alloc: a}
}

// keeps reports whether a task still has what its hooks left in memory: its tokens and its secrets.
func (r restore) keeps(t *boltstate.Task) bool { return !r.afresh && r.alloc.SeenRunning(t.Name) }

func (r restore) prerequisites(wanted func(*restoreHook) bool) (all []Prerequisite) {
	for i := range restoreHooks {
		h := &restoreHooks[i]
		if !wanted(h) || h.on >= OnDirectory && r.copy == nil || h.since != "" && Before(r.release, h.since) {
			continue
		}
		add := func(name, task string) {
			p := Prerequisite{Hook: h.name, What: h.what, On: h.on, Name: name, Task: task, Retries: h.retries, Leader: h.leader}
			if h.retriesAsTemplate {
				p.Retries = r.templateRetries(h.on)
			}
			if !slices.Contains(all, p) {
				all = append(all, p)
			}
		}
		if h.group != nil {
			for _, name := range h.group(r) {
				add(name, "")
			}
			continue
		}
		for _, t := range r.tasks {
			if h.task(r, t) {
				add(clusterOf(t, h.on), t.Name)
			}
		}
	}
	return all
}

func clusterOf(t *boltstate.Task, on Dependency) string {
	switch on {
	case OnVault:
		return t.VaultCluster
	case OnConsul:
		return cmp.Or(t.ConsulCluster, DefaultConsul)
	}
	return ""
}

// templateRetries assumes a release that has a limit by default, as the release is not known in an outage.
func (r restore) templateRetries(on Dependency) time.Duration {
	release, config := r.release, new(TemplateConfig)
	if TemplateBlocksMerge.In(release) != No {
		release = TemplateRetriesLimited.Since()
	}
	if r.alloc != nil {
		config = cmp.Or(r.alloc.node.Settings.Templates, config)
	}
	limits := Settings{Templates: config}.ForRelease(release).TemplateRetries
	switch on {
	case OnVault:
		return cmp.Or(limits.Vault, Forever)
	case OnConsul:
		return cmp.Or(limits.Consul, Forever)
	}
	return cmp.Or(limits.Nomad, Forever)
}
