package checks

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// truth is what a generated allocation really is. It is noted as the facts are
// made, and owes nothing to the model under test.
type truth struct {
	// fragile is a task's directory in which a new tmpfs would cost a file, or land elsewhere.
	fragile                             bool
	alive, disconnected, unfinished     bool
	unsentResult, poststop, csi, volume bool
	loggedIn, awaited                   bool
	// adopted is a live task that its driver takes over if the agent starts it, and daemon what a task left when it ended.
	adopted, daemon bool
}

// world is a generated node.
type world struct {
	*node.Node
	random *rand.Rand
	truths map[string]*truth
}

func (w *world) chance(oneIn int) bool { return w.random.IntN(oneIn) == 0 }

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

// generate makes a node on which anything may be wrong with each allocation. A seed always gives the same one.
func generate(seed uint64) *world {
	s := newScene()
	w := &world{Node: s.Node, random: rand.New(rand.NewPCG(seed, 0)), truths: map[string]*truth{}}
	w.State.Allocs, w.Cluster.Allocs, w.Cluster.Services = nil, map[string]*node.ServerAlloc{}, nil
	w.Host = node.Host{Hostname: "node1", Sources: w.Host.Sources, Networks: w.Host.Networks, AllocDir: w.Host.AllocDir, ContainerRuntime: true, ContainerMonitor: true}
	w.Host.Sources.Podman = node.Reading{Status: node.ReadOK}
	w.Cluster.Node.Version = pick(w, "1.7.7", "1.11.3")
	if w.chance(8) {
		w.State.Damage = []boltstate.Damage{{Kind: boltstate.DamagePage, Lossy: true}}
	}
	for i := range 1 + w.random.IntN(4) {
		w.addAlloc(i)
	}
	return w
}

// draft is an allocation in the making.
type draft struct {
	*truth
	index   int
	id      string
	driver  string
	network string
	local   *boltstate.Alloc
	server  *node.ServerAlloc
}

func (w *world) addAlloc(index int) {
	template := newScene()
	d := &draft{
		truth: &truth{}, index: index, id: fmt.Sprintf("%08x-0000-4000-8000-000000000000", index+1), local: template.local, server: template.server,
		driver: pick(w, "raw_exec", "exec", "docker", "docker", "podman", "virt"), network: pick(w, node.BridgeNetwork, node.BridgeNetwork, "custom"),
	}
	w.truths[d.id] = d.truth
	kind := pick(w, "service", "system", "batch")
	d.local.ID, d.local.JobType, d.local.Tasks[0].Driver = d.id, kind, d.driver
	d.server.ID, d.server.JobType, d.server.Tasks[0].Driver, d.server.HasCopy = d.id, node.JobType(kind), d.driver, !w.chance(8)
	if d.network != node.BridgeNetwork {
		d.local.NetworkMode, d.server.NetworkMode = "cni/custom", "cni/custom"
	}
	w.addServerCopy(d)
	if !w.chance(4) {
		w.addRecords(d)
	}
	w.addTasks(d)
	w.addNetwork(d)
	w.addDirs(d)
	if w.chance(3) {
		w.Cluster.Services = append(w.Cluster.Services, node.Registration{ID: "_nomad-task-" + d.id, Name: "web", Namespace: "default", AllocID: d.id})
	}
	if w.chance(4) {
		w.Consul.Services = append(w.Consul.Services, node.ConsulService{ID: "_nomad-task-" + d.id, AllocID: d.id, Checks: []node.ConsulCheck{{Status: node.Critical}}})
	}
	if d.awaited = w.chance(5); d.awaited {
		next := fmt.Sprintf("%08x-0000-4000-8000-000000000001", index+1)
		w.Cluster.Allocs[next] = &node.ServerAlloc{ID: next, NodeID: nodeID, DesiredStatus: "run", ClientStatus: "pending", PreviousAllocation: d.id}
	}
}

func (w *world) addServerCopy(d *draft) {
	if w.chance(3) {
		w.Cluster.Gone[d.id], d.server = true, nil
		return
	}
	d.server.DesiredStatus = pick[node.DesiredStatus](w, "run", "stop")
	d.server.ClientStatus = pick(w, node.Pending, node.Running, node.Complete, node.Failed, node.Lost, node.StatusUnknown)
	d.disconnected = d.server.ClientStatus == node.StatusUnknown
	d.unfinished = d.disconnected || d.server.ClientStatus == node.Pending || d.server.ClientStatus == node.Running
	w.Cluster.Allocs[d.id] = d.server
}

