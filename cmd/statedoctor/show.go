package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/report"
)

func (p *program) showCommand() *cli.Command {
	return &cli.Command{
		Name: "show", Usage: "tell one allocation's story", ArgsUsage: "ALLOC [DIR]",
		Flags:  nodeFlags(liveFlag(), bundleFlag(), secretsFlag("add event messages, which can hold secrets"), formatFlag(), gatherTimeoutFlag()),
		Action: p.show,
	}
}

func (p *program) show(c *cli.Context) error {
	if c.Args().First() == "" {
		return errors.New("show needs the start of an allocation's ID; `statedoctor allocs` lists them")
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
	a, err := result.Node.Find(c.Args().First())
	if err != nil {
		return err
	}
	var messages map[string][]string
	if c.Bool("show-secrets") && a.Local != nil {
		if messages, err = d.EventMessages(a.ID, c.Bool("live")); err != nil {
			return err
		}
	}
	return present(p, report.NewStory(result, a, messages), p.page(c).Story)
}
