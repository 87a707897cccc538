package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/poststart"
	"github.com/statedoctor/statedoctor/internal/report"
)

func (p *program) poststartCommand() *cli.Command {
	return &cli.Command{
		Name: "poststart", Usage: "for ExecStartPost: check the start, rerun system jobs", ArgsUsage: "[DIR]",
		Description: `It watches the agent start, and records which allocations did not survive. It
has failed system jobs placed again, and applies the safe fixes that need no
stop. It exits 0 whatever happens. With dry_run = true in the settings file,
it only observes.`,
		Flags:  hookFlags(timeoutFlag(45*time.Second, "give up after `TIME`")),
		Action: p.action(p.poststart),
	}
}

func (p *program) poststart(ctx context.Context, o *options) error {
	unit, limit := p.ownUnit(), o.timeout
	if unit == nil {
		return p.printHook(p.watch(ctx, o, limit))
	}
	if pid := systemd.BackgroundOf(); pid != 0 {
		return p.printHook(p.watchInBackground(ctx, o, unit, pid))
	}
	// systemd skips ExecStop for a stop that comes while ExecStartPost runs.
	if systemd.RunsBesideMain() && !unit.KillsLeftovers {
		return systemd.Background()
	}
	return p.printHook(p.watch(ctx, o, min(limit, cmp.Or(timeInUnit(ctx, unit), limit))))
}

// watchInBackground watches for no longer than the agent runs.
func (p *program) watchInBackground(ctx context.Context, o *options, unit *systemd.Own, pid int) error {
	ctx, agent := watchAgent(ctx, unit, pid)
	err := p.watch(ctx, o, o.timeout)
	switch {
	case !agent.ended():
		return err
	case agent.crashed(ctx):
		p.record.Agent(node.AgentExited, node.Agent{})
		return errors.New("the agent is not running")
	}
	p.hookLog(o.command).Printf(logs.Info, "the agent was stopped, so the watch is over")
	p.document = cmp.Or(p.document, report.New(nil))
	return nil
}

func (p *program) watch(ctx context.Context, o *options, limit time.Duration) error {
	repair := p.beginHook(o)
	return p.runHook(ctx, limit, hookGrace, func(ctx context.Context) (*report.Document, error) {
		d, err := p.hookDoctor(ctx, o, repair.Log)
		if errors.Is(err, agentconf.ErrNoClient) {
			repair.Log.Printf(logs.Info, "nothing to watch: %s", err)
			return report.New(nil), nil
		} else if err != nil {
			return nil, err
		}
		if err := p.takeTurn(ctx, d); err != nil {
			p.record.NotAStart()
			return nil, fmt.Errorf("gave up waiting for another hook to end: %w", err)
		}
		found, fates, err := poststart.Run(ctx, d, repair, poststart.Options{ServersFile: o.writeServers, Record: p.record})
		document := report.New(found)
		document.Fates = fates
		return document, err
	})
}
