package main

import (
	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/report"
)

func (p *program) allocsCommand() *cli.Command {
	return &cli.Command{
		Name: "allocs", Usage: "compare state.db, the host and the server", ArgsUsage: "[DIR]",
		Flags: nodeFlags(liveFlag(), bundleFlag(), formatFlag(), gatherTimeoutFlag()),
		Action: func(c *cli.Context) error {
			if err := atMost(c, 1); err != nil {
				return err
			}
			_, result, err := p.examine(c, c.Args().First())
			if err != nil {
				return err
			}
			return present(p, report.NewAllocList(result), p.page(c).Allocs)
		},
	}
}
