package restart

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/pause"
	"github.com/statedoctor/statedoctor/internal/text"
)

// This file stops and starts the systemd service, and watches that.

const (
	// unitStartTimeout is how long to wait for the agent. prestart may hold it back for a minute.
	unitStartTimeout = 90 * time.Second
	// agentRestores is how long an agent that has state.db open is watched for a crash, unless its API opens first.
	// It opens once the restore is over, which a silent Docker can hold up for longer.
	agentRestores = 15 * time.Second
	// agentStaysUp is that time if the API cannot be asked.
	agentStaysUp = 2 * time.Second
)

func (s *systemdUnit) Stop(ctx context.Context) (err error) {
	asking, cancel := context.WithTimeout(ctx, askSystemd)
	defer cancel()
	if s.pause, err = systemd.NewPause(asking, s.name); err != nil {
		return fmt.Errorf("%w: %w", errNotStopped, err)
	}
	if s.betweenStarts {
		if err := s.awaitCrash(asking); err != nil {
			s.pause.End()
			return fmt.Errorf("%w: %w", errNotStopped, err)
		}
	}
	return s.pause.Stop(ctx)
}

func (s *systemdUnit) awaitCrash(ctx context.Context) error {
	for {
		if u, err := s.read(ctx); err == nil && hasExited(u) {
			return nil
		}
		if pause.For(ctx, 20*time.Millisecond) != nil {
			return errors.New("the agent has stopped dying, and a stop would now do harm; try again")
		}
	}
}

func hasExited(u *systemd.Unit) bool {
	return u.ActiveState == "failed" || systemd.AwaitsRestart(u.SubState)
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

// The agent counts as started once it has state.db open, and has then lived through its restore.
func (s *systemdUnit) Await(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, unitStartTimeout, fmt.Errorf("%s are over", unitStartTimeout))
	defer cancel()
	journal, watch := text.Command("journalctl", "--unit", s.name), agentRestores
	if s.Cluster == nil {
		watch = agentStaysUp
	}
	var opened time.Time
	for {
		u, err := s.read(ctx)
		switch {
		case err != nil:
		case hasExited(u):
			return fmt.Errorf("%s was started, and its agent has exited; see `%s`", s.name, journal)
		case !s.Agent.Runs(ctx):
			opened = time.Time{}
		default:
			if opened = cmp.Or(opened, time.Now()); time.Since(opened) > watch || !s.UpSince(ctx).IsZero() {
				return nil
			}
		}
		if err := pause.For(ctx, 100*time.Millisecond); err != nil {
			return fmt.Errorf("systemd is starting %s, and statedoctor has stopped waiting for it (%w); see `%s`", s.name, err, journal)
		}
	}
}

func (s *systemdUnit) Doing(ctx context.Context) string {
	u, err := s.read(ctx)
	if err != nil {
		return "systemd does not say why (" + err.Error() + ")"
	}
	return doing(u)
}

func doing(u *systemd.Unit) string {
	journal := "; see `" + text.Command("journalctl", "--follow", "--unit", u.Name) + "`"
	switch {
	case u.SubState == "start-pre":
		return "ExecStartPre is running, and prestart may be waiting for a server, Vault, Consul or Docker" + journal
	case u.SubState == "stop" || u.SubState == "stop-post":
		return "the unit's own stop command is running" + journal
	case u.ActiveState == "deactivating" && u.StopTimeout > 0:
		return fmt.Sprintf("the agent, PID %d, is waiting for its allocations and plugins to let go. systemd kills it %s after the stop began%s", u.MainPID, u.StopTimeout, journal)
	case u.ActiveState == "deactivating":
		return fmt.Sprintf("the agent, PID %d, is waiting for its allocations and plugins to let go, and the unit sets no limit to that%s", u.MainPID, journal)
	case u.MainPID != 0:
		return fmt.Sprintf("the agent, PID %d, is restoring its allocations%s", u.MainPID, journal)
	}
	return "the unit is " + u.ActiveState + ", and systemd may be waiting for another one; see `systemctl list-jobs`"
}
