package main

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/statedoctor/statedoctor/internal/host/systemd"
)

// This file has what the hooks ask of the service that runs them.

const (
	// shortestStartTimeout is the lowest TimeoutStartSec that a distribution has by default.
	shortestStartTimeout = 45 * time.Second
	// agentPoll is how soon a watcher in the background notices that its agent has ended.
	agentPoll = 20 * time.Millisecond
)

var errAgentEnded = errors.New("the agent has ended")

// ownUnit is nil if the hook runs in no service, or on a node that is not this machine.
func (p *program) ownUnit() *systemd.Own {
	if p.root != "" {
		return nil
	}
	return systemd.FindOwn()
}

func progressOf(ctx context.Context, unit *systemd.Own) (systemd.Progress, error) {
	ctx, cancel := context.WithTimeout(ctx, systemd.AskTimeout)
	defer cancel()
	return unit.Progress(ctx)
}

// timeInUnit is how long a hook may work before systemd would fail the start, which it does even for a
// command marked with "-". It is zero if there is no such limit.
func timeInUnit(ctx context.Context, unit *systemd.Own) time.Duration {
	switch now, err := progressOf(ctx, unit); {
	case err != nil:
		return systemd.TimeToWork(shortestStartTimeout)
	case now.SubState == "start-pre", now.SubState == "start-post":
		return systemd.TimeToWork(now.StartTimeout)
	case now.SubState == "start":
		// A script in ExecStart shares its time with the agent.
		return now.StartTimeout / 2
	}
	return 0
}

// watchedAgent is the main process of the service, for a watcher in the background. With
// KillMode=process a stop sends that no signal.
type watchedAgent struct {
	unit    *systemd.Own
	process *os.Process
	// restarts is the service's count as the watch began.
	restarts int
}

// watchAgent returns a context that ends with the process.
func watchAgent(ctx context.Context, unit *systemd.Own, pid int) (context.Context, *watchedAgent) {
	a := &watchedAgent{unit: unit}
	a.process, _ = os.FindProcess(pid)  // on Unix it cannot fail
	atFirst, _ := progressOf(ctx, unit) // it only helps to tell a crash from a stop
	a.restarts = atFirst.Restarts
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for ctx.Err() == nil && !a.ended() {
			time.Sleep(agentPoll)
		}
		cancel(errAgentEnded)
	}()
	return ctx, a
}

// ended is true only once systemd has reaped the process, and so knows how it ended.
func (a *watchedAgent) ended() bool {
	return errors.Is(a.process.Signal(syscall.Signal(0)), os.ErrProcessDone)
}

// crashed tells an agent that ended by itself from one that was stopped, which exits with 0 or 1.
func (a *watchedAgent) crashed(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), hookGrace)
	defer cancel()
	now, err := a.unit.Progress(ctx)
	return err == nil && (systemd.AwaitsRestart(now.SubState) || now.Restarts > a.restarts || now.ExitStatus > 1)
}
