package forecast

import (
	"cmp"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// scene is an event on a node as it is now.
type scene struct {
	Event
	now     *node.Node
	outlook node.Outlook
	stop    node.StopEffect
	hooks   node.Hooks
	// asked is the event as it was given. The scene's own has the Downtime that is taken.
	asked Event
	// source is where that came from, and timing says so in words, for a reboot.
	source DowntimeSource
	timing string
	// longestDowntime is more than Downtime if that is a guess.
	longestDowntime time.Duration
	// release is the one that will start. It is empty if that is unknown.
	release string
	// agentRuns says that the agent has yet to be stopped.
	agentRuns bool
	// earlyPIDs counts the stored PIDs of helper processes that the next boot will hand out again.
	earlyPIDs int
	// longestWindow is the longest that a job asks the servers to wait for this node.
	longestWindow time.Duration
}

// bootPIDs is about how many PIDs a machine has handed out by the time that its tasks are back.
const bootPIDs = 10_000

const notLookedAt = "the bundle is from a release of statedoctor that did not look"

func newScene(n *node.Node, e Event) *scene {
	s := &scene{Event: e, asked: e, now: n, hooks: n.HooksNow(), release: cmp.Or(e.To, n.ClientVersion())}
	s.outlook = *cmp.Or(n.Outlook, &node.Outlook{HeartbeatProblem: notLookedAt, UnitProblem: notLookedAt})
	s.earlyPIDs = count(n.Host.StoredPIDs, func(p node.StoredPID) bool { return p.Role != node.RoleTask && p.PID < bootPIDs })
	for _, a := range n.Allocs() {
		if atStake(a) {
			s.longestWindow = max(s.longestWindow, s.disconnectOf(a).LostAfter)
		}
	}
	_, seen := n.Agent()
	if s.agentRuns = seen || n.Live && n.Copied == "" && !n.Host.Sources.Processes.Known(); s.agentRuns {
		s.stop = n.Settings.StopEffect(s.outlook.Unit)
	}
	s.timeDowntime()
	return s
}

// hooksOn reports whether prestart is known to run at the next start, and to repair.
func (s *scene) hooksOn() bool {
	return s.hooks.Mode == node.HooksRepair && !s.hooks.Offline && !s.hasGap(node.GapConfig)
}

func (s *scene) hasGap(gap node.Gap) bool { return slices.Contains(s.hooks.Unprotected, gap) }

// after returns the facts as prestart would find them once the event is over.
func (s *scene) after() *node.Node {
	n := *s.now
	n.Now, n.Live, n.Starting, n.Changing = n.Now.Add(s.Downtime), false, true, nil
	n.Host.Agents = slices.DeleteFunc(slices.Clone(n.Host.Agents), func(agent node.Agent) bool { return agent.StateDB == n.Layout.StateDB })
	if s.To != "" && n.Cluster != nil && n.Cluster.Node != nil {
		cluster, record := *n.Cluster, *n.Cluster.Node
		record.Version, cluster.Node, n.Cluster = s.To, &record, &cluster
	}
	// With --offline the agent's way to the servers was not tried.
	if n.Offline {
		n.Reach.Confirmed = n.Settings.Discovery == "" && !n.Settings.IsServer
	}
	if s.agentRuns {
		s.recordNetworks(&n)
	}
	switch {
	case n.Copied != "":
	case s.Reboot:
		s.reboot(&n.Host)
	case s.stop.KillsTasks != "":
		endProcesses(&n.Host, func(p node.Process) bool { return p.By != node.ByContainer && p.Role != node.RolePause })
	}
	n.Link()
	return &n
}

// changeAllocs gives n its own copy of the stored allocations, with a change made to each.
func changeAllocs(n *node.Node, change func(*boltstate.Alloc)) {
	state := *n.State
	state.Allocs = make([]*boltstate.Alloc, len(state.Allocs))
	for i, a := range n.State.Allocs {
		state.Allocs[i] = new(*a)
		change(state.Allocs[i])
	}
	n.State = &state
}

// recordNetworks stores each network's status. A running agent does so once a minute, and as it stops.
func (s *scene) recordNetworks(n *node.Node) {
	changeAllocs(n, func(a *boltstate.Alloc) {
		if ips := s.now.Alloc(a.ID).Addresses(); len(ips) > 0 && (a.Network == nil || *a.Network == boltstate.NetworkStatus{}) {
			a.Network = &boltstate.NetworkStatus{Address: ips[0].String()}
		}
	})
}

func endProcesses(h *node.Host, ends func(node.Process) bool) {
	h.Processes = slices.DeleteFunc(slices.Clone(h.Processes), ends)
	left := map[int]bool{}
	for _, p := range h.Processes {
		left[p.PID] = true
	}
	h.StoredPIDs = slices.Clone(h.StoredPIDs)
	for i, p := range h.StoredPIDs {
		if !left[p.PID] {
			h.StoredPIDs[i].State = node.PIDGone
		}
	}
}

// reboot ends every process, mount, namespace and firewall rule, and empties /run.
func (s *scene) reboot(h *node.Host) {
	endProcesses(h, func(node.Process) bool { return true })
	h.Agents, h.Cgroups, h.RuleGroups, h.OtherNamespaces = nil, nil, nil, nil
	certain := node.Reading{Status: node.ReadOK}
	h.Sources.Processes, h.Sources.Namespaces, h.Sources.Firewall = certain, certain, certain

	h.Reservations = slices.DeleteFunc(slices.Clone(h.Reservations), func(r node.Reservation) bool { return node.InRun(r.Dir) })
	h.Networks = slices.Clone(h.Networks)
	for i, network := range h.Networks {
		h.Networks[i].Dirs = slices.DeleteFunc(slices.Clone(network.Dirs), node.InRun)
	}

	// Docker starts a pause container again, with nothing but loopback. Tasks' containers stay stopped.
	h.Containers, h.Namespaces = slices.Clone(h.Containers), nil
	for i, c := range h.Containers {
		if c.Pause && c.Running {
			h.Namespaces = append(h.Namespaces, node.Namespace{AllocID: c.AllocID, Path: c.SandboxKey, ContainerID: c.ID, Mounted: true, Occupants: 1})
		} else {
			h.Containers[i].Running, h.Containers[i].PID = false, 0
		}
	}

	h.Directories = slices.Clone(h.Directories)
	for i := range h.Directories {
		h.Directories[i].Mounts = nil
	}
	h.TaskDirs = s.unmountedTaskDirs()
}

func (s *scene) unmountedTaskDirs() []node.TaskDir {
	dirs := slices.Concat(s.now.Host.TaskDirs, s.now.MountedTaskDirs())
	for i, d := range dirs {
		dirs[i].SecretsUnmounted, dirs[i].SharedUnmounted, dirs[i].RunsWithoutShared = true, d.Chroot, false
		if s.outlook.OwnMounts {
			dirs[i].Obstacle = node.OwnMounts
		}
	}
	return dirs
}
