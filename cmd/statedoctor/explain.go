package main

import (
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/report"
)

type checkList struct {
	Schema int            `json:"schema"`
	Checks []checks.Check `json:"checks"`
}

func (p *program) explainCommand() *cli.Command {
	return &cli.Command{
		Name: "explain", Usage: "list the checks, or describe one", ArgsUsage: "[CHECK]",
		Flags: []cli.Flag{formatFlag()},
		Action: func(c *cli.Context) error {
			if err := atMost(c, 1); err != nil {
				return err
			}
			if !c.Args().Present() {
				return present(p, checkList{report.Schema, checks.All()}, func(l checkList) { p.page(c).Checks(l.Checks) })
			}
			check, err := findCheck(c.Args().First())
			if err != nil {
				return err
			}
			return present(p, checkList{report.Schema, []checks.Check{check}}, func(checkList) { p.page(c).Check(check) })
		},
	}
}

func findCheck(id string) (checks.Check, error) {
	all := checks.All()
	i := slices.IndexFunc(all, func(c checks.Check) bool { return c.ID == id })
	if i < 0 {
		return checks.Check{}, fmt.Errorf("there is no check %q; `statedoctor explain` lists them", id)
	}
	return all[i], nil
}
