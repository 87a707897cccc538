package host

import (
	"errors"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// processTable is every live process, with the clues that it carries by itself.
type processTable struct {
	procs []*proc
	byPID map[int]*proc
	// strays are hinted PIDs that the listing lacks and kill would accept: threads.
	strays map[int]*proc
	// listed says that no process is missing, though some may be unreadable.
	listed  bool
	agents  []Agent
	runtime bool
	// self and netns are the observer's PID and network namespace.
	self  int
	netns string
}

func (h *Host) readProcesses(l *layout, hints []Hint, hinted map[string]bool) (processTable, Source) {
	t := processTable{byPID: map[int]*proc{}, strays: map[int]*proc{}}
	in := inspector{layout: l, hinted: hinted}
	if h.live() {
		// Another thread of this process may be visiting an allocation's namespace.
		me := proc{dir: "/proc/thread-self"}
		t.self, t.netns, in.mountNS = os.Getpid(), me.link("ns/net"), me.link("ns/mnt")
	}
	var err error
	t.procs, t.listed, err = h.scan(in.inspect)
	t.agents = agentsOf(t.procs)
	for _, p := range t.procs {
		t.byPID[p.pid] = p
		t.runtime = t.runtime || p.runtime
	}
	for _, hint := range hints {
		for _, stored := range hint.Processes {
			t.follow(h, hint.AllocID, stored)
		}
	}
	return t, sourceOf(err)
}

// follow looks at what holds a stored PID.
func (t processTable) follow(h *Host, allocID string, stored ProcessHint) {
	p := t.byPID[stored.PID]
	if p == nil {
		// Thousands of finished tasks have PIDs that are long gone.
		if _, seen := t.strays[stored.PID]; seen || h.live() && pidIsFree(stored.PID) {
			return
		}
		stray, err := h.readProc(stored.PID)
		if err != nil {
			stray = &proc{err: err}
		} else if stray != nil && field(stray.read("status"), "Tgid:") == strconv.Itoa(t.self) {
			stray = nil // one of the observer's own threads
		} else if stray != nil && field(stray.read("status"), "Tgid:") == strconv.Itoa(stored.PID) {
			stray.err = errors.New("started after the listing")
		}
		t.strays[stored.PID] = stray
		return
	}
	tied := slices.ContainsFunc(p.ties, func(t tie) bool { return t.allocID == allocID && t.strong })
	if !tied && !p.kernel && stored.Socket != "" && p.holdsSocket(stored.Socket) {
		p.role = stored.Role
		p.tie(tie{allocID: allocID, task: stored.Task, by: BySocket, strong: true})
	}
}

// identify adds the clues that come from other processes and sources, and lists the result.
func (t processTable) identify(containers []Container, spaces []namespace) []Process {
	t.byContainer(containers)
	t.byDescent()
	t.bySharedCgroup()
	t.doubtInherited()
	owners := map[string][]string{}
	for _, ns := range spaces {
		if ns.identity != "" && ns.identity != t.netns {
			owners[ns.identity] = append(owners[ns.identity], ns.AllocID)
		}
	}
	var found []Process
	for _, p := range t.procs {
		for _, id := range owners[p.netns] {
			p.tie(tie{allocID: id, by: ByNamespace})
		}
		for _, tie := range p.ties {
			role := p.role
			if !tie.strong {
				if t.isObserver(p) {
					continue
				}
				role = RoleTask
			}
			found = append(found, Process{
				PID: p.pid, StartTicks: p.startTicks, Comm: p.comm, AllocID: tie.allocID, Task: tie.task,
				Role: role, By: tie.by, Strong: tie.strong, AllocDir: tie.allocDir,
			})
		}
	}
	return found
}

// isObserver knows this process, and a child of it that has yet to become a firewall tool.
func (t processTable) isObserver(p *proc) bool {
	me := t.byPID[t.self]
	return me != nil && (p == me || p.parent == me.pid && p.comm == me.comm)
}

func (t processTable) byContainer(containers []Container) {
	byID, byPID := map[string]*Container{}, map[int]*Container{}
	for i, c := range containers {
		if c.Running {
			byID[c.ID], byPID[c.PID] = &containers[i], &containers[i]
		}
	}
	if len(byID) == 0 {
		return
	}
	for _, p := range t.procs {
		var c *Container
		// The engine's PIDs may be another machine's or namespace's, so one alone is not believed.
		if parent := t.byPID[p.parent]; parent != nil && parent.runtime {
			c = byPID[p.pid]
		}
		for word := range strings.FieldsFuncSeq(p.cgroups, func(r rune) bool { return strings.ContainsRune("/-.:\n", r) }) {
			if named := byID[word]; named != nil {
				c = named
			}
		}
		if c == nil {
			continue
		}
		if c.Derived() {
			p.ties = slices.DeleteFunc(p.ties, func(t tie) bool { return t.allocID == c.AllocID })
			p.tie(tie{allocID: c.AllocID, by: ByContainer})
			continue
		}
		if c.Pause {
			p.role = RolePause
		}
		p.contained = c.AllocID
		p.tie(tie{c.AllocID, c.Task, c.AllocDir, ByContainer, true})
	}
}

// byDescent hands strong ties down to children, and to the rest of a leader's session,
// which keeps a daemon that was orphaned without starting a session of its own.
func (t processTable) byDescent() {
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
					tie.by = ByDescent
					p.tie(tie)
				}
			}
			if elder.role == RolePause && len(p.ties) == 1 {
				p.role = RolePause
			}
		}
	}
	for _, p := range t.procs {
		inherit(p)
	}
}

