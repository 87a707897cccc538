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
		if p.failsWithin(outage) && !slices.Contains(needs, p.What) {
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

// CanDefer reports whether its Nomad services can be left out of the restore, for the agent to register once it has
// fetched the job again. Not if it is to be stopped: the agent would not fetch the job, and so never deregister them.
func (a *Alloc) CanDefer() bool {
	return a.WillRestore() && !a.NeedsServerCopy() && !a.toBeStopped() && !a.mayReconnect() && len(a.Services("nomad")) > 0
}

// mayReconnect reports whether the servers may have the allocation as unknown when the agent reaches them. The agent
// then stores their index but not their job, so it would get deferred services back only at the job's next update.
func (a *Alloc) mayReconnect() bool {
	d := a.Local.Disconnect
	return d.LostAfter > 0 || d.Replace != nil && !*d.Replace || a.Disconnected() || a.Server != nil && a.Server.LostAfter > 0
}

// Deferred reports whether its stored job is without its Nomad services for now.
func (a *Alloc) Deferred() bool { return a.WillRestore() && len(a.Local.DeferredServices) > 0 }

// AwaitsRescue reports whether a task of it is alive that the agent would lose track
// of, and only the servers' copy of the allocation can prevent that.
func (a *Alloc) AwaitsRescue() bool {
	return a.RunsTasks() && a.Tied() && a.Server == nil && !a.Gone && (a.Local == nil || a.Unrestorable())
}

// NeedsDocker reports whether a starting agent will look for one of its tasks in Docker.
func (a *Alloc) NeedsDocker() bool { return a.willRunIn(InDocker) }

// NeedsPodman is NeedsDocker for Podman.
func (a *Alloc) NeedsPodman() bool { return a.willRunIn(InPodman) }

func (a *Alloc) willRunIn(runtime Runtime) bool {
	return slices.ContainsFunc(a.TasksToRun(), func(t *boltstate.Task) bool { return DriverNamed(t.Driver).Runtime == runtime })
}
