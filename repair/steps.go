package repair

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// Steps is a part of a fix. The functions of this package make them, for programs
// that build fixes of their own.
type Steps = step.List

// New returns a fix that needs confirming.
func New(summary string, parts ...Steps) *Fix { return gate.Propose(summary, parts...) }

// Stop returns a fix that ends processes and containers, and then takes the
// other steps. A process that Nomad did not start is never signalled.
func Stop(summary string, processes []node.Process, containers []node.Container, then ...Steps) *Fix {
	stops := step.Stop(processes, containers)
	fix := New(summary, stops, slices.Concat(then...))
	fix.StopsTask = slices.ContainsFunc(stops, func(s step.Step) bool { return s.Effects()[0].Act&step.StopsTask != 0 })
	return fix
}

// Edit changes records of state.db. All edits of a round are one transaction.
func Edit(edits ...boltstate.Edit) Steps { return step.Edits(edits...) }

// Rebuild replaces a damaged state.db with a new file of what can be reached in
// it, and what was salvaged of the allocations in keep.
func Rebuild(keep []string) Steps { return Steps{step.Rebuild{Damaged: true, Keep: keep}} }

// Compact replaces a sound state.db with a copy that has no free pages.
func Compact() Steps { return Steps{step.Rebuild{}} }

// RemoveContainers removes pause containers and exited ones. A task container
// that turns out to be running is refused.
func RemoveContainers(containers []node.Container) Steps {
	return step.RemoveContainers(containers, false)
}

// ReleaseNetwork removes all that an allocation's network left on the host:
// pause container, namespace, firewall rules, cached result and addresses.
func ReleaseNetwork(net node.Network) Steps { return step.ReleaseNetwork(net) }

// Release frees one address that belongs to no allocation.
func Release(r node.Reservation) Steps { return Steps{step.Release{Reservation: r}} }

// Reserve records an address that is in use.
func Reserve(r node.Reservation) Steps { return Steps{step.Reserve{Reservation: r}} }

// SetAside unmounts an allocation's directories and moves them out of Nomad's
// way, to be deleted when the run expires. A symlink is left where it is, and so
// is a CSI folder with anything in it.
func SetAside(dirs []node.Directory) Steps { return step.SetAsideAll(dirs) }

// ForeignMounts lists the mounts that SetAside would undo and Nomad did not make for itself.
func ForeignMounts(dirs []node.Directory) []string { return node.ForeignMounts(dirs) }

// DeleteService removes a registration from Nomad's catalog.
func DeleteService(r node.Registration) Steps { return Steps{step.DeleteService{Registration: r}} }

// DeregisterService removes a service and its checks from the local Consul agent.
func DeregisterService(id string) Steps { return Steps{step.Deregister{ServiceID: id}} }

// WriteServers writes a config file that gives the agent its servers' addresses.
// If one of them is not HOST:PORT, the step fails when it is applied.
func WriteServers(path string, peers []string) Steps {
	write, _ := step.WriteServers(path, peers, true)
	return Steps{write}
}

// RescheduleReplacement forces the reschedule of a failed allocation, after
// which the scheduler no longer counts it towards its group.
func RescheduleReplacement(failed *node.ServerAlloc) Steps {
	return Steps{step.Retire{Subject: step.SubjectOf(failed)}}
}

// CollectReplacement runs the servers' garbage collector, for the sake of one
// failed allocation that can never be rescheduled.
func CollectReplacement(failed *node.ServerAlloc) Steps {
	return Steps{step.Retire{Subject: step.SubjectOf(failed), Collect: true}}
}
