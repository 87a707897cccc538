package main

import (
	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/result"
)

func (p *program) undoCommand() *cli.Command {
	return &cli.Command{
		Name: "undo", Usage: "revert the last repair", ArgsUsage: "[DIR]",
		Flags: nodeFlags(
			switchFlag("list", "list past runs, and revert nothing"),
			&cli.StringFlag{Name: "run", Usage: "revert the run with this `ID`"},
			switchFlag("force", "revert even if the agent has run since"),
			formatFlag(),
		),
		Action: p.undo,
	}
}

type runList struct {
	Schema int              `json:"schema"`
	Runs   []result.PastRun `json:"runs"`
}

type undoResult struct {
	Schema int `json:"schema"`
	*result.Undone
}

func (p *program) undo(c *cli.Context) error {
	if err := atMost(c, 1); err != nil {
		return err
	}
	d, err := p.doctor(c, c.Args().First(), fatal)
	if err != nil {
		return err
	}
	if c.Bool("list") {
		runs, err := d.Runs()
		if err != nil {
			return err
		}
		return present(p, runList{report.Schema, runs}, func(l runList) { p.page(c).Runs(l.Runs) })
	}
	undone, err := d.Undo(c.Context, c.String("run"), c.Bool("force"))
	if err != nil {
		return err
	}
	return present(p, undoResult{report.Schema, undone}, func(u undoResult) { p.page(c).Undone(u.Undone) })
}
