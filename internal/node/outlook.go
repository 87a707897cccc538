package node

import (
	"path"
	"slices"
	"time"
)

// Outlook has the facts that only a forecast needs. No check reads it.
type Outlook struct {
	// Heartbeats is nil if no server showed its settings, and HeartbeatProblem is why.
	Heartbeats       *Heartbeats `json:"heartbeats,omitempty"`
	HeartbeatProblem string      `json:"heartbeat_problem,omitempty"`
	// OtherNodes counts the other nodes that are ready and eligible. It is nil if
	// they could not be listed, or if no allocation has a disconnect window.
	OtherNodes *int `json:"other_nodes,omitempty"`
	// BridgePlugin is the version that the agent found for the CNI bridge plugin, or empty.
	// It is nil if the node's record was not read.
	BridgePlugin *string `json:"bridge_plugin,omitempty"`

	// Unit is nil if the agent's systemd unit could not be read, and UnitProblem is why.
	Unit        *UnitStop `json:"unit,omitempty"`
	UnitProblem string    `json:"unit_problem,omitempty"`
	// LastBoot is nil if the last reboot tells nothing about the next, and LastBootProblem is why.
	LastBoot        *LastBoot `json:"last_boot,omitempty"`
	LastBootProblem string    `json:"last_boot_problem,omitempty"`
	// OwnMounts says that the unit's main process has a mount namespace of its own, as prestart then will.
	OwnMounts bool `json:"own_mounts,omitempty"`
	// Hooked and Prestart are what a bundle of an earlier release has in place of Node.Hooks.
	Hooked   bool       `json:"hooked,omitempty"`
	Prestart HookLimits `json:"prestart,omitzero"`
}

// HookLimits is how the settings file and its line in the unit narrow or widen what a hook does.
type HookLimits struct {
	// Broken says that it cannot run, Observes that it changes nothing, and Offline that it asks no server.
	Broken   bool `json:"broken,omitempty"`
	Observes bool `json:"observes,omitempty"`
	Offline  bool `json:"offline,omitempty"`
	// These are check IDs.
	Only  []string `json:"only,omitempty"`
	Skip  []string `json:"skip,omitempty"`
	Allow []string `json:"allow,omitempty"`
}

// Heartbeats are the servers' settings that say how long a node may be silent.
type Heartbeats struct {
	MinTTL time.Duration `json:"min_ttl"`
	Grace  time.Duration `json:"grace"`
}

// DefaultHeartbeats are Nomad's.
var DefaultHeartbeats = Heartbeats{MinTTL: 10 * time.Second, Grace: 10 * time.Second}

// Window is how long after its agent stops a node is marked down, at the earliest and at the
// latest. The next heartbeat may be due at once, or in up to twice the least time to live.
func (h Heartbeats) Window() (earliest, latest time.Duration) { return h.Grace, h.Grace + 2*h.MinTTL }

// MountedTaskDirs returns the tasks' directories that have their mounts now, as they would be without them.
func (n *Node) MountedTaskDirs() (dirs []TaskDir) {
	for _, a := range n.Allocs() {
		top, exists := a.Dir()
		if !exists || !a.WillRestore() {
			continue
		}
		for _, t := range a.Local.Tasks {
			d := TaskDir{AllocID: a.ID, Task: t.Name, Path: path.Join(top.Path, t.Name), Chroot: DriverNamed(t.Driver).Chroot}
			d.SecretsUnmounted, d.SharedUnmounted = true, d.Chroot
			mounted := slices.ContainsFunc(top.Mounts, func(m Mount) bool { return m.Path == path.Join(d.Path, "secrets") })
			if mounted && !slices.ContainsFunc(a.taskDirs, func(known TaskDir) bool { return known.Task == t.Name }) {
				dirs = append(dirs, d)
			}
		}
	}
	return dirs
}
