package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/heartbeat"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/prestart"
	"github.com/statedoctor/statedoctor/internal/report"
)

const lastWatcherTime = 500 * time.Millisecond

func (p *program) prestartCommand() *cli.Command {
	return &cli.Command{
		Name: "prestart", Usage: "for ExecStartPre: apply safe fixes, wait out an outage", ArgsUsage: "[DIR]",
		Description: `Run it while the agent is stopped. It applies the safe fixes within --budget,
and takes longer only for a fix that the start needs. If an allocation would
fail without a server, Vault, Consul or Docker, it waits for that, up to
--timeout. A wait that keeps other allocations down ends after --hold.

It sends the node's heartbeat while it delays the start. It exits 0 whatever
happens, so that Nomad starts, unless --require-server is given. With dry_run
= true in the settings file, it only observes.`,
		Flags: hookFlags(
			durationFlag("budget", heartbeat.SafeBudget, "`TIME` limit with nothing to wait for"),
			durationFlag("hold", 10*time.Second, "keep other tasks down for at most `TIME`"),
			timeoutFlag(60*time.Second, "give up after `TIME`"),
			switchFlag("no-heartbeat", "never send the node's heartbeat"),
			switchFlag("require-server", "wait for a leader, and exit 1 if none comes"),
		),
		Action: p.action(p.prestart),
	}
}

// overtimeOf is how long a slow machine may take to be read. A budget that the operator has chosen holds even then.
func overtimeOf(o *options) time.Duration {
	switch {
	case o.dryRun:
		return 0
	case o.has("budget") || o.settings.Budget != "":
		return o.budget
	}
	return o.hold
}

func (p *program) prestart(ctx context.Context, o *options) error {
	repair := p.beginHook(o)
	var waiting atomic.Bool
	limit := o.timeout
	budget := min(o.budget, limit)
	overtime := min(overtimeOf(o), limit)
	ctx, deadline := prestart.NewDeadline(ctx, budget, overtime)
	defer func() { p.recordTime = deadline.TimeForRecord(p.recordTime) }()
	if unit := p.ownUnit(); unit != nil {
		// The first look does not wait for systemd's answer.
		go func() { deadline.EndWithin(timeInUnit(ctx, unit)) }()
	}
	err := p.runHook(ctx, limit, deadline.ExitTime()/2, func(ctx context.Context) (*report.Document, error) {
		d, err := p.hookDoctor(ctx, o, repair.Log)
		if errors.Is(err, agentconf.ErrNoClient) {
			repair.Log.Printf(logs.Info, "nothing to check: %s", err)
			return report.New(nil), nil
		} else if err != nil {
			return nil, err
		}
		// The watcher of the last start ends with its agent, and has only its record to write.
		moment, cancel := context.WithTimeout(ctx, lastWatcherTime)
		_ = p.takeTurn(moment, d) // One that takes longer must not hold the start back.
		cancel()
		found, err := prestart.Run(ctx, d, repair, prestart.Options{
			Deadline: deadline, Timeout: limit, Hold: o.hold, WholeBudget: budget, Overtime: overtime, RequireServer: o.requireServer,
			NoHeartbeat: o.noHeartbeat, ServersFile: o.writeServers, Waiting: waiting.Store, Record: p.record,
		})
		return report.New(found), err
	})
	if waiting.Load() && o.requireServer {
		repair.Log(logs.Error, "holding the start back, as --require-server asks")
		p.code = report.ExitFindings
	}
	return p.printHook(err)
}
