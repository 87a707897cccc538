package gather

import (
	"context"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster"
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

	agent     *agent.Agent
	observing bool
	config    atomic.Pointer[agentconf.Config]
	connection
}

// New prepares to read an agent's client. observing is passed on to the checks, as node.Given.Observing.
func New(a *agent.Agent, cluster *cluster.Options, observing bool) *Gatherer {
	g := &Gatherer{Layout: a.Layout, Host: a.Host, Cluster: cluster, agent: a, observing: observing}
	g.UseConfig(a.Config)
	return g
}

// Config is the agent's config. It is shared with work in progress, so it must not be changed.
func (g *Gatherer) Config() *agentconf.Config { return g.config.Load() }

// UseConfig replaces the config, as after a fix has written a file. Work in progress keeps the old one.
func (g *Gatherer) UseConfig(config *agentconf.Config) { g.config.Store(config) }

// stored returns where a path from state.db really is.
func (g *Gatherer) stored(path string) string {
	if path == "" || g.Host.Root == "" {
		return path
	}
	return filepath.Join(g.Host.Root, path)
}

// seenToExist reports whether a path from state.db or the servers leads to a file. It is false if ctx ends first, as on a mount that hangs.
func (g *Gatherer) seenToExist(ctx context.Context, path string) bool {
	_, err := machine.Start(func() (os.FileInfo, error) { return os.Stat(g.stored(path)) }).Wait(ctx)
	return err == nil
}
