package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/report"
)

func (p *program) showCommand() *cli.Command {
	return &cli.Command{
		Name: "show", Usage: "show one allocation in detail", ArgsUsage: "ALLOC|JOB [DIR]",
		Description: "ALLOC is the start of an allocation's ID. With a job's name, it shows the\njob's newest allocation on this node, preferring one that runs, and lists\nthe others.",
		Flags:       nodeFlags(liveFlag(), bundleFlag(), secretsFlag("add event messages, which can hold secrets"), formatFlag(), gatherTimeoutFlag()),
		Action:      p.show,
	}
}

func (p *program) show(c *cli.Context) error {
	if c.Args().First() == "" {
		return errors.New("show needs the start of an allocation's ID, or a job's name; `statedoctor allocs` lists them")
	}
	if err := atMost(c, 2); err != nil {
		return err
	}
	if c.Bool("show-secrets") && c.String("bundle") != "" {
		return errors.New("a bundle holds no secrets, so --show-secrets needs the node itself")
	}
	d, result, err := p.examine(c, c.Args().Get(1))
	if err != nil {
		return err
	}
	allocs, err := result.Node.FindAllocOrJob(c.Args().First())
	if err != nil {
		return err
	}
	messages := report.Messages{Shown: c.Bool("show-secrets")}
	if d != nil && allocs[0].Local != nil {
		// Without them only a cause may go unnamed, which is no reason to show nothing.
		if messages.ByTask, err = d.EventMessages(allocs[0].ID, c.Bool("live")); err != nil && messages.Shown {
			return err
		}
	}
	return present(p, report.NewStory(result, allocs[0], allocs[1:], messages), p.page(c).Story)
}
