package main

import (
	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/report"
)

func (p *program) allocsCommand() *cli.Command {
	return &cli.Command{
		Name: "allocs", Usage: "list allocations as state.db, the host and the server see them", ArgsUsage: "[DIR]",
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
