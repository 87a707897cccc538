package main

import (
	"context"
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/report"
)

func (p *program) showCommand() *cli.Command {
	return &cli.Command{
		Name: "show", Usage: "show one allocation in detail", ArgsUsage: "ALLOC|JOB [DIR]",
		Description: `It lists the allocation's addresses, ports, services, volumes, tasks,
findings and events. It changes nothing, and exits 0 whatever it shows.

ALLOC is the start of an allocation's ID. With a job's name, it shows the
job's newest allocation on this node, preferring one that runs, and lists the
others. A name that could be either counts as a job's, unless it has eight
characters or more.`,
		Flags:  scanFlags(liveFlag(), bundleFlag(), switchFlag("show-secrets", "add event messages, which can hold secrets"), formatFlag()),
		Action: p.action(p.show),
	}
}

func (p *program) show(ctx context.Context, o *options) error {
	if o.first() == "" {
		return errors.New("show needs the start of an allocation's ID, or a job's name; `statedoctor allocs` lists them")
	}
	d, found, err := p.examine(ctx, o)
	if err != nil {
		return err
	}
	allocs, err := found.Node.FindAllocOrJob(o.first())
	if err != nil {
		return err
	}
	messages := report.Messages{Shown: o.showSecrets}
	if d != nil && allocs[0].Local != nil {
		// Without them only a cause may go unnamed, which is no reason to show nothing.
		if messages.ByTask, err = d.EventMessages(allocs[0].ID); err != nil && messages.Shown {
			return err
		}
	}
	return present(p, report.NewStory(found, allocs[0], allocs[1:], messages), func(story *report.Story) {
		p.page(o).AgentState(found.Node.AgentStatus)
		p.page(o).Story(story)
	})
}
