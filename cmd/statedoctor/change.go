package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/restart"
	"github.com/statedoctor/statedoctor/internal/text"
)

// This file has what repair, refetch, forget and undo share: each shows a plan, asks, and may restart the agent.

func changeFlags() []cli.Flag {
	return []cli.Flag{
		switchFlag("dry-run", "show the plan and write nothing"),
		switchFlag("yes", "apply the plan without asking", "y"),
		switchFlag("restart", "allow a restart of the agent for a few seconds"),
		liveFlag(),
		switchFlag("no-heartbeat", "send no heartbeat while the agent is stopped"),
	}
}

// change is one of those commands, wired up.
type change struct {
	doctor  *doctor.Doctor
	repair  doctor.Options
	restart restart.Options
}

// asks reports whether there is a person to ask.
func (p *program) asks(o *options) bool { return !o.yes && isTerminal(p.stdin) }

// prepareChange returns a context that ends in good order on the signals that a terminal sends. end must be called before the outcome is printed.
func (p *program) prepareChange(ctx context.Context, o *options) (_ context.Context, c change, end func(), err error) {
	if c.doctor, err = p.strictDoctor(ctx, o); err != nil {
		return nil, c, nil, err
	}
	log, flush := p.backgroundLog()
	c.repair = doctor.Options{Command: o.command, Policy: o.policy, DryRun: o.dryRun, Asks: p.asks(o), Log: log}
	c.restart = restart.Options{
		Unit: restart.SystemdUnit(c.doctor), Live: o.live, Restart: o.restart, NoHeartbeat: o.noHeartbeat,
		GiveUp: func() { os.Exit(report.ExitCannotRun) },
	}
	// A suspended repair would keep state.db locked, and stop the heartbeat.
	signal.Ignore(append(suspendSignals, syscall.SIGPIPE)...)
	// A lost terminal ends the repair in good order, except under nohup.
	ending := []os.Signal{syscall.SIGQUIT}
	if !signal.Ignored(syscall.SIGHUP) {
		ending = append(ending, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(ctx, ending...)
	return ctx, c, func() { stop(); flush() }, nil
}

// backgroundLog returns a log that never waits for the terminal, and a function that waits briefly for its lines.
func (p *program) backgroundLog() (log logs.Log, flush func()) {
	var pending sync.WaitGroup
	log = func(_ logs.Priority, line string) {
		pending.Go(func() { fmt.Fprintf(p.stderr, "\nstatedoctor: %s\n", text.Plain(line)) })
	}
	return log, func() {
		written := make(chan struct{})
		go func() { pending.Wait(); close(written) }()
		select {
		case <-written:
		case <-time.After(time.Second):
		}
	}
}
