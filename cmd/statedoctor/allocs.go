package main

import (
	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/report"
)

func (p *program) allocsCommand() *cli.Command {
	return &cli.Command{
		Name: "allocs", Usage: "compare allocations in state.db, the host and servers", ArgsUsage: "[DIR]",
		Flags: nodeFlags(liveFlag(), bundleFlag(), formatFlag(), gatherTimeoutFlag()),
		Action: func(c *cli.Context) error {
			if err := atMost(c, 1); err != nil {
				return err
			}
			_, result, err := p.examine(c, c.Args().First())
			if err != nil {
				return err
			}
			return present(p, report.NewAllocList(result), func(list *report.AllocList) {
				p.page(c).Allocs(list, func(id string) string {
					return suggest(c, []string{"show", id}, c.Args().First(), carried(c, "live", "bundle"), connectionFlags(c))
				})
			})
		},
	}
}
