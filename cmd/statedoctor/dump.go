package main

import (
	"errors"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/boltstate"
)

func (p *program) dumpCommand() *cli.Command {
	return &cli.Command{
		Name: "dump", Usage: "print every record as JSON, with secrets redacted", ArgsUsage: "[DIR]",
		Flags: nodeFlags(
			&cli.StringFlag{Name: "alloc", Usage: "print only the allocation with this ID `PREFIX`"},
			liveFlag(), secretsFlag("print secrets instead of redacting them"), formatFlag(),
		),
		Action: func(c *cli.Context) error {
			if err := atMost(c, 1); err != nil {
				return err
			}
			if c.IsSet("alloc") && c.String("alloc") == "" {
				return errors.New("--alloc is empty; leave it out to print every record")
			}
			d, err := p.doctor(c, c.Args().First(), fatal)
			if err != nil {
				return err
			}
			options := boltstate.DumpOptions{ShowSecrets: c.Bool("show-secrets"), AllocID: c.String("alloc"), Indent: isTerminal(p.stdout)}
			return suggestLive(d.Dump(p.stdout, c.Bool("live"), options))
		},
	}
}
