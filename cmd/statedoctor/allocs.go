package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/report"
)

func (p *program) allocsCommand() *cli.Command {
	return &cli.Command{
		Name: "allocs", Usage: "compare allocations in state.db, the host and servers", ArgsUsage: "[DIR]",
		Description: `Each row has what state.db (LOCAL), this machine (HOST) and the servers say
of one allocation. "!" marks one on which they disagree, or that has a
warning or an error. It changes nothing, and exits 0 whatever it shows.`,
		Flags:  scanFlags(liveFlag(), bundleFlag(), formatFlag()),
		Action: p.action(p.allocs),
	}
}

func (p *program) allocs(ctx context.Context, o *options) error {
	_, found, err := p.examine(ctx, o)
	if err != nil {
		return err
	}
	return present(p, report.NewAllocList(found), func(list *report.AllocList) {
		p.page(o).AgentState(found.Node.AgentStatus)
		p.page(o).Allocs(list, func(id string) string { return o.suggest([]string{"show", id}, o.carried("live", "bundle")...) })
	})
}
