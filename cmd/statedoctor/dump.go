package main

import (
	"github.com/urfave/cli/v2"
)

func (p *program) dumpCommand() *cli.Command {
	return &cli.Command{
		Name: "dump", Usage: "print every record as JSON, with secrets redacted", ArgsUsage: "[DIR]",
		Flags: nodeFlags(liveFlag(), secretsFlag("redact nothing"), formatFlag()),
		Action: func(c *cli.Context) error {
			if err := atMost(c, 1); err != nil {
				return err
			}
			d, err := p.doctor(c, c.Args().First(), fatal)
			if err != nil {
				return err
			}
			return suggestLive(d.Dump(p.stdout, c.Bool("live"), c.Bool("show-secrets")))
		},
	}
}
