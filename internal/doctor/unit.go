package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/host/validate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

const (
	// askSystemd bounds one question to systemd.
	askSystemd = 20 * time.Second
	// validateTimeout bounds `nomad config validate`, which takes well under a second.
	validateTimeout = 20 * time.Second
	// unitStartTimeout is how long to wait for the agent. prestart may hold it back for a minute.
	unitStartTimeout = 90 * time.Second
)

// systemdUnit is the Unit of a systemd service.
type systemdUnit struct {
	*Doctor
	name  string
	pause *systemd.Pause
}

// SystemdUnit returns the service of this name.
func (d *Doctor) SystemdUnit(name string) Unit { return &systemdUnit{Doctor: d, name: name} }

func (s *systemdUnit) read(ctx context.Context) (*systemd.Unit, error) {
	ctx, cancel := context.WithTimeout(ctx, askSystemd)
	defer cancel()
	return systemd.Read(ctx, s.name)
}

func (s *systemdUnit) Inspect(ctx context.Context) (UnitState, error) {
	if s.Host.Root != "" {
		return UnitState{}, errors.New("--restart works only on this machine's own node")
	}
	// In this order, an agent that is starting in a crash loop is either not seen, or is the unit's.
	agents, unseen := s.Host.Agents()
	u, err := s.read(ctx)
	switch {
	case errors.Is(err, systemd.ErrNoUnit):
		return UnitState{}, fmt.Errorf("%w; name the agent's unit with --unit", err)
	case err != nil:
		return UnitState{}, fmt.Errorf("--restart needs systemd: %w", err)
	case unseen != nil:
		return UnitState{}, fmt.Errorf("--restart needs root, to find the agent: %w", unseen)
	}
	s.name = u.Name
	state, err := s.judge(ctx, u, agents)
	if err != nil {
		return state, fmt.Errorf("%s was not restarted: %w", u.Name, err)
	}
	return state, nil
}

func (s *systemdUnit) judge(ctx context.Context, u *systemd.Unit, agents []node.Agent) (UnitState, error) {
	state := UnitState{Name: u.Name}
	if i := slices.IndexFunc(agents, s.OwnedBy); i >= 0 && u.SubState != "auto-restart" {
		if state.Running = true; agents[i].PID != u.MainPID {
			return state, fmt.Errorf("this node's agent, PID %d, is not its main process; name the agent's unit with --unit", agents[i].PID)
		}
	}
	state.Retrying = !state.Running && u.ActiveState != "inactive" && u.ActiveState != "failed"
	switch {
	case u.LoadState != "loaded":
		return state, fmt.Errorf("systemd could not start it again, as its load state is %s", u.LoadState)
	case !state.Running && len(u.Agent.Configs) == 0 && u.Agent.DataDir == "":
		return state, errors.New("this node's agent is not running, and the unit's ExecStart does not show that it is that agent's")
	case u.ActiveState == "deactivating":
		return state, errors.New("it is being stopped already")
	case u.RefusesManual:
		return state, errors.New("it has RefuseManualStart or RefuseManualStop")
	}
	config, err := s.configOf(u)
	if err != nil {
		return state, fmt.Errorf("the agent would not start again: %w", err)
	}
	if err := s.judgeNextStart(ctx, u, config, &state); err != nil {
		return state, err
	}
	shutdown := config.Shutdown
	if state.Running {
		if shutdown, err = s.runningShutdown(ctx, u, config, &state); err != nil {
			return state, err
		}
	}
	effect := node.Settings{IsServer: config.IsServer, Shutdown: shutdown}.StopEffect(&u.Stop)
	if harm := effect.Harm(); harm != "" && (state.Running || state.Retrying) {
		return state, fmt.Errorf("%s; `statedoctor repair --live` applies the fixes that need no stop", harm)
	}
	if effect.Server != "" {
		state.Warnings = append(state.Warnings, "Warning: "+effect.Server+".")
	}
	if state.Running && s.Host.ProgramReplaced(u.MainPID) {
		state.Warnings = append(state.Warnings, "Warning: Nomad's program has been replaced since the agent started, so this restart may be an upgrade.")
	}
	if u.NeedsReload {
		state.Warnings = append(state.Warnings, "Warning: the files of "+u.Name+" have changed, and systemd uses the old ones until `systemctl daemon-reload`.")
	}
	return state, nil
}

