package evidence

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host"
)

// Gatherer reads the evidence about one client. It writes nothing.
type Gatherer struct {
	Layout agentconf.Layout
	Config *agentconf.Config
	Host   *host.Host
	// Cluster is nil if no server may be asked.
	Cluster *cluster.Options
	// Budget bounds the time spent on the host and the network in one gathering.
	Budget time.Duration
	// SkipServices leaves both service catalogs unread.
	SkipServices bool
	// Progress, if set, is told how far long work has come.
	Progress func(what string, done, total int)

	client  *cluster.Client
	reach   *cluster.Reach
	failure error
}

// NewGatherer prepares to read the client at layout. root is empty for the real machine.
func NewGatherer(layout agentconf.Layout, config *agentconf.Config, root string) *Gatherer {
	docker := config.Docker
	return &Gatherer{Layout: layout, Config: config, Host: &host.Host{
		Root: root, AllocDir: layout.AllocDir, AllocMountsDir: layout.AllocMountsDir,
		StateDir: layout.StateDir(), CNIConfigDir: config.CNIConfigs(),
		DockerEndpoint: docker.Endpoint, DockerCA: docker.CAFile, DockerCert: docker.CertFile, DockerKey: docker.KeyFile,
	}}
}

// Connect looks for a leader afresh. Gather then uses what it found.
func (g *Gatherer) Connect(ctx context.Context) cluster.Reach {
	ctx, cancel := context.WithTimeout(ctx, 2*g.Cluster.Patience)
	defer cancel()
	client, reach := cluster.Connect(ctx, g.Cluster)
	g.client, g.reach, g.failure = client, &reach, nil
	return reach
}

// Client is the API that Connect found, or nil.
func (g *Gatherer) Client() *cluster.Client { return g.client }

// Counter returns a function that reports the progress of one kind of work, or nil.
func (g *Gatherer) Counter(what string) func(done, total int) {
	if g.Progress == nil {
		return nil
	}
	return func(done, total int) { g.Progress(what, done, total) }
}

