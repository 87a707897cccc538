package node

import (
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
)

// This file says what an allocation depends on while the agent restores it.

// NeedsServer lists what in its setup fails if no server answers during the restore.
func (a *Alloc) NeedsServer() []string { return a.NeedsServerWithin(AnyOutage) }

// NeedsServerWithin is NeedsServer for an outage that lasts no longer than this.
func (a *Alloc) NeedsServerWithin(outage time.Duration) (needs []string) {
	for _, p := range a.Prerequisites(OnServers) {
		if p.FailsWithin(outage) && !slices.Contains(needs, p.What) {
			needs = append(needs, p.What)
		}
	}
	return needs
}

// mountedCSIVolumes counts the volumes that the agent will find as it left them, and so not claim again.
func (a *Alloc) mountedCSIVolumes() (count int) {
	for _, volume := range a.Local.CSIMounted {
		if slices.ContainsFunc(a.Dirs, func(d Directory) bool {
			return slices.ContainsFunc(d.Mounts, func(m Mount) bool { return m.Path == volume.Source })
		}) {
			count++
		}
	}
	return count
}

// waitsForServers reports whether the agent holds a task back until it has heard from a
// server, as it does one that died while it was away. A system job's starts at once.
func (a *Alloc) waitsForServers(t *boltstate.Task) bool {
	return t.Handle != nil && a.Spec().Type != SystemJob && a.BlindSpot() == "" && !a.SeenRunning(t.Name) && !a.hasStoppedPodmanContainer(t.Name)
}

// SeenRunning reports whether the host shows a process or container of a task, or of any task if the name is empty.
func (a *Alloc) SeenRunning(task string) bool {
	return len(a.TaskProcesses(task))+len(a.TaskContainers(task)) > 0
}

// toBeStopped reports whether the agent will stop it as soon as it hears from the servers.
func (a *Alloc) toBeStopped() bool { return a.Server != nil && a.Server.DesiredStatus != DesiredRun }

// TasksToRun returns the tasks that a starting agent will take over or start.
func (a *Alloc) TasksToRun() []*boltstate.Task {
	if !a.WillRestore() || a.Finished() {
		return nil
	}
	var tasks []*boltstate.Task
	for i := range a.Local.Tasks {
		if t := &a.Local.Tasks[i]; t.State != boltstate.TaskDead && Lifecycle(t.Hook) != Poststop {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// CanDefer reports whether its Nomad services can be left out of the restore, for the agent
// to register once it has fetched the job again. One that is to be stopped never gets its services
// back, so the agent would leave them registered through its shutdown_delay, and beyond.
func (a *Alloc) CanDefer() bool {
	return a.WillRestore() && !a.NeedsServerCopy() && !a.toBeStopped() && !a.mayReconnect() && len(a.Services("nomad")) > 0
}

// mayReconnect reports whether the servers may have it as unknown when the agent reaches them. The agent
// then takes their index without their job, and gets the job only if the scheduler happens to update it.
func (a *Alloc) mayReconnect() bool {
	d := a.Local.Disconnect
	return d.LostAfter > 0 || d.Replace != nil && !*d.Replace || a.Disconnected() || a.Server != nil && a.Server.LostAfter > 0
}

// Deferred reports whether its stored job is without its Nomad services for now.
func (a *Alloc) Deferred() bool { return a.WillRestore() && len(a.Local.DeferredServices) > 0 }

// NeedsDocker reports whether a starting agent will look for one of its tasks in Docker.
func (a *Alloc) NeedsDocker() bool {
	return slices.ContainsFunc(a.TasksToRun(), func(t *boltstate.Task) bool { return DriverNamed(t.Driver).Runtime == InDocker })
}

// AwaitsRescue reports whether a task of it is alive that the agent would lose track
// of, and only the servers' copy of the allocation can prevent that.
func (a *Alloc) AwaitsRescue() bool {
	return a.RunsTasks() && a.Tied() && a.Server == nil && !a.Gone && (a.Local == nil || a.Unrestorable())
}

// VaultClusters names the Vault clusters that the stored allocations' tasks log in to.
// It needs no Link.
func (n *Node) VaultClusters() []string {
	var names []string
	for _, a := range n.State.Allocs {
		for i := range a.Tasks {
			if t := &a.Tasks[i]; t.VaultCluster != "" && t.State != boltstate.TaskDead && !slices.Contains(names, t.VaultCluster) {
				names = append(names, t.VaultCluster)
			}
		}
	}
	return names
}

// vaultOutcome is zero unless an allocation uses Vault. A sealed Vault has been read all the same.
func vaultOutcome(n *Node) (r Reading) {
	for _, v := range n.Vault {
		if r = (Reading{Status: ReadOK, Detail: v.Address}); v.State == HealthUnknown {
			return Reading{Status: ReadFailed, Detail: v.Problem}
		}
	}
	return r
}