// judgeNextStart looks at what the unit will start, which need not be what it started last. config is the running agent's.
func (s *systemdUnit) judgeNextStart(ctx context.Context, u *systemd.Unit, config *agentconf.Config, state *UnitState) error {
	asking, cancel := context.WithTimeout(ctx, askSystemd)
	defer cancel()
	next, err := systemd.NextLaunch(asking, u)
	if err != nil {
		return err
	}
	flags := u.Agent
	if next != nil {
		if flags = next.Flags; len(flags.Configs) > 0 {
			if config, err = agentconf.Load(flags.Configs); err != nil {
				return fmt.Errorf("the agent would not start again: %w", err)
			}
		}
	}
	if layout, err := config.Locate(flags.DataDir); flags.StateDir == "" && (err != nil || !fsutil.Same(layout.StateDir(), s.Layout.StateDir())) {
		return fmt.Errorf("its config does not lead to %s, so it would not start as this node", s.Layout.StateDir())
	}
	running, agent := state.Running, 0
	if running {
		agent = u.MainPID
	}
	switch asRoot := slices.Contains([]string{"", "root", "0"}, u.User); {
	case running && next == nil:
		state.Validate = func(context.Context, [][]byte) error {
			return errors.New("the agent's command line does not show how to validate its config")
		}
	// An agent that is down has nothing to lose, and no process to show its program or its user.
	case running || next != nil && asRoot:
		state.Validate = func(ctx context.Context, pending [][]byte) error {
			ctx, cancel := context.WithTimeoutCause(ctx, validateTimeout, fmt.Errorf("%s are over", validateTimeout))
			defer cancel()
			err := validate.Config(ctx, next, agent, pending)
			if errors.Is(err, validate.ErrTooOld) && (!running || len(pending) == 0 && s.startsAsBefore(u, next, config)) {
				return nil
			}
			return err
		}
	}
	return nil
}

// startsAsBefore reports whether the running agent was started from the same program and the same files.
func (s *systemdUnit) startsAsBefore(u *systemd.Unit, next *systemd.Launch, config *agentconf.Config) bool {
	started, err := s.Host.StartedAt(u.MainPID)
	return err == nil && slices.Equal(next.Flags.Configs, u.Agent.Configs) && config.ChangedSince(started.Add(time.Second)) == "" && !s.Host.ProgramReplaced(u.MainPID)
}

// configOf reads the config that the unit gives its agent, or else the one that statedoctor was given.
func (s *systemdUnit) configOf(u *systemd.Unit) (*agentconf.Config, error) {
	if len(u.Agent.Configs) > 0 {
		return agentconf.Load(u.Agent.Configs)
	}
	return agentconf.Load(s.Config().Paths)
}

// runningShutdown is how the agent will leave, which is by the config that it started with. It fails too
// if a change to that config cannot be validated.
func (s *systemdUnit) runningShutdown(ctx context.Context, u *systemd.Unit, config *agentconf.Config, state *UnitState) (node.Shutdown, error) {
	started, err := s.Host.StartedAt(u.MainPID)
	if err != nil {
		return node.Shutdown{}, fmt.Errorf("its agent has just exited; try again: %w", err)
	}
	// A process's start time is known only to the second.
	changed := config.ChangedSince(started.Add(time.Second))
	if changed != "" {
		state.Warnings = append(state.Warnings, "Warning: "+changed+" has changed since the agent started, and the restart puts that into effect.")
	}
	err = errors.New("--offline is set")
	if s.Cluster != nil {
		var running cluster.RunningConfig
		if running, err = s.Caller(s.Request).RunningConfig(ctx); err == nil {
			if plugin := config.Plugins.FirstUnlike(running.Plugins); plugin != "" && changed != "" {
				err = fmt.Errorf("the settings of plugin %q have changed since the agent started. `nomad config validate` does not check those, "+
					"and a mistake would keep the agent down; restart it yourself first", plugin)
			}
			return running.Shutdown, err
		}
	}
	if changed == "" {
		return config.Shutdown, nil
	}
	return node.Shutdown{}, fmt.Errorf("%s has changed since the agent started, so only the agent knows whether a stop would drain the node, "+
		"and it could not be asked (%w); with ACLs, give a token that has agent:read", changed, err)
}

func (s *systemdUnit) Stop(ctx context.Context) (err error) {
	asking, cancel := context.WithTimeout(ctx, askSystemd)
	defer cancel()
	if s.pause, err = systemd.NewPause(asking, s.name); err != nil {
		return fmt.Errorf("%w: %w", errNotStopped, err)
	}
	return s.pause.Stop(ctx)
}

func (s *systemdUnit) Start(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, askSystemd)
	defer cancel()
	if s.pause != nil {
		defer s.pause.End()
	}
	if err := systemd.Start(ctx, s.name); err != nil {
		return fmt.Errorf("%s may still be stopped: %w; run `%s` now", s.name, err, text.Command("systemctl", "start", s.name))
	}
	return nil
}

// Await takes the agent for started once it has state.db open and systemd has gone on to ExecStartPost or beyond.
func (s *systemdUnit) Await(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, unitStartTimeout, fmt.Errorf("%s are over", unitStartTimeout))
	defer cancel()
	logs := text.Command("journalctl", "--unit", s.name)
	for {
		if u, err := s.read(ctx); err == nil && (u.ActiveState == "failed" || u.SubState == "auto-restart") {
			return fmt.Errorf("%s was started, and its agent has exited; see `%s`", s.name, logs)
		} else if err == nil && (u.SubState == "running" || u.SubState == "start-post") {
			agents, _ := s.Host.Agents()
			if slices.ContainsFunc(agents, s.OwnedBy) {
				return nil
			}
		}
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return fmt.Errorf("systemd is starting %s, and statedoctor has stopped waiting for it (%w); see `%s`", s.name, err, logs)
		}
	}
}
