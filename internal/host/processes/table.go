// Package processes finds the processes of allocations and the running agents in /proc, and stops a process.
package processes

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/mounts"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/uuid"
)

// Table is every live process, with the clues that it carries by itself.
type Table struct {
	procs []*proc
	byPID map[int]*proc
	// threads are hinted PIDs that the listing lacks, and that kill would accept.
	threads map[int]*proc
	// ownPlugins says whether each stored plugin of the agent still has its PID.
	ownPlugins map[machine.ProcessHint]bool
	// listed says that no process is missing, though some may be unreadable.
	listed  bool
	agents  []node.Agent
	runtime bool
	// self and netns are the observer's PID and network namespace.
	self  int
	netns string
}

// Read looks at every process. With an error, what it returns is true but may be incomplete.
func Read(h *machine.Host, l *mounts.Layout, hints []machine.Hint, hinted map[string]bool) (Table, error) {
	t := Table{byPID: map[int]*proc{}, threads: map[int]*proc{}, ownPlugins: map[machine.ProcessHint]bool{}}
	in := inspector{Layout: l, host: h, hinted: hinted}
	if h.Live() {
		// Another thread of this process may be visiting an allocation's namespace.
		me := proc{dir: "/proc/thread-self"}
		t.self, t.netns, in.mountNS = os.Getpid(), me.link("ns/net"), me.link("ns/mnt")
	}
	var err error
	t.procs, t.listed, err = scan(h, in.inspect)
	for _, p := range t.procs {
		t.byPID[p.pid] = p
		t.runtime = t.runtime || p.runtime
		if p.agent != nil {
			t.agents = append(t.agents, p.agent.Agent)
		}
	}
	for _, hint := range hints {
		for _, stored := range hint.Processes {
			t.follow(h, hint.AllocID, stored)
		}
	}
	t.findPlugins(h)
	t.findListeners()
	t.findLimits(h, hints)
	for i, agent := range t.agents {
		if agent.StateDB != "" && fsutil.Same(filepath.Dir(agent.StateDB), h.StateDir) {
			t.agents[i].StateDB = filepath.Join(h.StateDir, "state.db")
		}
	}
	return t, err
}

// Describe fills in the facts that come from processes, with no further I/O. It takes the containers
// from f, and counts the occupants of f's namespaces. With an error they may be incomplete.
func (t Table) Describe(f *node.Host, hints []machine.Hint) error {
	f.Agents, f.ContainerRuntime, f.NetNS = t.agents, t.runtime, t.netns
	f.ContainerMonitor = slices.ContainsFunc(t.procs, (*proc).isConmon)
	f.CgroupsV1 = slices.ContainsFunc(t.procs, func(p *proc) bool { return strings.Contains(p.cgroups, ":cpuset:") })
	f.Shimmed, f.ShimsKnown = t.shimmed()
	occupants := t.NetNamespaces()
	owners := map[string][]string{}
	for i, ns := range f.Namespaces {
		f.Namespaces[i].Occupants = len(occupants[ns.ID])
		if ns.ID != "" && ns.ID != t.netns {
			owners[ns.ID] = append(owners[ns.ID], ns.AllocID)
		}
	}
	f.Processes = t.identify(f.Containers, owners)
	f.StoredPIDs = t.storedPIDs(hints, f.Processes)
	return t.doubtStuck()
}

// shimmed lists the containers that have a shim. known is false if there may be others.
func (t Table) shimmed() (ids []string, known bool) {
	known = t.listed
	for _, p := range t.procs {
		if p.shimOf != "" {
			ids = append(ids, p.shimOf)
		} else if p.mayBeShim() {
			known = false
		}
	}
	return ids, known
}

// NetNamespaces gives, by the ID of each network namespace, the path to it of every process in it.
func (t Table) NetNamespaces() map[string][]string {
	paths := map[string][]string{}
	for _, p := range t.procs {
		// A thread of this process may be visiting a namespace.
		if p.netns != "" && p.pid != t.self {
			paths[p.netns] = append(paths[p.netns], p.dir+"/ns/net")
		}
	}
	return paths
}

