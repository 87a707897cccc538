package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/report"
)

func requestFlags(own ...cli.Flag) []cli.Flag {
	return nodeFlags(slices.Concat(own, []cli.Flag{
		switchFlag("dry-run", "show the plan and write nothing"),
		switchFlag("yes", "apply the plan without asking", "y"),
	}, restartFlags(), []cli.Flag{formatFlag(), gatherTimeoutFlag()})...)
}

func (p *program) refetchCommand() *cli.Command {
	return &cli.Command{
		Name: "refetch", Usage: "replace one allocation's record with the server's copy", ArgsUsage: "ALLOC [DIR]",
		Flags:  requestFlags(),
		Action: func(c *cli.Context) error { return p.request(c, checks.Refetch) },
	}
}

func (p *program) forgetCommand() *cli.Command {
	return &cli.Command{
		Name: "forget", Usage: "remove one allocation and its leftovers from this node", ArgsUsage: "ALLOC [DIR]",
		Flags: requestFlags(switchFlag("stop", "stop the allocation's tasks if they are running")),
		Action: func(c *cli.Context) error {
			return p.request(c, func(n *node.Node, id string) (checks.Finding, error) { return checks.Forget(n, id, c.Bool("stop")) })
		},
	}
}

// request carries out a change to the one allocation that the operator names.
func (p *program) request(c *cli.Context, plan func(*node.Node, string) (checks.Finding, error)) error {
	name, dir := c.Command.Name, c.Args().Get(1)
	request := &doctor.Request{Prefix: c.Args().First(), Plan: plan}
	if request.Prefix == "" {
		return fmt.Errorf("%s needs an allocation's ID, or the start of one; `statedoctor allocs` lists them", name)
	}
	if err := atMost(c, 2); err != nil {
		return err
	}
	d, err := p.doctor(c, dir, fatal)
	if err != nil {
		return err
	}
	if name == "refetch" {
		d.CopyOf = request.Prefix
	}
	talk := p.dialogue(c)
	talk.request = true
	// Naming the allocation is the consent that --only gives to a repair.
	o := doctor.RepairOptions{Command: name, Request: request}
	o.Policy.Only = []string{name}
	result, err := p.carryOut(c, d, talk, o)
	if result == nil {
		return err
	}
	p.document = report.New(result)
	p.document.ExitCode = report.ExitFindings
	if slices.ContainsFunc(result.Repairs, func(r doctor.Repair) bool { return r.Check == name && r.Status == doctor.Applied }) {
		p.document.ExitCode = report.ExitClean
	}
	return talk.finish(c, dir, result, cmp.Or(err, result.Failure()))
}
