package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
)

// askSystemdBriefly bounds the question of a hook that can do without the answer.
const askSystemdBriefly = 400 * time.Millisecond

// Find works out the client's directories and config from the first of these that says something: statedoctor's
// flags, its settings file, the running agent's command line, the unit's ExecStart, and /etc/nomad.d.
//
// If the config cannot be read but q.Dir is enough, the Agent has ConfigErr set. If no client has kept
// state there, the error is agentconf.ErrNoClient.
func Find(ctx context.Context, q Query) (*Agent, error) {
	f := newFinder(ctx, q)
	own, err := f.choose()
	if err != nil {
		return nil, err
	}
	s := f.withTold(own)
	if s.err != nil && q.Dir == "" {
		return nil, s.err
	}
	layout, err := s.locate(q.Dir)
	if err != nil {
		return nil, cmp.Or(s.err, err)
	}
	a := &Agent{
		Layout: layout, Config: s.config, ConfigErr: s.err, Host: newHost(q.Root, layout, s.config),
		UnitName: f.unitName, query: q, flags: s.flags, unitNamed: f.unitNamed, unused: &f.read,
	}
	if service := serviceOf(s.process); service != "" && !a.unitNamed {
		a.UnitName = service
	}
	if len(q.Configs) > 0 && !f.isFoundUnaided(own) {
		a.NamedConfigs = s.config.Paths
	}
	return a, nil
}

// finder reads each source at most once, and only if it is needed.
type finder struct {
	Query
	// told is what the operator has said. base is that, with /etc/nomad.d if it names no config.
	told agentconf.Flags
	base *source

	unitName  string
	unitNamed bool
	// service is the one that a hook runs in, if any.
	service string

	unit    func() *systemd.Unit
	running func() []*source
	read    justRead
	// unanswered is set by unit, if systemd did not say what a unit other than the default one runs.
	unanswered error
}

func newFinder(ctx context.Context, q Query) *finder {
	f := &finder{Query: q, told: agentconf.Flags{Configs: q.Configs}, unitName: cmp.Or(q.Unit, q.Settings.Unit)}
	if s := q.Settings; len(q.Configs) == 0 {
		f.told = q.rooted(agentconf.Flags{Configs: s.Config, DataDir: s.DataDir, StateDir: s.StateDir, AllocDir: s.AllocDir})
	}
	base := f.told
	if standard := f.standard(); len(base.Configs) == 0 && !isMissing(standard[0]) {
		base.Configs = standard
	}
	f.base = q.source(base)

	if q.Hook && q.Root == "" {
		if own := systemd.FindOwn(); own != nil {
			f.service = own.Name
		}
	}
	f.unitNamed = f.unitName != ""
	f.unitName = cmp.Or(f.unitName, f.service, systemd.DefaultUnit)
	f.unit = sync.OnceValue(func() *systemd.Unit {
		u := f.readOwnUnit(ctx)
		f.read.unit.Store(u)
		return u
	})
	f.running = sync.OnceValue(func() []*source { return f.readRunning(ctx) })
	return f
}

func (f *finder) standard() []string { return []string{filepath.Join(f.Root, agentconf.DefaultPath)} }

// readOwnUnit returns nil if there is no such unit, or no answer.
func (f *finder) readOwnUnit(ctx context.Context) *systemd.Unit {
	limit := systemd.AskTimeout
	// Under another name, the unit is likely to be a second client's, whose config is not the default one.
	if _, err := f.base.locate(f.Dir); f.Hook && err == nil && (f.unitName == systemd.DefaultUnit || f.told.NamesFiles() || f.Dir != "") {
		limit = askSystemdBriefly
	}
	u, err := f.readUnit(ctx, f.unitName, limit)
	if err != nil && f.unitName != systemd.DefaultUnit && !errors.Is(err, systemd.ErrNoUnit) && !errors.Is(err, errNoSystemd) {
		f.unanswered = fmt.Errorf("cannot tell which client %s runs: %w", f.unitName, err)
	}
	if f.unitNamed || f.service == "" || err != nil {
		return u
	}
	if f.unitNamed = u.Agent.NamesFiles() || u.Hook("prestart") != nil || u.Hook("poststart") != nil; f.unitNamed || f.unitName == systemd.DefaultUnit {
		return u
	}
	// The hook has a service of its own, or was run by hand.
	f.unitName = systemd.DefaultUnit
	u, _ = f.readUnit(ctx, f.unitName, limit)
	return u
}

