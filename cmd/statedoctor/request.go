package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/result"
)

func requestFlags(own ...cli.Flag) []cli.Flag {
	return scanFlags(slices.Concat(own, changeFlags(), []cli.Flag{formatFlag()})...)
}

func (p *program) refetchCommand() *cli.Command {
	return &cli.Command{
		Name: "refetch", Usage: "replace one allocation's record with the server's copy", ArgsUsage: "ALLOC [DIR]",
		Description: `For an allocation that crashes the agent or is not restored, when no check
has a fix. A server must still have it. Its tasks keep running. ALLOC is the
start of its ID.

It needs the agent stopped, and offers a restart as repair does. It exits 0
once the change is made, and 1 after a no or a dry run.`,
		Flags:  requestFlags(),
		Action: p.action(func(ctx context.Context, o *options) error { return p.request(ctx, o, checks.Refetch) }),
	}
}

func (p *program) forgetCommand() *cli.Command {
	return &cli.Command{
		Name: "forget", Usage: "remove one allocation and its leftovers from this node", ArgsUsage: "ALLOC [DIR]",
		Description: `The last resort, after refetch. It removes the allocation's records, helper
processes, containers, network and services, and sets its directory aside for
up to 30 days. It needs no server, and refuses while a task is alive unless
--stop is given. ALLOC is the start of its ID.

It does not stop the allocation on the servers, and prints the command that
does. It needs the agent stopped, and offers a restart as repair does. It
exits 0 once the change is made, and 1 after a no or a dry run.`,
		Flags: requestFlags(switchFlag("stop", "end its live tasks: SIGTERM, and SIGKILL after 5 s")),
		Action: p.action(func(ctx context.Context, o *options) error {
			return p.request(ctx, o, func(n *node.Node, id string) (checks.Finding, error) { return checks.Forget(n, id, o.stop) })
		}),
	}
}

// request carries out a change to the one allocation that the operator names.
func (p *program) request(ctx context.Context, o *options, plan func(*node.Node, string) (checks.Finding, error)) error {
	if o.first() == "" {
		return fmt.Errorf("%s needs an allocation's ID, or the start of one; `statedoctor allocs` lists them", o.command)
	}
	talk := p.dialogue(o)
	talk.request = true
	found, err := p.carryOut(ctx, talk, &doctor.Request{Prefix: o.first(), Plan: plan})
	if found == nil {
		return err
	}
	p.document = report.New(found)
	p.document.ExitCode = report.ExitFindings
	if i := slices.IndexFunc(found.Repairs, func(r result.Repair) bool { return r.Check == o.command }); i >= 0 {
		switch r := found.Repairs[i]; {
		case r.Status == result.Applied:
			p.document.ExitCode = report.ExitClean
		case r.Detail == gate.HeldForStop && err == nil:
			p.document.ExitCode = report.ExitAgentRunning
			err = fmt.Errorf("%w, and %s needs it stopped; with --restart it is stopped for a few seconds, and started again", doctor.ErrAgentRunning, o.command)
		}
	}
	return talk.finish(found, cmp.Or(err, found.Failure()))
}