// Read starts a Node from the client's own files. file is nil if there is no
// state.db. It makes no network call, so a reader can let go of the lock soon.
func (g *Gatherer) Read(file *boltstate.File) (*Node, error) {
	n := &Node{
		Now: time.Now(), Layout: g.Layout, Offline: g.Cluster == nil, Settings: settingsOf(g.Config),
		Identity: readIdentity(g.Layout.StateDir()), State: &boltstate.State{}, NoStateDB: file == nil,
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
	return n, nil
}

// Gather adds what the host and the servers say to a Node from Read.
func (g *Gatherer) Gather(ctx context.Context, n *Node) {
	ctx, cancel := context.WithTimeout(ctx, g.Budget)
	defer cancel()
	var wg sync.WaitGroup
	if n.Copied == "" {
		wg.Go(func() { n.Host = *g.observe(ctx, n) })
	}
	if !n.Offline {
		if !g.SkipServices {
			wg.Go(func() { n.Consul, n.ConsulProblem = g.askConsul(ctx) })
		}
		if g.reach == nil {
			g.Connect(ctx)
		}
		n.Reach = *g.reach
	}
	wg.Wait()
	if !n.Offline && g.client != nil && n.Identity.ID != "" {
		// A server that has failed once is not waited for again before the next Connect.
		if g.failure == nil {
			n.Link()
			n.Cluster, g.failure = g.client.Gather(ctx, g.question(n))
		}
		if g.failure != nil {
			n.ClusterProblem, n.Reach.Refused = g.failure.Error(), cluster.IsRefusal(g.failure)
		}
	}
	n.Link()
}

// observe leaves half of the time for the servers, even if Docker hangs.
func (g *Gatherer) observe(ctx context.Context, n *Node) *host.Facts {
	ctx, cancel := context.WithTimeout(ctx, min(g.Budget/2, 10*time.Second))
	defer cancel()
	facts := g.Host.Observe(ctx, g.hints(n.State))
	for i, agent := range facts.Agents {
		if g.Holds(agent) {
			facts.Agents[i].StateDB = g.Layout.StateDB
		}
	}
	return facts
}

// Holds reports whether a running agent has this client's state.db open, or one
// that was deleted from its place.
func (g *Gatherer) Holds(agent host.Agent) bool {
	return agent.StateDB != "" && fsutil.Same(filepath.Dir(agent.StateDB), g.Layout.StateDir())
}

func (g *Gatherer) askConsul(ctx context.Context) (*cluster.ConsulView, string) {
	consul, err := g.Cluster.Consul()
	if err != nil {
		return nil, err.Error()
	}
	view, err := consul.Gather(ctx)
	if err != nil {
		return nil, err.Error()
	}
	return view, ""
}

func (g *Gatherer) question(n *Node) cluster.Question {
	q := cluster.Question{
		NodeID: n.Identity.ID, StoredIndex: n.storedIndex(),
		SkipServices: g.SkipServices, Progress: g.Counter("asking the server"),
	}
	for _, a := range n.AllAllocs() {
		if host.IsAllocID(a.ID) {
			q.AllocIDs = append(q.AllocIDs, a.ID)
		}
		if namespace := a.Spec().Namespace; namespace != "" && !slices.Contains(q.Namespaces, namespace) {
			q.Namespaces = append(q.Namespaces, namespace)
		}
	}
	q.WantCopy = func(copy *cluster.Alloc) bool {
		if a := n.Alloc(copy.ID); a != nil && a.Local != nil {
			return !a.Local.Usable || len(a.BadRecords) > 0 && !copy.Finished()
		}
		return copy.NodeID == n.Identity.ID && !copy.Finished()
	}
	return q
}

func (g *Gatherer) hints(state *boltstate.State) []host.Hint {
	hints := make([]host.Hint, len(state.Allocs))
	for i, a := range state.Allocs {
		hint := &hints[i]
		const perTask = 3
		hint.AllocID, hint.Processes = a.ID, make([]host.ProcessHint, 0, perTask*len(a.Tasks))
		for j := range a.Tasks {
			t := &a.Tasks[j]
			add := func(role host.Role, p boltstate.Plugin) {
				if p.PID > 0 {
					hint.Processes = append(hint.Processes, host.ProcessHint{Task: t.Name, Role: role, PID: p.PID, Socket: g.stored(p.Socket)})
				}
			}
			add(host.RoleLogShipper, t.Logmon)
			if h := t.Handle; h != nil {
				add(host.RoleExecutor, h.Executor)
				add(host.RoleDockerLogger, h.DockerLogger)
				add(host.RoleTask, boltstate.Plugin{PID: h.TaskPID})
				if h.NetnsPath != "" {
					hint.NetNS = g.stored(h.NetnsPath)
				}
			}
		}
	}
	return hints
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
func (g *Gatherer) signOfCopy(n *Node) string {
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

func settingsOf(c *agentconf.Config) Settings {
	s := Settings{
		IsServer: c.IsServer, Discovery: c.Discovery(), Subnets: c.Subnets(),
		KeepContainers: c.Docker.RemoveContainers != nil && !*c.Docker.RemoveContainers,
	}
	for _, path := range c.Paths {
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			s.ConfigDir = path
		}
	}
	return s
}

func readIdentity(stateDir string) Identity {
	var identity Identity
	identity.ID, identity.IDFile = readUUID(filepath.Join(stateDir, "client-id"))
	_, identity.SecretFile = readUUID(filepath.Join(stateDir, "secret-id"))
	return identity
}

func readUUID(path string) (string, IDState) {
	data, err := fsutil.ReadFile(path, 4096)
	id := strings.ToLower(strings.Trim(string(data), " \t\r\n\ufeff"))
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0:
		return "", IDMissing
	case errors.Is(err, fs.ErrPermission):
		return "", IDUnreadable
	case !host.IsAllocID(id):
		return "", IDMalformed
	case len(id) != len(data):
		return id, IDPadded
	}
	return id, IDSound
}
