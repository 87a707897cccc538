package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/report"
)

// poststartRequestTimeout is the time for each request. The agent is running by now,
// so a slow server costs the node nothing.
const poststartRequestTimeout = 5 * time.Second

func (p *program) poststartCommand() *cli.Command {
	return &cli.Command{
		Name: "poststart", Usage: "for ExecStartPost: check the start, rerun system jobs", ArgsUsage: "[DIR]",
		Flags:  hookFlags(timeoutFlag(45*time.Second, "give up after `TIME`")),
		Action: p.poststart,
	}
}

func (p *program) poststart(c *cli.Context) error {
	unit, limit := p.ownUnit(), c.Duration("timeout")
	if unit == nil {
		return p.printHook(p.watch(c.Context, c, limit))
	}
	if pid := systemd.BackgroundOf(); pid != 0 {
		return p.printHook(p.watchInBackground(c, unit, pid))
	}
	// systemd skips ExecStop for a stop that comes while ExecStartPost runs.
	if systemd.RunsBesideMain() && !unit.KillsLeftovers {
		return systemd.Background()
	}
	return p.printHook(p.watch(c.Context, c, min(limit, cmp.Or(timeInUnit(c.Context, unit), limit))))
}

// watchInBackground watches for no longer than the agent runs.
func (p *program) watchInBackground(c *cli.Context, unit *systemd.Own, pid int) error {
	ctx, agent := watchAgent(c.Context, unit, pid)
	err := p.watch(ctx, c, c.Duration("timeout"))
	switch {
	case !agent.ended():
		return err
	case agent.crashed(ctx):
		p.record.Agent(node.AgentExited, time.Time{})
		return errors.New("the agent is not running")
	}
	p.hookLog(c.Command.Name).Printf(doctor.LogInfo, "the agent was stopped, so the watch is over")
	p.document = cmp.Or(p.document, report.New(nil))
	return nil
}

func (p *program) watch(ctx context.Context, c *cli.Context, limit time.Duration) error {
	log, staging, err := p.beginHook(c)
	if err != nil {
		return err
	}
	return p.runHook(ctx, limit, hookGrace, func(ctx context.Context) (*report.Document, error) {
		d, err := p.hookDoctor(c, log)
		if errors.Is(err, agentconf.ErrNoClient) {
			log.Printf(doctor.LogInfo, "nothing to watch: %s", err)
			return report.New(nil), nil
		} else if err != nil {
			return nil, err
		}
		if err := p.takeTurn(ctx, d); err != nil {
			p.record.NotAStart()
			return nil, fmt.Errorf("gave up waiting for another hook to end: %w", err)
		}
		if d.Budget = 3 * poststartRequestTimeout; d.Cluster != nil {
			d.RequestTimeout = poststartRequestTimeout
		}
		result, fates, err := (&doctor.Poststart{
			Doctor: d, Log: log, ServersFile: c.String("write-servers"), Staging: staging, Record: p.record,
		}).Run(ctx)
		document := report.New(result)
		document.Fates = fates
		return document, err
	})
}
