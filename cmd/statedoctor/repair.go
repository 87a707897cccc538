package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/text"
	"github.com/statedoctor/statedoctor/repair"
)

func (p *program) repairCommand() *cli.Command {
	return &cli.Command{
		Name: "repair", Usage: "show the plan, ask, apply it and check again", ArgsUsage: "[DIR]",
		Flags: nodeFlags(
			switchFlag("dry-run", "show the plan and write nothing"),
			switchFlag("yes", "apply the plan without asking", "y"),
			switchFlag("safe-only", "leave out fixes that need confirming"),
			&cli.StringSliceFlag{Name: "only", Usage: "fix only `CHECK`, repeatable"},
			&cli.StringSliceFlag{Name: "skip", Usage: "do not fix `CHECK`, repeatable"},
			&cli.StringFlag{Name: "alloc", Usage: "fix only the allocation with this ID `PREFIX`"},
			formatFlag(formatPrometheus), gatherTimeoutFlag(),
		),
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
	talk := &dialogue{program: p, page: p.page(c), yes: c.Bool("yes"), input: bufio.NewReader(p.stdin)}
	if p.format == formatJSON || p.format == formatPrometheus {
		// Standard output is for the one document.
		talk.page, talk.quiet = &report.Page{W: p.stderr, Verbose: c.Bool("verbose")}, talk.yes || !isTerminal(p.stdin)
	}
	result, err := d.Repair(c.Context, doctor.RepairOptions{
		Command: "repair", Policy: policy, DryRun: c.Bool("dry-run"), Waits: !talk.yes,
		Approve: func(found *doctor.Result, plan []doctor.Repair) bool { return talk.approve(c.Context, found, plan) },
	})
	if result == nil {
		return err
	}
	p.document = report.New(result)
	p.code = p.document.ExitCode
	table := func() { talk.conclude(p.document, c.Bool("dry-run"), sameNode(c, "undo", dir)) }
	if err = cmp.Or(err, result.Failure()); err == nil {
		return p.print(p.document, table)
	}
	if talk.page.W == p.stdout && (result.Run != "" || result.Failure() != nil) {
		table()
	}
	return err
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

// dialogue shows the operator each plan, and gets leave for it.
type dialogue struct {
	*program
	page       *report.Page
	input      *bufio.Reader
	yes, quiet bool

	// shown says that the findings are on the screen, and declined that the last plan was not applied.
	shown, declined bool
}

func (t *dialogue) approve(ctx context.Context, found *doctor.Result, plan []doctor.Repair) bool {
	switch {
	case t.quiet:
	case !t.shown:
		t.page.Report(report.New(found))
	default:
		var fresh []checks.Finding
		for _, r := range plan {
			fresh = append(fresh, r.Finding)
		}
		t.page.Blank()
		t.page.Say("A further look shows more to do:")
		t.page.Findings(fresh)
	}
	if t.shown = true; t.yes {
		return true
	}
	if !t.quiet {
		t.page.Repairs(plan)
	}
	if t.declined = true; !isTerminal(t.stdin) {
		fmt.Fprintln(t.stderr, "statedoctor: nothing was changed: there is no terminal to ask; add --yes")
		return false
	}
	fmt.Fprintf(t.stderr, "\nApply %s? [y/N] ", text.Count(len(plan), "fix"))
	answer := make(chan string, 1)
	go func() {
		line, _ := t.input.ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		t.declined = word != "y" && word != "yes"
	case <-ctx.Done():
		fmt.Fprintln(t.stderr)
	}
	return !t.declined
}

// conclude writes what was done and what remains.
func (t *dialogue) conclude(d *report.Document, dryRun bool, undo string) {
	if t.declined && d.Run == "" {
		if isTerminal(t.stdin) {
			t.page.Say("Nothing was changed.")
		}
		return
	}
	if !t.shown {
		t.page.Report(d)
	}
	t.page.Repairs(d.Repairs)
	if t.shown {
		t.page.Blank()
		t.page.Report(d)
	}
	if dryRun && slices.ContainsFunc(d.Repairs, func(r doctor.Repair) bool { return r.Status == doctor.Planned }) {
		t.page.Blank()
		t.page.Say("This was a dry run. Without --dry-run, fixes that these unlock follow in the same run.")
	}
	if d.Run != "" {
		t.page.Blank()
		t.page.Say("Until the agent starts, this takes back run %s:", d.Run)
		t.page.Command("  ", undo)
	}
}