// readRunning lists the running clients whose command lines can be believed.
func (f *finder) readRunning(ctx context.Context) (clients []*source) {
	// The search would add a twentieth to the time of a start with 100 allocations.
	if f.BeforeStart && f.base.hasClient() {
		return nil
	}
	// One that cannot be seen is left to its unit.
	all, unseen := listAgents(ctx, &machine.Host{Root: f.Root})
	if unseen == nil {
		f.read.agents.Store(&all)
	}
	for _, p := range all {
		if !p.Trusted && !f.isMainProcess(ctx, p) {
			continue
		}
		client, _ := machine.Within(readOthers, func() (*source, error) {
			s := f.source(f.rooted(p.Flags))
			if s.process = p; !s.hasClient() {
				return nil, nil
			}
			return s, nil
		})
		if client != nil {
			clients = append(clients, client)
		}
	}
	return clients
}

// isMainProcess reports whether systemd itself started a process, as it does an agent with User or DynamicUser.
func (f *finder) isMainProcess(ctx context.Context, p processes.Agent) bool {
	if serviceOf(p) == "" {
		return false
	}
	u, err := f.readUnit(ctx, serviceOf(p), systemd.AskTimeout)
	return err == nil && u.MainPID == p.PID
}

// fromUnit is nil unless the unit shows how it starts an agent.
func (f *finder) fromUnit() *source {
	u := f.unit()
	if u == nil || !u.Agent.NamesFiles() {
		return nil
	}
	flags := f.rooted(u.Agent)
	if !flags.Complete && len(flags.Configs) == 0 {
		flags.Configs = f.base.flags.Configs
	}
	if s := f.source(flags); flags.Complete || s.hasClient() || !f.base.hasClient() {
		return s
	}
	return nil
}

// choose returns the agent's own account of itself, or nil if there is none.
func (f *finder) choose() (*source, error) {
	layout, err := f.base.locate(f.Dir)
	switch {
	case f.Dir != "":
		own := f.first(func(s *source) bool {
			return s.keeps(f.Dir) || err == nil && fsutil.Same(s.clientDir(), layout.StateDir())
		})
		if own == nil && !f.told.NamesFiles() && !f.base.hasClient() {
			// A copy is judged by the servers of the machine's own agent, if it has one.
			if usual, _ := f.usual(); usual != nil && usual.hasClient() {
				return usual, nil
			}
		}
		return own, nil
	case !f.told.NamesFiles():
		return f.usual()
	case err == nil:
		return f.first(func(s *source) bool { return fsutil.Same(s.clientDir(), layout.StateDir()) }), nil
	}
	// The agent's flags may say where the client of this config is.
	fits := func(s *source) bool {
		return s.hasClient() && (s.keeps(f.base.config.DataDir) && f.told.DataDir != "" || f.told.DataDir == "" && s.reads(f.told.Configs))
	}
	if f.unitNamed || f.service != "" {
		return f.first(fits), nil
	}
	if several := slices.DeleteFunc(slices.Clone(f.running()), func(s *source) bool { return !fits(s) }); len(several) > 1 {
		return nil, errSeveral(several)
	}
	return f.first(fits), nil
}

// first returns the first source that fits: a running agent, or else the unit.
// A hook begins with its unit, which spares prestart a search of the processes.
func (f *finder) first(fits func(*source) bool) *source {
	if f.service != "" {
		if s := f.fromUnit(); s != nil && fits(s) {
			return s
		}
	}
	if i := slices.IndexFunc(f.running(), fits); i >= 0 {
		return f.running()[i]
	}
	if s := f.fromUnit(); s != nil && fits(s) {
		return s
	}
	return nil
}

