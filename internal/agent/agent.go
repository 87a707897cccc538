// Package agent finds out which Nomad agent a client has, and what state it is in:
// its process, its unit, its flags and its config. It changes nothing.
package agent

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/settings"
)

const (
	// readProcesses bounds one search of the processes.
	readProcesses = 10 * time.Second
	// readOthers bounds the read of what may be another agent's files, which can be on a dead mount.
	readOthers = 2 * time.Second
)

var errNoSystemd = errors.New("this machine does not run systemd")

// Query is what the operator has said of the node.
type Query struct {
	// Root is empty for this machine. Otherwise it is a captured node, where systemd is never asked.
	Root string
	// Dir is the DIR argument, if any.
	Dir string
	// Configs are statedoctor's --config flags, as real paths.
	Configs []string
	// Settings is the settings file. Its directories go with its config.
	Settings settings.Settings
	// Unit is --unit, if it was given.
	Unit string
	// Hook says that prestart or poststart is asking, so the service that it runs in may be the agent's.
	Hook bool
	// BeforeStart says that it is prestart, whose agent is not among the running ones.
	BeforeStart bool
	// CapturedUnit stands in for systemd when Root is set.
	CapturedUnit *systemd.Unit
}

// Agent is the agent of one client, whether or not it runs. It is safe for concurrent use.
type Agent struct {
	Layout node.Layout
	// Config has the agent's flags laid over it. It is empty if ConfigErr is set.
	Config    *agentconf.Config
	ConfigErr error
	Host      *host.Host
	// UnitName is the unit that is most likely the agent's. Status says whether it is.
	UnitName string
	// NamedConfigs are the --config flags that another command needs in order to find the same config.
	NamedConfigs []string

	query Query
	flags agentconf.Flags
	// unitNamed says that UnitName is no guess.
	unitNamed bool
	unused    *justRead
}

// justRead has what Find read of the machine, until the first Status takes it.
type justRead struct {
	unit atomic.Pointer[systemd.Unit]
	// agents is set only if every process could be read.
	agents atomic.Pointer[[]processes.Agent]
}

// LoadConfig reads the agent's config afresh, and lays its flags over it.
func (a *Agent) LoadConfig() (*agentconf.Config, error) { return a.query.load(a.flags) }

// ConfigKnown reports whether a config was read, or the agent is known to have only flags.
func (a *Agent) ConfigKnown() bool {
	return a.ConfigErr == nil && (len(a.Config.Paths) > 0 || a.flags.Complete)
}

// Owns reports whether a running agent has this client's state.db open, or one that was deleted from its place.
func (a *Agent) Owns(p node.Agent) bool {
	return p.StateDB != "" && fsutil.Same(filepath.Dir(p.StateDB), a.Layout.StateDir())
}

// Process finds this client's agent: the one that has state.db open, or else one that is on its way to.
// err says that not every process could be read. It does not ask systemd.
func (a *Agent) Process(ctx context.Context) (p node.Agent, found bool, err error) {
	all, err := listAgents(ctx, &a.Host.Host)
	own, found := a.among(all)
	return own.Agent, found, err
}

// Runs reports whether this client's agent is seen to have state.db open.
func (a *Agent) Runs(ctx context.Context) bool {
	process, _, _ := a.Process(ctx)
	return a.Owns(process)
}

func (a *Agent) among(all []processes.Agent) (processes.Agent, bool) {
	i := slices.IndexFunc(all, func(p processes.Agent) bool { return a.Owns(p.Agent) })
	if i < 0 {
		i = slices.IndexFunc(all, func(p processes.Agent) bool { return p.StateDB == "" && a.isStartedBy(p.Flags) })
	}
	if i < 0 {
		return processes.Agent{}, false
	}
	return all[i], true
}

// isStartedBy reports whether an agent with these flags would use this client's state.
func (a *Agent) isStartedBy(flags agentconf.Flags) bool {
	same, _ := machine.Within(readOthers, func() (bool, error) {
		return fsutil.Same(a.query.source(a.query.rooted(flags)).clientDir(), a.Layout.StateDir()), nil
	})
	return same
}

func listAgents(ctx context.Context, h *machine.Host) ([]processes.Agent, error) {
	ctx, cancel := context.WithTimeout(ctx, readProcesses)
	defer cancel()
	return machine.Start(func() ([]processes.Agent, error) { return processes.Agents(h) }).Wait(ctx)
}

func (q Query) readUnit(ctx context.Context, name string, limit time.Duration) (*systemd.Unit, error) {
	if q.Root != "" {
		if q.CapturedUnit == nil {
			return nil, systemd.ErrNoUnit
		}
		return q.CapturedUnit, nil
	}
	// Running systemctl only to be told so would slow every command.
	if !systemd.Booted() {
		return nil, errNoSystemd
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return machine.Start(func() (*systemd.Unit, error) { return systemd.Read(ctx, name) }).Wait(ctx)
}

// rooted gives an agent's flags the real paths of their config. load sees to the directories.
func (q Query) rooted(flags agentconf.Flags) agentconf.Flags {
	paths := flags.Configs
	flags.Configs = nil
	for _, path := range paths {
		flags.Configs = append(flags.Configs, filepath.Join(q.Root, path))
	}
	return flags
}

func (q Query) load(flags agentconf.Flags) (*agentconf.Config, error) {
	// systemd's LoadCredential makes files that only the running unit may see.
	flags.Configs = slices.DeleteFunc(slices.Clone(flags.Configs), func(path string) bool {
		return strings.HasPrefix(path, "/run/credentials/") && isMissing(path)
	})
	config, err := flags.Load()
	if err != nil {
		return nil, err
	}
	if q.Root != "" {
		config.Rebase(q.Root)
	}
	return config, nil
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

func newHost(root string, layout node.Layout, config *agentconf.Config) *host.Host {
	docker := config.Docker
	return &host.Host{Host: machine.Host{
		Root: root, AllocDir: layout.AllocDir, AllocMountsDir: layout.AllocMountsDir,
		DataDir: layout.DataDir, StateDir: layout.StateDir(), CNIConfigDir: config.CNIConfigs(),
		DockerEndpoint: docker.Endpoint, DockerCA: docker.CAFile, DockerCert: docker.CertFile, DockerKey: docker.KeyFile,
		PodmanSockets: config.Podman.Sockets,
	}}
}

// serviceOf is the name of the service that a process runs in, if any.
func serviceOf(p processes.Agent) string {
	if service := systemd.ServiceIn(p.Cgroups); service != nil {
		return service.Name
	}
	return ""
}

// runs reports whether a process is the unit's main one, or the child of a script that is.
func runs(u *systemd.Unit, p processes.Agent) bool {
	return u != nil && u.MainPID != 0 && (u.MainPID == p.PID || u.MainPID == p.Parent && serviceOf(p) == u.Name)
}
