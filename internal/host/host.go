// Package host reads what a Nomad client's machine shows of its allocations, and
// offers the primitive operations that change it. Each subsystem has a package below it.
//
// It makes no judgement about whether an allocation is dead. [Host.Observe] writes
// nothing. Every operation is idempotent, checks its precondition again at the moment
// it acts, and takes plain values, so a caller can journal first and undo later.
package host

import (
	"context"

	"github.com/statedoctor/statedoctor/internal/host/cgroups"
	"github.com/statedoctor/statedoctor/internal/host/cni"
	"github.com/statedoctor/statedoctor/internal/host/containers"
	"github.com/statedoctor/statedoctor/internal/host/firewall"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/mounts"
	"github.com/statedoctor/statedoctor/internal/host/namespaces"
	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Host is a client's machine. Its operations are those that a step needs, as step.Host.
type Host struct {
	machine.Host
	// Files gives the operations on reservations and cached results.
	cni.Files
}

// StopProcess is [processes.Stop].
func (h *Host) StopProcess(ctx context.Context, p node.Process) error {
	return processes.Stop(ctx, &h.Host, p)
}

// ResumeProcess is [processes.Resume].
func (h *Host) ResumeProcess(ctx context.Context, p node.Process) error {
	return processes.Resume(ctx, &h.Host, p)
}

// RemoveContainer is [containers.Remove].
func (h *Host) RemoveContainer(ctx context.Context, c node.Container, stop bool) error {
	return containers.Remove(ctx, &h.Host, c, stop)
}

// RemoveNamespaces is [namespaces.Remove].
func (h *Host) RemoveNamespaces(ctx context.Context, list []node.Namespace) []error {
	return namespaces.Remove(ctx, &h.Host, list)
}

// RemoveRules is [firewall.Remove].
func (h *Host) RemoveRules(ctx context.Context, groups []node.RuleGroup) []error {
	return firewall.Remove(ctx, &h.Host, groups)
}

// RestoreRules is [firewall.Restore].
func (h *Host) RestoreRules(ctx context.Context, g node.RuleGroup) error {
	return firewall.Restore(ctx, &h.Host, g)
}

// SetAside is [mounts.SetAside].
func (h *Host) SetAside(d node.Directory, dest string) error {
	return mounts.SetAside(&h.Host, d, dest)
}

// MoveBack is [mounts.MoveBack].
func (h *Host) MoveBack(d node.Directory, dest string) error { return mounts.MoveBack(d, dest) }

// RemoveEmptyTree is [mounts.RemoveEmptyTree].
func (h *Host) RemoveEmptyTree(path string) error { return mounts.RemoveEmptyTree(&h.Host, path) }

// MountShared is [mounts.MountShared].
func (h *Host) MountShared(d node.TaskDir) error { return mounts.MountShared(d) }

// MountSecrets is [mounts.MountSecrets].
func (h *Host) MountSecrets(m node.SecretsMount) error { return mounts.MountSecrets(m) }

// UnmountTaskDir is [mounts.UnmountTaskDir].
func (h *Host) UnmountTaskDir(d node.TaskDir, folders ...string) error {
	return mounts.UnmountTaskDir(&h.Host, d, folders)
}

// MakeAllocDir is [mounts.MakeAllocDir].
func (h *Host) MakeAllocDir(path string) error { return mounts.MakeAllocDir(path) }

// RemoveEmptyCgroup is [cgroups.RemoveEmpty].
func (h *Host) RemoveEmptyCgroup(path string) error { return cgroups.RemoveEmpty(path) }
