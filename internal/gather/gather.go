package gather

import (
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Gatherer reads the evidence about one client. It writes nothing.
type Gatherer struct {
	Layout node.Layout
	Config *agentconf.Config
	Host   *host.Host
	// Cluster is nil if no server may be asked.
	Cluster *cluster.Options
	// Budget bounds the time spent on the host and the network in one gathering.
	Budget time.Duration
	// SkipServices leaves both service catalogs unread.
	SkipServices bool
	// Observing is passed on to the checks, as node.Given.Observing.
	Observing bool
	// Progress, if set, is told how far long work has come.
	Progress func(what string, done, total int)

	connection
}

// NewGatherer prepares to read the client at layout. root is empty for the real machine.
func NewGatherer(layout node.Layout, config *agentconf.Config, root string) *Gatherer {
	docker := config.Docker
	return &Gatherer{Layout: layout, Config: config, Host: &host.Host{
		Root: root, AllocDir: layout.AllocDir, AllocMountsDir: layout.AllocMountsDir,
		DataDir: layout.DataDir, StateDir: layout.StateDir(), CNIConfigDir: config.CNIConfigs(),
		DockerEndpoint: docker.Endpoint, DockerCA: docker.CAFile, DockerCert: docker.CertFile, DockerKey: docker.KeyFile,
		PodmanSockets: config.Podman.Sockets,
	}}
}

// Counter returns a function that reports the progress of one kind of work, or nil.
func (g *Gatherer) Counter(what string) func(done, total int) {
	if g.Progress == nil {
		return nil
	}
	return func(done, total int) { g.Progress(what, done, total) }
}

// Read starts a Node from the client's own files. file is nil if there is no
// state.db. It makes no network call, so a reader can let go of the lock soon.
func (g *Gatherer) Read(file *boltstate.File) (*node.Node, error) {
	n := &node.Node{
		Now: time.Now(), Layout: g.Layout, Offline: g.Cluster == nil, Settings: settingsOf(g.Config),
		Identity: readIdentity(g.Layout.StateDir()), State: &boltstate.State{}, NoStateDB: file == nil, Given: g.given(),
	}
	if file != nil {
		var err error
		if n.State, err = file.Read(boltstate.ReadOptions{Progress: g.Counter("reading state.db")}); err != nil {
			return nil, err
		}
	}
	// A mistyped path must not be taken for a ruined state.db, and replaced.
	if len(n.State.Damage) > 0 && len(n.State.Allocs) == 0 && filepath.Base(g.Layout.StateDB) != "state.db" {
		return nil, fmt.Errorf("%s is not a state.db: it has another name, and no allocation can be read from it", g.Layout.StateDB)
	}
	n.Copied = g.signOfCopy(n)
	g.readLastStart(n)
	g.takeCredentials(n, file)
	if err := g.takeRecords(n, file); err != nil {
		return nil, err
	}
	return n, nil
}

func (g *Gatherer) given() node.Given {
	given := node.Given{Config: len(g.Config.Paths) > 0, Observing: g.Observing}
	if !slices.Equal(g.Config.Paths, []string{filepath.Join(g.Host.Root, agentconf.DefaultPath)}) {
		given.ConfigPaths = g.Config.Paths
	}
	if c := g.Cluster; c != nil {
		given.Address, given.Token, given.ConsulAddress = c.Address != "", c.Token != "", c.ConsulAddress != ""
	}
	return given
}

// OwnedBy reports whether a running agent has this client's state.db open, or one
// that was deleted from its place.
func (g *Gatherer) OwnedBy(agent node.Agent) bool {
	return agent.StateDB != "" && fsutil.Same(filepath.Dir(agent.StateDB), g.Layout.StateDir())
}

func (g *Gatherer) hints(state *boltstate.State) []machine.Hint {
	hints := make([]machine.Hint, len(state.Allocs))
	for i, a := range state.Allocs {
		hint := &hints[i]
		const perTask = 3
		hint.AllocID, hint.Processes = a.ID, make([]machine.ProcessHint, 0, perTask*len(a.Tasks))
		hint.Tasks, hint.TasksUnknown = taskHints(a), !a.Usable
		for j := range a.Tasks {
			t := &a.Tasks[j]
			hint.Podman = hint.Podman || node.DriverNamed(t.Driver).Runtime == node.InPodman
			add := func(role node.Role, p boltstate.Plugin) {
				if p.PID > 0 {
					hint.Processes = append(hint.Processes, machine.ProcessHint{Task: t.Name, Role: role, PID: p.PID, Socket: g.stored(p.Socket)})
				}
			}
			add(node.RoleLogShipper, t.Logmon)
			if h := t.Handle; h != nil {
				add(node.RoleExecutor, h.Executor)
				add(node.RoleDockerLogger, h.DockerLogger)
				add(node.RoleTask, boltstate.Plugin{PID: h.TaskPID})
				if h.NetnsPath != "" {
					hint.NetNS = g.stored(h.NetnsPath)
				}
			}
		}
	}
	return append(hints, g.pluginHints(state)...)
}

// stored returns where a path from state.db really is.
func (g *Gatherer) stored(path string) string {
	if path == "" || g.Host.Root == "" {
		return path
	}
	return filepath.Join(g.Host.Root, path)
}

// signOfCopy tells a copy of a data directory from the original: task handles
// say where the allocations really ran.
func (g *Gatherer) signOfCopy(n *node.Node) string {
	if name := filepath.Base(g.Layout.StateDB); name != "state.db" {
		return "the agent uses state.db, not " + name
	}
	ranIn := ""
	for _, a := range n.State.Allocs {
		for i := range a.Tasks {
			h := a.Tasks[i].Handle
			if h == nil || h.AllocDir == "" || filepath.Dir(h.AllocDir) == ranIn {
				continue
			}
			if ranIn = filepath.Dir(h.AllocDir); fsutil.Same(g.stored(ranIn), g.Layout.AllocDir) {
				return ""
			}
		}
	}
	if ranIn != "" {
		return "its tasks ran in " + ranIn + ", not in " + g.Layout.AllocDir
	}
	if configured, err := g.Config.Locate(""); err == nil && n.Identity.ID != "" &&
		!fsutil.Same(configured.StateDir(), g.Layout.StateDir()) && readIdentity(configured.StateDir()).ID == n.Identity.ID {
		return "the agent's config has this node in " + configured.StateDir()
	}
	return ""
}
