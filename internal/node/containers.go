package node

import (
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
)

// Container is a Docker or Podman container that Nomad made, in any state.
type Container struct {
	ID      string `json:"id"`
	Name    string `json:"name"`
	AllocID string `json:"alloc_id"`
	Task    string `json:"task,omitempty"`
	Pause   bool   `json:"pause,omitempty"`
	// Running includes paused and restarting.
	Running     bool   `json:"running"`
	PID         int    `json:"pid,omitempty"`
	SandboxKey  string `json:"sandbox_key,omitempty"`
	NetworkMode string `json:"network_mode,omitempty"`
	// Address is a running container's own IPv4 address, in the Docker network named Network.
	Address string `json:"address,omitempty"`
	Network string `json:"network,omitempty"`
	// AddressIPv6 is its global address in that network.
	AddressIPv6 string       `json:"address_ipv6,omitempty"`
	Net         ContainerNet `json:"net,omitzero"`
	// AllocDir is as in [Process], from the container's mounts. A pause container has none.
	AllocDir string `json:"alloc_dir,omitempty"`
	// Paused says that the engine has frozen it.
	Paused bool `json:"paused,omitempty"`
	// ServesLogs says that its logging driver is one from which the engine can always stream.
	ServesLogs bool `json:"serves_logs,omitempty"`
	// Unmonitored says that it runs under Podman and has lost its conmon.
	Unmonitored bool `json:"unmonitored,omitempty"`
	// Podman is the socket of the Podman that has it. It is empty for a container of Docker's.
	Podman string `json:"podman,omitempty"`
	// Unreadable is why only its name and allocation are certain. TimedOut is as in [Reading].
	Unreadable string `json:"unreadable,omitempty"`
	TimedOut   bool   `json:"-"`
}

// Derived reports whether the container only looks like a task's: it has Nomad's label, but neither its name nor its
// directory. `docker commit` puts the label, and the task's environment, into the image.
// Podman's driver sets no label by default, so there a name without the directory is not enough.
func (c Container) Derived() bool {
	return c.AllocDir == "" && (c.Podman != "" || !strings.HasSuffix(c.Name, c.AllocID))
}

// ContainerNet is what the engine has set up for a running container.
type ContainerNet struct {
	Published []MappedPort `json:"published,omitempty"`
	// Gateways are the host's addresses in the container's network, each with its subnet. An internal network has none.
	Gateways []netip.Prefix `json:"gateways,omitempty"`
	// Emulated says that its runtime has a network stack of its own, and may take the addresses off the interface.
	Emulated bool `json:"emulated,omitempty"`
}

// Joined reports whether the container runs in another container's network namespace.
func (c Container) Joined() bool { return strings.HasPrefix(c.NetworkMode, "container:") }

// TaskContainers is TaskProcesses for running containers. A pause container does not count.
func (a *Alloc) TaskContainers(name string) []Container {
	var found []Container
	for _, c := range a.Containers {
		if c.Running && !c.Pause && (name == "" || c.Task == name) {
			found = append(found, c)
		}
	}
	return found
}

// OwnContainers are those of TaskContainers that Nomad started, and so the only
// ones to attach to or stop. The others still count as alive.
func (a *Alloc) OwnContainers(name string) []Container {
	return slices.DeleteFunc(a.TaskContainers(name), Container.Derived)
}

// Container returns the running container that a task's handle names.
func (a *Alloc) Container(task string) (Container, bool) {
	if h := a.handle(task); h != nil {
		if i := slices.IndexFunc(a.Containers, func(c Container) bool { return c.Running && c.ID == h.ContainerID }); i >= 0 {
			return a.Containers[i], true
		}
	}
	return Container{}, false
}

// ExitedContainers returns its stopped task containers, unless it is over and
// the agent is configured to keep them. One that holds a result is left out.
func (a *Alloc) ExitedContainers() []Container {
	return slices.DeleteFunc(slices.Clone(a.Containers), func(c Container) bool {
		kept := a.node.Settings.keepsContainers(c.Podman != "")
		// Under another name it is an operator's: `docker commit` and `docker rename` keep Nomad's label.
		return c.Running || c.Pause || kept && a.Finished() || !strings.HasSuffix(c.Name, a.ID) || c.Derived() || a.holdsResult(c)
	})
}

// holdsResult reports whether an exited container has the result of a task that runs once, and the agent has yet to
// collect it. If the agent finds the container gone, it runs the task again.
func (a *Alloc) holdsResult(c Container) bool {
	return a.Local != nil && slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool {
		once := a.Spec().TaskRunsOnce(Lifecycle(t.Hook), t.Sidecar)
		// A poststop task runs even in an allocation that has failed or is forgotten.
		due := Lifecycle(t.Hook) == Poststop || a.WillRestore() && !a.Gone
		return once && due && t.State == boltstate.TaskRunning && t.Handle != nil && t.Handle.ContainerID == c.ID
	})
}

// SharedCpuset returns the cgroup that has the cores which a task without cores of its own may use. Docker's
// driver copies them to the container whenever another task reserves or frees one. It is empty if the host shows no cgroup of the task.
func (a *Alloc) SharedCpuset(task string) string {
	for _, g := range a.cgroups {
		switch path.Base(g.Path) {
		case a.ID + "." + task + ".scope":
			return g.Path
		case a.ID + "." + task:
			// In version 1 they share one group, in a tree beside this controller's.
			if controller, _, found := strings.Cut(g.Path, "/nomad/"); found {
				return path.Join(path.Dir(controller), "cpuset/nomad/share")
			}
		}
	}
	return ""
}
