package main

import (
	"context"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/boltstate"
)

func (p *program) dumpCommand() *cli.Command {
	return &cli.Command{
		Name: "dump", Usage: "print every record as JSON, with secrets redacted", ArgsUsage: "[DIR]",
		Description: `It prints the records of state.db as one JSON document, including those that
do not decode. It changes nothing and asks no server. In a pipe, each record
is one line.`,
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "alloc", Usage: "print only the allocation with this ID `PREFIX`"},
			switchFlag("show-secrets", "print secrets instead of redacting them"), liveFlag(), formatFlag(),
		}, agentFlags()...),
		Action: p.action(p.dump),
	}
}

func (p *program) dump(ctx context.Context, o *options) error {
	d, err := p.strictDoctor(ctx, o)
	if err != nil {
		return err
	}
	return d.Dump(ctx, p.stdout, boltstate.DumpOptions{ShowSecrets: o.showSecrets, AllocID: o.policy.AllocPrefix, Indent: isTerminal(p.stdout)})
}