// follow looks at what holds a stored PID.
func (t Table) follow(h *machine.Host, allocID string, stored machine.ProcessHint) {
	p := t.byPID[stored.PID]
	if p == nil {
		// Thousands of finished tasks have PIDs that are long gone.
		if _, seen := t.threads[stored.PID]; seen || h.Live() && pidIsFree(stored.PID) {
			return
		}
		thread, err := readProc(h, stored.PID)
		if err != nil {
			thread = &proc{err: err}
		} else if thread != nil && field(thread.read("status"), "Tgid:") == strconv.Itoa(t.self) {
			thread = nil // one of the observer's own threads
		} else if thread != nil && field(thread.read("status"), "Tgid:") == strconv.Itoa(stored.PID) {
			thread.err = errors.New("started after the listing")
		}
		t.threads[stored.PID] = thread
		return
	}
	if allocID == "" {
		t.ownPlugins[stored] = !p.kernel && stored.Socket != "" && p.holdsSocket(stored.Socket)
		return
	}
	tied := p.belongsTo(allocID)
	if !tied && !p.kernel && stored.Socket != "" && p.holdsSocket(stored.Socket) {
		p.role = stored.Role
		p.tie(tie{allocID: allocID, task: stored.Task, by: node.BySocket, strong: true})
	} else if !tied && p.stuck != nil {
		// Its environment might have shown that it is still the task.
		p.tie(tie{allocID: allocID, task: stored.Task, by: node.ByStoredPID})
	}
}

func (p *proc) belongsTo(allocID string) bool {
	return slices.ContainsFunc(p.ties, func(t tie) bool { return t.allocID == allocID && t.strong })
}

// identify adds the clues that come from other processes and sources, and lists the result.
// owners are the allocations of each network namespace.
func (t Table) identify(containers []node.Container, owners map[string][]string) []node.Process {
	t.doubtPodmanEnvironments()
	t.byContainer(containers)
	t.byDescent()
	t.bySharedCgroup()
	t.doubtInherited()
	var found []node.Process
	observers := t.observerAndAncestors()
	for _, p := range t.procs {
		for _, id := range owners[p.netns] {
			p.tie(tie{allocID: id, by: node.ByNamespace})
		}
		for _, tie := range p.ties {
			role, plugin, logs := p.role, p.plugin, p.logs
			if !tie.strong {
				if t.isObserver(p) {
					continue
				}
				role = node.RoleTask
			}
			if !isHelper(role) {
				plugin, logs = node.Plugin{}, node.LogFaults{}
			}
			found = append(found, node.Process{
				PID: p.pid, StartTicks: p.startTicks, Comm: p.comm, AllocID: tie.allocID, Task: tie.task,
				Role: role, By: tie.by, Strong: tie.strong, AllocDir: tie.allocDir, Plugin: plugin, Suspended: p.suspended, NetNS: p.netns,
				Lineage: p.lineage(observers[p]), Logs: logs, Limits: p.limits, Listens: p.listens, MayListen: p.mayListen,
			})
		}
	}
	return found
}

// lineage leaves out a log helper, which is in the agent's session and starts nothing.
func (p *proc) lineage(observes bool) node.Lineage {
	switch p.role {
	case node.RoleExecutor:
		return node.Lineage{Group: p.group, Session: p.session}
	case node.RoleTask:
		return node.Lineage{Parent: p.parent, Group: p.group, Session: p.session, Shared: observes || p.agent != nil || p.runtime}
	}
	return node.Lineage{}
}

func (t Table) observerAndAncestors() map[*proc]bool {
	line := map[*proc]bool{}
	for p := t.byPID[t.self]; p != nil && !line[p]; p = t.byPID[p.parent] {
		line[p] = true
	}
	return line
}

// isObserver knows this process, and a child of it that has yet to become a firewall tool.
func (t Table) isObserver(p *proc) bool {
	me := t.byPID[t.self]
	return me != nil && (p == me || p.parent == me.pid && p.comm == me.comm)
}

func (t Table) byContainer(containers []node.Container) {
	byID, byPID := map[string]*node.Container{}, map[int]*node.Container{}
	for i, c := range containers {
		if c.Running {
			byID[c.ID], byPID[c.PID] = &containers[i], &containers[i]
		}
	}
	if len(byID) == 0 {
		return
	}
	for _, p := range t.procs {
		var c *node.Container
		// The engine's PIDs may be another machine's or namespace's, so one alone is not believed.
		if parent := t.byPID[p.parent]; parent != nil && (parent.runtime || parent.isConmon()) {
			c = byPID[p.pid]
		}
		for word := range strings.FieldsFuncSeq(p.cgroups, func(r rune) bool { return strings.ContainsRune("/-.:\n", r) }) {
			if named := byID[word]; named != nil {
				c = named
			}
		}
		// Under systemd, conmon's own cgroup is named after the container too.
		if c == nil || p.isConmon() {
			continue
		}
		if c.Derived() {
			p.ties = slices.DeleteFunc(p.ties, func(t tie) bool { return t.allocID == c.AllocID })
			p.tie(tie{allocID: c.AllocID, by: node.ByContainer})
			continue
		}
		if c.Pause {
			p.role = node.RolePause
		}
		// An orphan goes to init, or to a service manager.
		if parent := t.byPID[p.parent]; c.Podman != "" && p.pid == c.PID && parent != nil && (parent.pid == 1 || parent.comm == "systemd") {
			c.Unmonitored = true
		}
		p.contained = c.AllocID
		p.tie(tie{c.AllocID, c.Task, c.AllocDir, node.ByContainer, true})
	}
}

