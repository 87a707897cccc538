package main

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/text"
)

// dialogue shows the operator each plan, and asks whether to apply it.
type dialogue struct {
	*program
	page       *report.Page
	input      *bufio.Reader
	yes, quiet bool
	// request says that the plan is for one allocation that the operator named, and not the checks'.
	request bool

	// shown says that the findings are on the screen, and declined that the last plan was not applied.
	shown, declined bool
}

func (p *program) dialogue(c *cli.Context) *dialogue {
	t := &dialogue{program: p, page: p.page(c), yes: c.Bool("yes"), input: bufio.NewReader(p.stdin)}
	if p.format == formatJSON || p.format == formatPrometheus {
		// Standard output is for the one document.
		t.page, t.quiet = &report.Page{W: p.stderr, Verbose: c.Bool("verbose")}, t.yes || !isTerminal(p.stdin)
	}
	return t
}

func (t *dialogue) approve(ctx context.Context, found *doctor.Result, plan []doctor.Repair) bool {
	switch {
	case t.quiet:
	case t.request:
		if t.shown {
			t.page.Say("The plan has changed:")
		}
		t.page.Request(plan[0])
	case !t.shown:
		t.page.Report(report.New(found))
	default:
		var fresh []checks.Finding
		for _, r := range plan {
			fresh = append(fresh, r.Finding)
		}
		t.page.Blank()
		t.page.Say("Checking again found more to repair:")
		t.page.Findings(fresh)
	}
	if !t.quiet && !t.yes && (!t.request || len(plan) > 1) {
		t.page.Repairs(plan)
	}
	t.page.Notes(found.Notes)
	if t.shown = true; t.yes {
		return true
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

// finish prints the program's document, and returns the command's error.
func (t *dialogue) finish(c *cli.Context, dir string, result *doctor.Result, err error) error {
	t.code = t.document.ExitCode
	table := func() { t.conclude(c, dir, t.document, result.Notes) }
	if err == nil {
		return t.print(t.document, table)
	}
	if t.page.W == t.stdout && (result.Run != "" || result.Failure() != nil || result.Restart != nil) {
		table()
	}
	return err
}

// conclude writes what was done and what remains.
func (t *dialogue) conclude(c *cli.Context, dir string, d *report.Document, notes []string) {
	defer t.page.Restarted(d.Restart)
	if t.declined && d.Run == "" {
		if isTerminal(t.stdin) {
			t.page.Say("Nothing was changed.")
		}
		return
	}
	if t.request {
		t.concludeRequest(d)
	} else {
		t.concludeRepair(d)
	}
	needsMore := func(r doctor.Repair) bool { return r.Status == doctor.Held }
	if c.Bool("live") && slices.ContainsFunc(d.Repairs, needsMore) {
		t.page.Next(d, func(flags ...string) string { return repairCommandLine(c, dir, flags...) })
	}
	if c.Bool("dry-run") && slices.ContainsFunc(d.Repairs, func(r doctor.Repair) bool { return r.Status == doctor.Planned }) {
		t.page.Notes(notes)
		t.page.Blank()
		if t.request {
			t.page.Say("This was a dry run.")
		} else {
			t.page.Say("This was a dry run. Without --dry-run, fixes that these unlock follow in the same run.")
		}
	}
	if d.Run != "" {
		undo := sameNode(c, "undo", dir)
		t.page.Blank()
		if d.Node.Live {
			t.page.Say("This takes back run %s:", d.Run)
			undo += " --run=" + d.Run
		} else if d.Restart != nil {
			t.page.Say("With the agent stopped, this takes back run %s:", d.Run)
			undo += " --force --run=" + d.Run
		} else {
			t.page.Say("Until the agent starts, this takes back run %s:", d.Run)
		}
		t.page.Command("  ", undo)
	}
}

func (t *dialogue) concludeRepair(d *report.Document) {
	if !t.shown {
		t.page.Report(d)
	}
	t.page.Repairs(d.Repairs)
	if t.shown {
		t.page.Blank()
		t.page.Report(d)
	}
}

func (t *dialogue) concludeRequest(d *report.Document) {
	switch {
	case len(d.Repairs) == 0:
	case !t.shown:
		t.page.Request(d.Repairs[0])
	default:
		t.page.Repairs(d.Repairs)
		t.page.Advice(d.Repairs[0])
	}
}