// randomCgroup is a task's own group under cgroup v1 before Nomad 1.7. Its name says nothing.
var randomCgroup = regexp.MustCompile(`(?m):freezer:.*/nomad/` + uuidPattern + `$`)

// bySharedCgroup finds a daemon that shed every other clue by the company it keeps.
func (t processTable) bySharedCgroup() {
	members, ties := map[string][]*proc{}, map[string][]tie{}
	for _, p := range t.procs {
		if group := randomCgroup.FindString(p.cgroups); group != "" {
			members[group] = append(members[group], p)
			for _, tie := range p.ties {
				if tie.by = ByCgroup; tie.strong && !slices.Contains(ties[group], tie) {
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

func (t processTable) countOccupants(spaces []namespace) []Namespace {
	count := map[string]int{}
	for _, p := range t.procs {
		if p.netns != "" && p.pid != t.self {
			count[p.netns]++
		}
	}
	var list []Namespace
	for _, ns := range spaces {
		ns.Occupants = count[ns.identity]
		list = append(list, ns.Namespace)
	}
	return list
}

func (t processTable) storedPIDs(hints []Hint, identified []Process) []StoredPID {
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
	list := slices.Grow([]StoredPID(nil), count)
	for _, hint := range hints {
		for _, stored := range hint.Processes {
			s := StoredPID{AllocID: hint.AllocID, Task: stored.Task, Role: stored.Role, PID: stored.PID, State: PIDOther}
			p := t.byPID[stored.PID]
			if p == nil {
				p = t.strays[stored.PID]
			}
			switch {
			case p == nil && t.listed, p != nil && t.isObserver(p): // the observer ends before the agent starts
				s.State = PIDGone
			case holds[claim{hint.AllocID, stored.PID}]:
				s.State = PIDExpected
			case p == nil, p.err != nil:
				s.State = PIDUnknown
			case p.role != RoleTask && p.role == stored.Role && len(p.ties) == 0 && stored.Socket == "":
				s.State = PIDUnknown // the right kind of helper, with nothing to say whose
			}
			if p != nil {
				s.Comm = p.comm
			}
			list = append(list, s)
		}
	}
	return list
}
