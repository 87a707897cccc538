package main

import (
	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/report"
)

func (p *program) scanCommand() *cli.Command {
	return &cli.Command{
		Name: "scan", Usage: "check a client and report; writes nothing", ArgsUsage: "[DIR]",
		Flags: nodeFlags(liveFlag(), bundleFlag(), formatFlag(formatPrometheus), p.metricsFileFlag(), gatherTimeoutFlag()),
		Action: func(c *cli.Context) error {
			if err := atMost(c, 1); err != nil {
				return err
			}
			dir := c.Args().First()
			_, result, err := p.examine(c, dir)
			if err != nil {
				return err
			}
			if c.IsSet("bundle") {
				dir = result.Node.Layout.DataDir
			}
			d := report.New(result)
			p.code = d.ExitCode
			return p.print(d, func() {
				page := p.page(c)
				page.Report(d)
				page.LastStart(d.LastStart, d.Node.Time)
				page.Next(d, func(flags ...string) string { return repairCommandLine(c, dir, flags...) })
			})
		},
	}
}