func (w *world) addRecords(d *draft) {
	l := d.local
	w.State.Allocs = append(w.State.Allocs, l)
	l.DesiredStatus, l.Tasks[0].State = pick(w, "run", "run", "stop"), pick(w, boltstate.TaskPending, boltstate.TaskRunning, boltstate.TaskDead, boltstate.TaskDead)
	l.Tasks[0].Handle = pick(w, nil, &boltstate.Handle{Executor: boltstate.Plugin{PID: d.pid(0)}, ContainerID: d.id})
	l.Acknowledged = &boltstate.Acknowledged{ClientStatus: pick(w, "running", "complete")}
	if d.poststop = w.chance(5); d.poststop {
		l.Tasks = append(l.Tasks, boltstate.Task{Name: "cleanup", Driver: d.driver, Hook: "poststop", State: boltstate.TaskPending})
		if d.server != nil {
			d.server.Tasks = append(d.server.Tasks, node.ServerTask{Name: "cleanup", Driver: d.driver, Hook: node.Poststop, State: boltstate.TaskPending})
		}
	}
	heard := d.server == nil && l.Acknowledged.ClientStatus == "complete" ||
		d.server != nil && (d.server.ClientStatus == node.Complete || d.server.ClientStatus == node.Failed)
	d.unsentResult = l.JobType == "batch" && l.Tasks[0].State == boltstate.TaskDead && !d.poststop && !heard
	if d.loggedIn = w.chance(5) && !l.TerminalAtRestore(); d.loggedIn {
		l.ConsulTokens = []boltstate.ConsulToken{{Cluster: node.DefaultConsul}}
	}
	if len(w.State.Damage) > 0 && w.chance(2) {
		l.Salvaged = []boltstate.Path{boltstate.AllocPath(d.id)}
	}

	spoil := func(oneIn int, problem boltstate.Problem, effect boltstate.Effect, below ...string) bool {
		if !w.chance(oneIn) {
			return false
		}
		w.State.BadRecords = append(w.State.BadRecords, boltstate.BadRecord{Path: append(boltstate.AllocPath(d.id), below...), Problem: problem, Effect: effect})
		return true
	}
	spoil(4, boltstate.ProblemUndecodable, boltstate.EffectSkip, "deploy_status")
	if spoil(8, boltstate.ProblemUndecodable, boltstate.EffectIgnored, "acknowledged_state") {
		l.Acknowledged = nil
	}
	if spoil(10, boltstate.ProblemUndecodable, boltstate.EffectSkip, "task-t", "local_state") {
		l.Tasks[0].Handle, l.Tasks[0].HasLocalState = nil, false
	}
	if spoil(8, boltstate.ProblemNilAlloc, boltstate.EffectPanic, "alloc") {
		l.Usable, d.loggedIn = false, false
	}
}

func (d *draft) pid(offset int) int { return 100 + 10*d.index + offset }

func (w *world) addTasks(d *draft) {
	h := &w.Host
	process := func(offset int, role node.Role, by node.Clue) {
		h.Processes = append(h.Processes, node.Process{
			PID: d.pid(offset), AllocID: d.id, Task: "t", Role: role, By: by, Strong: true, AllocDir: allocDir,
			Plugin: node.Plugin{Socket: pick(w, "", "/tmp/plugin"), Child: d.pid(1)},
		})
	}
	if d.alive = w.chance(3); d.alive {
		process(1, node.RoleTask, node.ByEnvironment)
	}
	d.adopted, d.daemon = d.driver == "podman", d.local.Tasks[0].State == boltstate.TaskDead
	if w.chance(3) {
		process(2, node.RoleLogShipper, node.ByCommand)
	}
	switch {
	case d.driver == "podman" && (d.alive || w.chance(2)):
		h.Containers = append(h.Containers, node.Container{ID: d.id, Name: "t-" + d.id, AllocID: d.id, Task: "t", Running: d.alive, AllocDir: allocDir, Podman: podmanSocket})
	case d.driver != "docker" && w.chance(2):
		process(0, node.RoleExecutor, node.ByCommand)
	case d.driver == "docker" && (d.alive || w.chance(2)):
		h.Containers = append(h.Containers, node.Container{ID: d.id, Name: "t-" + d.id, AllocID: d.id, Task: "t", Running: d.alive, AllocDir: allocDir})
	}
	if d.driver == "docker" && w.chance(3) {
		h.Containers = append(h.Containers, node.Container{ID: "pause" + d.id, Name: "nomad_init_" + d.id, AllocID: d.id, Pause: true, Running: w.chance(2)})
	}
}

