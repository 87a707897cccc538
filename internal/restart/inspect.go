package restart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/host/validate"
	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	// askSystemd bounds one question to systemd.
	askSystemd = 20 * time.Second
	// validateTimeout bounds `nomad config validate`, which takes well under a second.
	validateTimeout = 20 * time.Second
)

// systemdUnit is the Unit of a systemd service.
type systemdUnit struct {
	*doctor.Doctor
	// name is set by Inspect.
	name  string
	pause *systemd.Pause
	// status and nextLaunch ask systemd.
	status     func(context.Context) agent.Status
	nextLaunch func(context.Context, *systemd.Unit) (*systemd.Launch, error)
	// betweenStarts says that a stop is harmless only while systemd waits to start the agent again.
	betweenStarts bool
	// found is what Status last found.
	found agent.Status
}

// SystemdUnit returns the service of the doctor's agent, whether or not it has one.
func SystemdUnit(d *doctor.Doctor) Unit {
	return &systemdUnit{Doctor: d, status: d.Agent.Status, nextLaunch: systemd.NextLaunch}
}

func (s *systemdUnit) read(ctx context.Context) (*systemd.Unit, error) {
	ctx, cancel := context.WithTimeout(ctx, askSystemd)
	defer cancel()
	return systemd.Read(ctx, s.name)
}

func (s *systemdUnit) Status(ctx context.Context) node.AgentStatus {
	s.found = s.status(ctx)
	return s.found.AgentStatus
}

func (s *systemdUnit) Inspect(ctx context.Context) (Inspection, error) {
	was := s.found.State
	if s.Status(ctx); s.found.Unit == nil {
		if errors.Is(s.found.UnitErr, systemd.ErrNoUnit) {
			return Inspection{}, fmt.Errorf("the agent cannot be restarted: %w; name its unit with --unit", s.found.UnitErr)
		}
		return Inspection{}, fmt.Errorf("the agent can be restarted only through its systemd unit: %w", s.found.UnitErr)
	}
	s.name = s.found.Unit.Name
	inspection, err := s.judge(ctx, s.found)
	if err == nil && s.found.State != was {
		err = fmt.Errorf("its agent is %s now; try again", s.found.State)
	}
	if err != nil {
		return inspection, fmt.Errorf("%s was not restarted: %w", s.name, err)
	}
	return inspection, nil
}

func (s *systemdUnit) judge(ctx context.Context, status agent.Status) (Inspection, error) {
	u, running := status.Unit, status.State == node.StateRunning
	inspection := Inspection{Name: u.Name}
	switch {
	case status.Unseen != nil && status.PID == 0:
		return inspection, fmt.Errorf("that needs root, to find the agent: %w", status.Unseen)
	case running && status.PID != u.MainPID:
		return inspection, fmt.Errorf("this node's agent, PID %d, is not its main process; name the agent's unit with --unit", status.PID)
	case u.LoadState != "loaded":
		return inspection, fmt.Errorf("systemd could not start it again, as its load state is %s", u.LoadState)
	case status.State == node.StateStopped && !u.Agent.NamesFiles():
		return inspection, errors.New("this node's agent is not running, and the unit's ExecStart does not show that it is that agent's")
	case u.ActiveState == "deactivating" && status.State != node.StateCrashLoop:
		return inspection, errors.New("it is being stopped already")
	case u.RefusesManual:
		return inspection, errors.New("it has RefuseManualStart or RefuseManualStop")
	}
	config, err := s.configOf(u)
	if err != nil {
		return inspection, fmt.Errorf("the agent would not start again: %w", err)
	}
	if inspection.Validate, err = s.judgeNextStart(ctx, u, config, running); err != nil {
		return inspection, err
	}
	shutdown := config.Shutdown
	if running {
		if shutdown, err = s.runningShutdown(ctx, status.Process, config, &inspection); err != nil {
			return inspection, err
		}
	}
	effect := node.Settings{IsServer: config.IsServer, Shutdown: shutdown}.StopEffect(&u.Stop)
	if s.betweenStarts = false; status.State == node.StateCrashLoop {
		// Between two starts, a stop sends no signal and runs no command. It only spreads to other units.
		s.betweenStarts = effect.Harm() != ""
		effect = node.Settings{IsServer: config.IsServer}.StopEffect(&node.UnitStop{Unit: u.Name, KillMode: "process", Dependents: u.Stop.Dependents})
	}
	if harm := effect.Harm(); harm != "" && status.State != node.StateStopped && !status.GaveUp {
		return inspection, errors.New(harm)
	}
	if effect.Server != "" {
		inspection.Warnings = append(inspection.Warnings, "Warning: "+effect.Server+".")
	}
	if running && processes.ProgramReplaced(&s.Host.Host, u.MainPID) {
		inspection.Warnings = append(inspection.Warnings, "Warning: Nomad's program has been replaced since the agent started, so this restart may be an upgrade.")
	}
	if u.NeedsReload {
		inspection.Warnings = append(inspection.Warnings, "Warning: the files of "+u.Name+" have changed, and systemd uses the old ones until `systemctl daemon-reload`.")
	}
	return inspection, nil
}