// byDescent hands strong ties down to children, and to the rest of a leader's session,
// which keeps a daemon that was orphaned without starting a session of its own.
func (t Table) byDescent() {
	visited := map[*proc]bool{}
	var inherit func(p *proc)
	inherit = func(p *proc) {
		if visited[p] {
			return
		}
		visited[p] = true
		for _, pid := range []int{p.parent, p.session} {
			elder := t.byPID[pid]
			// Init adopts every orphan, and a younger process has only been given the PID.
			if elder == nil || elder == p || pid == 1 || elder.startTicks > p.startTicks {
				continue
			}
			inherit(elder)
			for _, tie := range elder.ties {
				if tie.strong {
					tie.by = node.ByDescent
					p.tie(tie)
				}
			}
			if elder.role == node.RolePause && len(p.ties) == 1 {
				p.role = node.RolePause
			}
		}
	}
	for _, p := range t.procs {
		inherit(p)
	}
}

// randomCgroup returns a task's own group under cgroup v1 before Nomad 1.7. Its name says nothing.
func (p *proc) randomCgroup() string {
	for line := range strings.Lines(p.cgroups) {
		_, group, _ := strings.Cut(strings.TrimSpace(line), ":freezer:")
		if parent, name := path.Split(group); strings.HasSuffix(parent, "/nomad/") && uuid.Is(name) {
			return group
		}
	}
	return ""
}

// bySharedCgroup finds a daemon that shed every other clue by the company it keeps.
func (t Table) bySharedCgroup() {
	members, ties := map[string][]*proc{}, map[string][]tie{}
	for _, p := range t.procs {
		if group := p.randomCgroup(); group != "" {
			members[group] = append(members[group], p)
			for _, tie := range p.ties {
				if tie.by = node.ByCgroup; tie.strong && !slices.Contains(ties[group], tie) {
					ties[group] = append(ties[group], tie)
				}
			}
		}
	}
	for group, procs := range members {
		for _, p := range procs {
			for _, tie := range ties[group] {
				// With two allocations in it, the group proves neither's claim.
				tie.strong = !slices.ContainsFunc(ties[group], tie.differsInAlloc)
				p.tie(tie)
			}
		}
	}
}

func (t tie) differsInAlloc(other tie) bool { return t.allocID != other.allocID }

func (t Table) storedPIDs(hints []machine.Hint, identified []node.Process) []node.StoredPID {
	type claim struct {
		allocID string
		pid     int
	}
	holds := map[claim]bool{}
	for _, p := range identified {
		holds[claim{p.AllocID, p.PID}] = true
	}
	count := 0
	for _, hint := range hints {
		count += len(hint.Processes)
	}
	list := slices.Grow([]node.StoredPID(nil), count)
	for _, hint := range hints {
		for _, stored := range hint.Processes {
			s := node.StoredPID{AllocID: hint.AllocID, Task: stored.Task, Role: stored.Role, PID: stored.PID, State: node.PIDOther}
			p := t.byPID[stored.PID]
			if p == nil {
				p = t.threads[stored.PID]
			}
			switch {
			case p == nil && t.listed, p != nil && t.isObserver(p): // the observer ends before the agent starts
				s.State = node.PIDGone
			case p != nil && p.stuck != nil && !p.belongsTo(hint.AllocID) && !t.ownPlugins[stored]:
				s.State = node.PIDUnknown
			case holds[claim{hint.AllocID, stored.PID}], t.ownPlugins[stored]:
				s.State = node.PIDExpected
			case p == nil, p.err != nil:
				s.State = node.PIDUnknown
			case p.role != node.RoleTask && p.role == stored.Role && len(p.ties) == 0 && stored.Socket == "":
				s.State = node.PIDUnknown // the right kind of helper, with nothing to say whose
			}
			if p != nil {
				s.Comm, s.Suspended = p.comm, p.suspended
			}
			list = append(list, s)
		}
	}
	return list
}
