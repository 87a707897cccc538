package main

import (
	"bufio"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/text"
)

// dialogue shows the operator a plan, and asks whether to apply it.
type dialogue struct {
	*program
	*options
	page  *report.Page
	input *bufio.Reader
	// asks says that there is a person to ask, and quiet that nobody needs to see the plan.
	asks, quiet bool
	// request says that the plan is for one allocation that the operator named, and not the checks'.
	request bool

	// shown says that the findings are on the screen, and declined that the last answer was no.
	shown, declined bool
	// noted has the notes that are on the screen.
	noted []string
}

func (p *program) dialogue(o *options) *dialogue {
	t := &dialogue{program: p, options: o, page: p.page(o), asks: p.asks(o), input: bufio.NewReader(p.stdin)}
	if o.format != formatTable {
		// Standard output is for the one document.
		t.page, t.quiet = &report.Page{W: p.stderr, Verbose: o.verbose}, !t.asks
	}
	return t
}

// ask puts the question, if there is a person. restarts names the unit, if a yes restarts it.
func (t *dialogue) ask(ctx context.Context, question, restarts string) bool {
	if !t.asks {
		return true
	}
	if restarts != "" {
		question += ", and restart " + text.Plain(restarts)
	}
	fmt.Fprintf(t.stderr, "\n%s? [y/N] ", question)
	answer := make(chan string, 1)
	go func() {
		line, _ := t.input.ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		t.declined = word != "y" && word != "yes"
	case <-ctx.Done():
		t.declined = true
		fmt.Fprintln(t.stderr)
	}
	return !t.declined
}

func (t *dialogue) approve(ctx context.Context, found *result.Result, plan []result.Repair) bool {
	switch {
	case t.quiet:
	case t.request:
		if t.shown {
			t.page.Say("The plan has changed:")
		} else {
			t.page.AgentState(found.Node.AgentStatus)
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
	if t.asks && (!t.request || len(plan) > 1) {
		t.page.Repairs(plan)
	}
	t.note(found.Notes)
	question := "Apply " + text.Count(len(plan), "fix")
	if t.shown = true; t.asks && !t.request {
		t.page.Notes([]string{"Safe fixes that these unlock follow without another question."})
	}
	return t.ask(ctx, question, found.Restarts)
}

// note writes the notes that are new.
func (t *dialogue) note(notes []string) {
	t.page.Notes(slices.DeleteFunc(slices.Clone(notes), func(note string) bool { return slices.Contains(t.noted, note) }))
	t.noted = append(t.noted, notes...)
}

// finish prints the program's document, and returns the command's error.
func (t *dialogue) finish(found *result.Result, err error) error {
	t.code = t.document.ExitCode
	table := func() { t.conclude(t.document, found) }
	if err != nil {
		held := slices.ContainsFunc(found.Repairs, func(r result.Repair) bool { return r.Status == result.Held })
		if t.page.W == t.stdout && (found.Run != "" || found.Failure() != nil || found.Restart != nil || t.request && held && t.code == report.ExitAgentRunning) {
			table()
		}
		return err
	}
	if err = t.print(t.document, table); !t.yes && !t.asks && !t.dryRun && hasPlan(t.document) {
		fmt.Fprintln(t.stderr, "statedoctor: nothing was changed: there is no terminal to ask; add --yes")
	}
	return err
}

func hasPlan(d *report.Document) bool {
	return slices.ContainsFunc(d.Repairs, func(r result.Repair) bool { return r.Status == result.Planned })
}

// conclude writes what was done and what remains.
func (t *dialogue) conclude(d *report.Document, found *result.Result) {
	defer t.page.Restarted(d.Restart)
	if t.declined && d.Run == "" {
		t.page.Say("Nothing was changed.")
		return
	}
	if t.request {
		t.concludeRequest(d)
	} else {
		t.concludeRepair(d)
	}
	t.note(found.Notes)
	switch {
	case t.dryRun && hasPlan(d) && t.request:
		t.page.Notes([]string{"This was a dry run."})
	case t.dryRun && hasPlan(d):
		t.page.Notes([]string{"This was a dry run. Without --dry-run, fixes that these unlock follow in the same run."})
	}
	if !t.request {
		refused := func(f checks.Finding) bool { return found.NoRestart && f.Fix.NeedsRestart() }
		t.page.Next(d, slices.DeleteFunc(d.HeldBack(), refused), t.suggestRepair)
	}
	if d.Run != "" {
		t.page.HowToUndo(d, func(flags ...string) string { return t.suggest([]string{"undo"}, flags...) })
	}
}

func (t *dialogue) concludeRepair(d *report.Document) {
	if !t.shown {
		t.page.Report(d)
	}
	t.page.Repairs(d.Repairs)
	if t.shown {
		t.page.Blank()
		t.page.Verdict(d)
	}
}

func (t *dialogue) concludeRequest(d *report.Document) {
	switch {
	case len(d.Repairs) == 0:
	case !t.shown:
		t.page.AgentState(d.Node.Agent)
		if t.page.Request(d.Repairs[0]); d.Repairs[0].Status == result.Held {
			t.page.Repairs(d.Repairs[:1])
		}
	default:
		t.page.Repairs(d.Repairs)
		t.page.Advice(d.Repairs[0])
	}
}