// validator is Inspection.Validate.
type validator = func(ctx context.Context, pending [][]byte) error

// judgeNextStart looks at what the unit will start, which need not be what it started last. config is the running agent's.
func (s *systemdUnit) judgeNextStart(ctx context.Context, u *systemd.Unit, config *agentconf.Config, running bool) (validator, error) {
	asking, cancel := context.WithTimeout(ctx, askSystemd)
	defer cancel()
	next, err := s.nextLaunch(asking, u)
	if err != nil {
		return nil, err
	}
	if next != nil && next.Flags.NamesFiles() {
		if config, err = agent.ConfigOf(s.Host.Root, next.Flags); err != nil {
			return nil, fmt.Errorf("the agent would not start again: %w", err)
		}
	}
	if !fsutil.Same(config.ClientDir(), s.Layout.StateDir()) {
		return nil, fmt.Errorf("its config does not lead to %s, so it would not start as this node", s.Layout.StateDir())
	}
	pid := 0
	if running {
		pid = u.MainPID
	}
	switch asRoot := slices.Contains([]string{"", "root", "0"}, u.User); {
	case running && next == nil:
		return func(context.Context, [][]byte) error {
			return errors.New("the agent's command line does not show how to validate its config")
		}, nil
	// An agent that is down has nothing to lose, and no process to show its program or its user.
	case !running && (next == nil || !asRoot):
		return nil, nil
	}
	return func(ctx context.Context, pending [][]byte) error {
		ctx, cancel := context.WithTimeoutCause(ctx, validateTimeout, fmt.Errorf("%s are over", validateTimeout))
		defer cancel()
		err := validate.Config(ctx, next, pid, pending)
		if errors.Is(err, validate.ErrTooOld) && (!running || len(pending) == 0 && s.startsAsBefore(u, next, config)) {
			return nil
		}
		return err
	}, nil
}

// changedSinceStart names a config file that has changed since the agent started. A process's start time is known only to the second.
func changedSinceStart(config *agentconf.Config, process node.Agent) string {
	return config.ChangedSince(process.Started.Add(time.Second))
}

// startsAsBefore reports whether the running agent was started from the same program and the same files.
func (s *systemdUnit) startsAsBefore(u *systemd.Unit, next *systemd.Launch, config *agentconf.Config) bool {
	return slices.Equal(next.Flags.Configs, u.Agent.Configs) && changedSinceStart(config, s.found.Process) == "" && !processes.ProgramReplaced(&s.Host.Host, u.MainPID)
}

// configOf reads the config that the unit gives its agent, or else the one that statedoctor has found.
func (s *systemdUnit) configOf(u *systemd.Unit) (*agentconf.Config, error) {
	if len(u.Agent.Configs) > 0 {
		return agent.ConfigOf(s.Host.Root, u.Agent)
	}
	return s.Agent.LoadConfig()
}

// runningShutdown is how the agent will leave, which is by the config that it started with. It fails too
// if a change to that config cannot be validated.
func (s *systemdUnit) runningShutdown(ctx context.Context, process node.Agent, config *agentconf.Config, inspection *Inspection) (node.Shutdown, error) {
	changed := changedSinceStart(config, process)
	if changed != "" {
		inspection.Warnings = append(inspection.Warnings, "Warning: "+changed+" has changed since the agent started, and the restart puts that into effect.")
	}
	err := errors.New("--offline is set")
	if s.Cluster != nil {
		var running cluster.RunningConfig
		if running, err = s.Caller(s.Usual).RunningConfig(ctx); err == nil {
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
