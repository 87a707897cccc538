package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/repair"
)

func (p *program) repairCommand() *cli.Command {
	return &cli.Command{
		Name: "repair", Usage: "show the plan, ask, apply it and check again", ArgsUsage: "[DIR]",
		Flags: nodeFlags(append(restartFlags(),
			switchFlag("live", "repair while the agent keeps running"),
			switchFlag("dry-run", "show the plan and write nothing"),
			switchFlag("yes", "apply the plan without asking", "y"),
			switchFlag("safe-only", "leave out fixes that need confirming"),
			&cli.StringSliceFlag{Name: "only", Usage: "apply only the fixes of `CHECK`; can be repeated"},
			&cli.StringSliceFlag{Name: "skip", Usage: "leave out the fixes of `CHECK`; can be repeated"},
			&cli.StringFlag{Name: "alloc", Usage: "fix only the allocation with this ID `PREFIX`"},
			formatFlag(formatPrometheus), gatherTimeoutFlag(),
		)...),
		Action: p.repair,
	}
}

func (p *program) repair(c *cli.Context) error {
	policy, err := policyOf(c)
	if err := cmp.Or(err, atMost(c, 1)); err != nil {
		return err
	}
	dir := c.Args().First()
	d, err := p.doctor(c, dir, fatal)
	if err != nil {
		return err
	}
	talk := p.dialogue(c)
	result, err := p.carryOut(c, d, talk, doctor.RepairOptions{Command: "repair", Policy: policy, Live: c.Bool("live")})
	if result == nil {
		return err
	}
	p.document = report.New(result)
	return talk.finish(c, dir, result, cmp.Or(err, result.Failure()))
}

func policyOf(c *cli.Context) (repair.Policy, error) {
	policy := repair.Policy{SafeOnly: c.Bool("safe-only"), AllocPrefix: c.String("alloc")}
	if c.IsSet("alloc") && policy.AllocPrefix == "" {
		return policy, fmt.Errorf("--alloc is empty; leave it out to repair every allocation")
	}
	for flag, ids := range map[string]*[]string{"only": &policy.Only, "skip": &policy.Skip} {
		for _, list := range c.StringSlice(flag) {
			for id := range strings.SplitSeq(list, ",") {
				check, err := findCheck(strings.TrimSpace(id))
				if err != nil {
					return policy, fmt.Errorf("--%s: %w", flag, err)
				}
				*ids = append(*ids, check.ID)
			}
		}
	}
	return policy, nil
}
