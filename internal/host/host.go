// Package host reads what a Nomad client's machine shows of its allocations, and
// offers the primitive operations that change it. Each subsystem has a package below it.
//
// It makes no judgement about whether an allocation is dead. [Host.Observe] writes
// nothing. Every operation is idempotent, checks its precondition again at the moment
// it acts, and takes plain values, so a caller can journal first and undo later.
package host

import (
	"context"
	"time"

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

// Host names the places on one machine that a Nomad client uses. Every path in it, in
// hints and in results is a real path: one that already lies under Root.
type Host struct {
	// Root is empty for the real machine. Otherwise it is a directory that stands in
	// for "/", and nothing outside it is read or touched: no Docker, firewall,
	// namespace, signal or unmount. A Root without proc has no processes or mounts.
	Root string

	AllocDir       string
	AllocMountsDir string
	// StateDir is the client's state directory, which holds state.db and csi.
	StateDir string
	// DataDir is the agent's data directory. Only its free space is read.
	DataDir string
	// CNIConfigDir defines the custom networks. It need not exist.
	CNIConfigDir string

	// DockerEndpoint is the engine's address. Empty means DOCKER_HOST, then the
	// default socket, as for the agent.
	DockerEndpoint string
	// DockerCA, DockerCert and DockerKey are the TLS files for DockerEndpoint.
	DockerCA, DockerCert, DockerKey string

	// PodmanSockets are the addresses that the agent's config gives the Podman driver. With
	// none, the default socket is asked if a hint has a Podman task, and else no Podman at all.
	PodmanSockets []string

	// Files gives the operations on reservations and cached results.
	cni.Files
}

var (
	// ErrUnavailable marks an operation that needs a real Linux machine, asked of
	// another system or of a Host with a Root.
	ErrUnavailable = machine.ErrUnavailable
	// ErrIncomplete marks a list of agents that may lack some, because not every process could be read.
	ErrIncomplete = processes.ErrIncomplete
	// ErrDockerComing marks an engine that has not answered yet, and is worth waiting for.
	ErrDockerComing = containers.ErrComing
	// ErrDockerNotComing marks an engine that has not answered, with no sign that it will.
	ErrDockerNotComing = containers.ErrNotComing
)

func (h *Host) machine() *machine.Host {
	return &machine.Host{
		Root: h.Root, AllocDir: h.AllocDir, AllocMountsDir: h.AllocMountsDir, StateDir: h.StateDir, CNIConfigDir: h.CNIConfigDir,
		DockerEndpoint: h.DockerEndpoint, DockerCA: h.DockerCA, DockerCert: h.DockerCert, DockerKey: h.DockerKey,
		PodmanSockets: h.PodmanSockets,
	}
}

// Agents is [processes.Agents].
func (h *Host) Agents() (agents []node.Agent, err error) {
	found, err := processes.Agents(h.machine())
	for _, agent := range found {
		agents = append(agents, agent.Agent)
	}
	return agents, err
}

// StartedAt is [processes.StartedAt].
func (h *Host) StartedAt(pid int) (time.Time, error) { return processes.StartedAt(h.machine(), pid) }

// ProgramReplaced is [processes.ProgramReplaced].
func (h *Host) ProgramReplaced(pid int) bool { return processes.ProgramReplaced(h.machine(), pid) }

// StopProcess is [processes.Stop].
func (h *Host) StopProcess(ctx context.Context, p node.Process) error {
	return processes.Stop(ctx, h.machine(), p)
}

// PingDocker is [containers.Ping]. Unlike Observe, it wakes a socket-activated engine.
func (h *Host) PingDocker(ctx context.Context) error { return containers.Ping(ctx, h.machine()) }

// PingPodman is [containers.PingPodman]. Its errors are those of PingDocker.
func (h *Host) PingPodman(ctx context.Context) error { return containers.PingPodman(ctx, h.machine()) }

// RemoveContainer is [containers.Remove].
func (h *Host) RemoveContainer(ctx context.Context, c node.Container, stop bool) error {
	return containers.Remove(ctx, h.machine(), c, stop)
}

// RemoveNamespaces is [namespaces.Remove].
func (h *Host) RemoveNamespaces(ctx context.Context, list []node.Namespace) []error {
	return namespaces.Remove(ctx, h.machine(), list)
}

// RemoveRules is [firewall.Remove].
func (h *Host) RemoveRules(ctx context.Context, groups []node.RuleGroup) []error {
	return firewall.Remove(ctx, h.machine(), groups)
}

// RestoreRules is [firewall.Restore].
func (h *Host) RestoreRules(ctx context.Context, g node.RuleGroup) error {
	return firewall.Restore(ctx, h.machine(), g)
}

// SetAside is [mounts.SetAside].
func (h *Host) SetAside(d node.Directory, dest string) error {
	return mounts.SetAside(h.machine(), d, dest)
}

// MoveBack is [mounts.MoveBack].
func (h *Host) MoveBack(d node.Directory, dest string) error { return mounts.MoveBack(d, dest) }

// CanMove is [mounts.CanMove].
func (h *Host) CanMove(from, to string) error { return mounts.CanMove(h.machine(), from, to) }

// RemoveEmptyTree is [mounts.RemoveEmptyTree].
func (h *Host) RemoveEmptyTree(path string) error { return mounts.RemoveEmptyTree(h.machine(), path) }

// MountShared is [mounts.MountShared].
func (h *Host) MountShared(d node.TaskDir) error { return mounts.MountShared(d) }

// MountSecrets is [mounts.MountSecrets].
func (h *Host) MountSecrets(m node.SecretsMount) error { return mounts.MountSecrets(m) }

// UnmountTaskDir is [mounts.UnmountTaskDir].
func (h *Host) UnmountTaskDir(d node.TaskDir, folders ...string) error {
	return mounts.UnmountTaskDir(h.machine(), d, folders)
}

// MakeAllocDir is [mounts.MakeAllocDir].
func (h *Host) MakeAllocDir(path string) error { return mounts.MakeAllocDir(path) }

// RemoveEmptyCgroup is [cgroups.RemoveEmpty].
func (h *Host) RemoveEmptyCgroup(path string) error { return cgroups.RemoveEmpty(path) }
