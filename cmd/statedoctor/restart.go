package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/text"
)

// restartFlags are those of every command that asks, and needs a stopped agent.
func restartFlags() []cli.Flag {
	return []cli.Flag{
		switchFlag("restart", "ask, then stop the agent, repair and start it"),
		unitFlag(),
		switchFlag("no-heartbeat", "never send the node's heartbeat"),
	}
}

// carryOut runs a repair, around a restart if that was asked for.
func (p *program) carryOut(c *cli.Context, d *doctor.Doctor, talk *dialogue, o doctor.RepairOptions) (*doctor.Result, error) {
	restart := c.Bool("restart")
	switch {
	case restart && o.Live:
		return nil, errors.New("--live never stops the agent and --restart does; give one of them")
	case slices.Contains(p.givenFlags, "unit") && !restart:
		return nil, errors.New("--unit names the unit for --restart, which was not given")
	}
	log, flush := p.backgroundLog()
	defer flush()
	o.Log, o.DryRun, o.Waits, o.Approve = log, c.Bool("dry-run"), !talk.yes, talk.approve
	o.KeepHeartbeat = !c.Bool("no-heartbeat") && !o.Live && (restart && talk.yes || !talk.yes && isTerminal(p.stdin))
	// A suspended repair would keep state.db locked, and stop the heartbeat.
	signal.Ignore(append(suspendSignals, syscall.SIGPIPE)...)
	if !restart {
		result, err := d.Repair(c.Context, o)
		if errors.Is(err, doctor.ErrAgentRunning) && !o.Live {
			err = fmt.Errorf("%w; add --restart to have it stopped, after you have seen the plan, and started again", err)
		}
		return result, err
	}
	// A lost terminal ends the repair in good order, except under nohup.
	ending := []os.Signal{syscall.SIGQUIT}
	if !signal.Ignored(syscall.SIGHUP) {
		ending = append(ending, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(c.Context, ending...)
	defer stop()
	return d.Restart(ctx, d.SystemdUnit(c.String("unit")), o, func() { os.Exit(report.ExitCannotRun) })
}

// backgroundLog returns a log that never waits for the terminal, and a function that waits briefly for its lines.
func (p *program) backgroundLog() (log doctor.Log, flush func()) {
	var pending sync.WaitGroup
	log = func(_ doctor.Priority, line string) {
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