func (w *world) addNetwork(d *draft) {
	h, ip := &w.Host, netip.AddrFrom4([4]byte{172, 26, 64, byte(2 + d.index)})
	if d.driver != "docker" && w.chance(2) {
		nics := pick(w, nil, []node.Interface{{Name: "eth0", Addresses: []netip.Prefix{netip.PrefixFrom(ip, 20)}}})
		h.Namespaces = append(h.Namespaces, node.Namespace{AllocID: d.id, Path: "/run/netns/" + d.id, Mounted: true, Interfaces: nics})
	}
	if w.chance(2) {
		h.Reservations = append(h.Reservations, node.Reservation{Network: d.network, Dir: "/cni/" + d.network, IP: ip, Owner: d.id})
	}
	if w.chance(2) {
		h.RuleGroups = append(h.RuleGroups, node.RuleGroup{Network: d.network, Owner: d.id, Addresses: []netip.Addr{ip}})
	}
	if w.chance(2) {
		h.Results = append(h.Results, node.CachedResult{Path: "/cni/results/" + d.id, Network: d.network, Owner: d.id})
	}
}

func (w *world) addDirs(d *draft) {
	h := &w.Host
	if w.chance(4) {
		// With nothing of its own here, it may be a second client's.
		if w.chance(2) {
			h.Neighbours = append(h.Neighbours, d.id)
		}
		return
	}
	dir := node.Directory{Kind: node.DirAlloc, Path: allocDir + "/" + d.id, AllocID: d.id}
	if d.volume = w.chance(5); d.volume {
		dir.Mounts = []node.Mount{{Path: dir.Path + "/t/volume", Foreign: true}}
	}
	h.Directories = append(h.Directories, dir)
	w.addTaskDir(d)
	if d.csi = w.chance(5); d.csi {
		path := "/data/client/csi/node/p/per-alloc/" + d.id
		h.Directories = append(h.Directories, node.Directory{Kind: node.DirCSI, Path: path, AllocID: d.id, Mounts: []node.Mount{{Path: path + "/v", Foreign: true}}})
		d.local.CSIRequested = []string{"data"}
	}
}

func (w *world) addTaskDir(d *draft) {
	w.Host.Cgroups = append(w.Host.Cgroups, node.Cgroup{AllocID: d.id, Path: "/sys/fs/cgroup/nomad.slice/" + d.id + ".t.scope"})
	dir := node.TaskDir{AllocID: d.id, Task: "t", Path: allocDir + "/" + d.id + "/t", SecretsUnmounted: true}
	if d.fragile = w.chance(3); d.fragile {
		pick(w, func() { dir.Symlink = "secrets" }, func() { dir.Secrets = node.DiskSecrets{Files: 1, Own: 1} })()
	}
	w.Host.TaskDirs = append(w.Host.TaskDirs, dir)
}

// blindfolds each make one source unknown, and take its facts away.
var blindfolds = map[string]func(*node.Node){
	"server": func(n *node.Node) { n.Cluster, n.Reach = nil, node.Reach{Problem: "no answer"} },
	"services": func(n *node.Node) {
		n.Cluster.Services, n.Cluster.ServiceNamespaces, n.Cluster.ServiceProblem = nil, nil, "refused"
	},
	"consul": func(n *node.Node) { n.Consul = nil },
	"processes": func(n *node.Node) {
		n.Host.Sources.Processes, n.Host.Processes, n.Host.ContainerRuntime, n.Host.ContainerMonitor = unreadable, nil, false, false
	},
	"docker": func(n *node.Node) {
		n.Host.Sources.Docker, n.Host.Containers = unreadable, slices.DeleteFunc(n.Host.Containers, func(c node.Container) bool { return c.Podman == "" })
	},
	"podman": func(n *node.Node) {
		n.Host.Sources.Podman, n.Host.Containers = unreadable, slices.DeleteFunc(n.Host.Containers, func(c node.Container) bool { return c.Podman != "" })
	},
	"namespaces": func(n *node.Node) { n.Host.Sources.Namespaces, n.Host.Namespaces = unreadable, nil },
	"cni":        func(n *node.Node) { n.Host.Sources.CNI, n.Host.Reservations, n.Host.Results = unreadable, nil, nil },
	"firewall":   func(n *node.Node) { n.Host.Sources.Firewall, n.Host.RuleGroups = unreadable, nil },
	"directories": func(n *node.Node) {
		n.Host.Sources.Directories, n.Host.Directories, n.Host.Neighbours = unreadable, nil, nil
	},
	"mounts": func(n *node.Node) {
		n.Host.Sources.Mounts = unreadable
		for i := range n.Host.Directories {
			n.Host.Directories[i].Mounts = nil
		}
	},
}
