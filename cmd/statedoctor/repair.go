package main

import (
	"cmp"
	"context"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/restart"
	"github.com/statedoctor/statedoctor/internal/result"
)

func (p *program) repairCommand() *cli.Command {
	return &cli.Command{
		Name: "repair", Usage: "show the plan, ask, apply it and check again", ArgsUsage: "[DIR]",
		Description: `Beside a running agent it applies the fixes that need no stop, and offers a
restart for the rest. If the agent keeps dying, it stops the unit, repairs,
and starts it again. While the agent is stopped, it sends the node's
heartbeat for up to five minutes.

With no terminal and no --yes, it only shows the plan. With --yes, it
restarts a running agent only if --restart is given too. A fix that stops a
task must be named with --only. So must a notice's fix that restarts the
agent or adds to its config.`,
		Flags: scanFlags(append(changeFlags(),
			switchFlag("safe-only", "leave out fixes that need confirming"), onlyFlag(), skipFlag(),
			&cli.StringFlag{Name: "alloc", Usage: "fix only the allocation with this ID `PREFIX`"},
			formatFlag(formatPrometheus),
		)...),
		Action: p.action(p.repair),
	}
}

func (p *program) repair(ctx context.Context, o *options) error {
	talk := p.dialogue(o)
	found, err := p.carryOut(ctx, talk, nil)
	if found == nil {
		return err
	}
	p.document = report.New(found)
	return talk.finish(found, cmp.Or(err, found.Failure()))
}

// carryOut runs a repair, of the checks' findings or of a request.
func (p *program) carryOut(ctx context.Context, talk *dialogue, request *doctor.Request) (*result.Result, error) {
	ctx, c, end, err := p.prepareChange(ctx, talk.options)
	if err != nil {
		return nil, err
	}
	defer end()
	if talk.command == "refetch" {
		c.doctor.Usual.CopyOf = request.Prefix
	}
	// With nobody to ask, it only shows the plan.
	c.repair.Request, c.repair.Approve, c.repair.DryRun = request, talk.approve, talk.dryRun || !talk.yes && !talk.asks
	return restart.Repair(ctx, c.doctor, c.repair, c.restart)
}