// usual chooses when the operator has named no directory and no config.
func (f *finder) usual() (*source, error) {
	if f.service != "" || f.unitNamed {
		if u := f.unit(); f.unitNamed && u != nil {
			// If a script starts the agent, only the process shows its flags.
			if s := f.fromUnit(); s != nil && u.Agent.Complete {
				return s, nil
			}
			return cmp.Or(f.runningIn(u), f.fromUnit()), nil
		}
	}
	running := f.running()
	if i := slices.IndexFunc(running, func(s *source) bool { return serviceOf(s.process) == f.unitName }); i >= 0 {
		return running[i], nil
	}
	// The default client may be another one than the unit's.
	if f.unanswered != nil {
		return nil, f.unanswered
	}
	if len(running) == 1 && fsutil.Same(running[0].clientDir(), f.base.clientDir()) {
		return running[0], nil
	}
	// installed is the client that the machine is set up for, which need not be one that runs.
	unit, installed := f.fromUnit(), f.base
	if unit != nil && (unit.err != nil || unit.hasClient() || !f.base.hasClient()) {
		installed = unit
	}
	if i := slices.IndexFunc(running, func(s *source) bool { return fsutil.Same(s.clientDir(), installed.clientDir()) }); i >= 0 {
		return running[i], nil
	}
	switch {
	case len(running) == 0 || installed.hasClient() && f.isInUse(installed, running):
		return installed, nil
	case len(running) > 1:
		return nil, errSeveral(running)
	}
	return running[0], nil
}

func (f *finder) runningIn(u *systemd.Unit) *source {
	if i := slices.IndexFunc(f.running(), func(s *source) bool { return runs(u, s.process) }); i >= 0 {
		return f.running()[i]
	}
	return nil
}

// isInUse tells a client that is down beside other agents from the leftovers of an earlier setup. One that the unit leads to counts.
func (f *finder) isInUse(installed *source, running []*source) bool {
	if installed != f.base {
		return true
	}
	return slices.ContainsFunc(running, func(s *source) bool {
		// One that reads the same config has been given another directory.
		return !s.reads(installed.flags.Configs) && (f.Hook || installed.writtenSince(s.process.Started))
	})
}

// ErrSeveral says that the host has more than one client, and nothing shows which is meant.
var ErrSeveral = errors.New("several Nomad clients run here")

func errSeveral(clients []*source) error {
	var dirs []string
	for _, s := range clients {
		dirs = append(dirs, cmp.Or(s.config.DataDir, s.clientDir()))
	}
	return fmt.Errorf("%w, in %s: pass one of those as DIR", ErrSeveral, strings.Join(dirs, " and "))
}

// withTold lays what the operator has said over the agent's own account.
func (f *finder) withTold(own *source) *source {
	if own == nil || own == f.base {
		return f.base
	}
	if !f.told.NamesFiles() && f.told.AllocDir == "" {
		return own
	}
	flags, told := own.flags, f.told
	if len(told.Configs) > 0 {
		flags.Configs = told.Configs
	}
	flags.DataDir, flags.StateDir, flags.AllocDir = cmp.Or(told.DataDir, flags.DataDir), cmp.Or(told.StateDir, flags.StateDir), cmp.Or(told.AllocDir, flags.AllocDir)
	s := f.source(flags)
	s.process = own.process
	return s
}

// isFoundUnaided reports whether a command with DIR and no --config would read the same config, even with the agent stopped.
func (f *finder) isFoundUnaided(own *source) bool {
	same := func(paths []string) bool { return slices.EqualFunc(paths, f.Configs, fsutil.Same) }
	switch {
	case len(f.Settings.Config) > 0:
		return same(f.rooted(agentconf.Flags{Configs: f.Settings.Config}).Configs)
	case own == nil:
		return same(f.standard())
	case own.process.PID != 0 && serviceOf(own.process) != systemd.DefaultUnit:
		return same(own.flags.Configs) && same(f.standard())
	}
	return same(own.flags.Configs) && f.Unit == ""
}
