package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/report"
)

func (p *program) scanCommand() *cli.Command {
	return &cli.Command{
		Name: "scan", Usage: "check a client and report; writes nothing", ArgsUsage: "[DIR]",
		Flags:  scanFlags(liveFlag(), bundleFlag(), formatFlag(formatPrometheus), metricsFileFlag()),
		Action: p.action(p.scan),
	}
}

func (p *program) scan(ctx context.Context, o *options) error {
	_, found, err := p.examine(ctx, o)
	if err != nil {
		return err
	}
	if o.bundle != "" {
		o.dir = found.Node.Layout.DataDir
	}
	d := report.New(found)
	p.code = d.ExitCode
	return p.print(d, func() {
		page := p.page(o)
		page.Report(d)
		page.HooksNow(d.Hooks)
		page.LastStart(d.LastStart, d.Node.Time)
		page.Next(d, d.Findings, o.suggestRepair)
	})
}
