package gather

import (
	"path/filepath"
	"sync/atomic"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Gatherer reads the evidence about one client. It writes nothing, and its exported fields never change.
// Connect, Client and UseConfig may be called beside a look. Looks are taken one at a time.
type Gatherer struct {
	Layout node.Layout
	Host   *host.Host
	// Cluster is nil if no server may be asked.
	Cluster *cluster.Options

	observing bool
	config    atomic.Pointer[agentconf.Config]
	connection
}

// New prepares to read the client at layout. observing is passed on to the checks, as node.Given.Observing.
func New(layout node.Layout, config *agentconf.Config, host *host.Host, cluster *cluster.Options, observing bool) *Gatherer {
	g := &Gatherer{Layout: layout, Host: host, Cluster: cluster, observing: observing}
	g.UseConfig(config)
	return g
}

// HostOf returns the machine of the client at layout. root is empty for the real one.
func HostOf(layout node.Layout, config *agentconf.Config, root string) *host.Host {
	docker := config.Docker
	return &host.Host{Host: machine.Host{
		Root: root, AllocDir: layout.AllocDir, AllocMountsDir: layout.AllocMountsDir,
		DataDir: layout.DataDir, StateDir: layout.StateDir(), CNIConfigDir: config.CNIConfigs(),
		DockerEndpoint: docker.Endpoint, DockerCA: docker.CAFile, DockerCert: docker.CertFile, DockerKey: docker.KeyFile,
		PodmanSockets: config.Podman.Sockets,
	}}
}

// Config is the agent's config. It is shared with work in progress, so it must not be changed.
func (g *Gatherer) Config() *agentconf.Config { return g.config.Load() }

// UseConfig replaces the config, as after a fix has written a file. Work in progress keeps the old one.
func (g *Gatherer) UseConfig(config *agentconf.Config) { g.config.Store(config) }

// OwnedBy reports whether a running agent has this client's state.db open, or one
// that was deleted from its place.
func (g *Gatherer) OwnedBy(agent node.Agent) bool {
	return agent.StateDB != "" && fsutil.Same(filepath.Dir(agent.StateDB), g.Layout.StateDir())
}

// stored returns where a path from state.db really is.
func (g *Gatherer) stored(path string) string {
	if path == "" || g.Host.Root == "" {
		return path
	}
	return filepath.Join(g.Host.Root, path)
}
