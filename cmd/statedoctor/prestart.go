package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/report"
)

const lastWatcherTime = 500 * time.Millisecond

func (p *program) prestartCommand() *cli.Command {
	return &cli.Command{
		Name: "prestart", Usage: "for ExecStartPre: apply safe fixes, wait out an outage", ArgsUsage: "[DIR]",
		Flags: hookFlags(
			durationFlag("budget", doctor.SafeBudget, "`TIME` limit if nothing must be awaited"),
			durationFlag("hold", 10*time.Second, "keep other tasks down for at most `TIME`"),
			timeoutFlag(60*time.Second, "give up after `TIME`"),
			switchFlag("no-heartbeat", "never send the node's heartbeat"),
			switchFlag("require-server", "wait for a leader, and exit 1 if none comes"),
		),
		Action: p.prestart,
	}
}

func (p *program) prestart(c *cli.Context) error {
	log, staging, err := p.beginHook(c)
	if err != nil {
		return err
	}
	var waiting atomic.Bool
	limit := c.Duration("timeout")
	budget := min(c.Duration("budget"), limit)
	uncovered := min(budget, doctor.SafeBudget)
	if p.root != "" {
		// A captured node cannot be lost.
		uncovered = budget
	}
	ctx, lease := doctor.NewLease(c.Context, uncovered)
	defer func() { p.recordTime = lease.ToWindUp(p.recordTime) }()
	if unit := p.ownUnit(); unit != nil {
		// The first look does not wait for systemd's answer.
		go func() { lease.EndWithin(timeInUnit(ctx, unit)) }()
	}
	err = p.runHook(ctx, limit, lease.ExitTime()/2, func(ctx context.Context) (*report.Document, error) {
		d, err := p.hookDoctor(c, log)
		if errors.Is(err, agentconf.ErrNoClient) {
			log.Printf(doctor.LogInfo, "nothing to check: %s", err)
			return report.New(nil), nil
		} else if err != nil {
			return nil, err
		}
		// The watcher of the last start ends with its agent, and has only its record to write.
		moment, cancel := context.WithTimeout(ctx, lastWatcherTime)
		_ = p.takeTurn(moment, d) // One that takes longer must not hold the start back.
		cancel()
		result, err := d.Prestart(ctx, log, doctor.PrestartOptions{
			Lease: lease, Timeout: limit, Hold: c.Duration("hold"), WholeBudget: budget,
			RequireServer: c.Bool("require-server"), NoHeartbeat: c.Bool("no-heartbeat"),
			ServersFile: c.String("write-servers"), Waiting: waiting.Store, Staging: staging, Record: p.record,
		})
		return report.New(result), err
	})
	if waiting.Load() && c.Bool("require-server") {
		log(doctor.LogError, "holding the start back, as --require-server asks")
		p.code = report.ExitFindings
	}
	return p.printHook(err)
}
