package report

import (
	"strings"

	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Runs writes the list of past runs.
func (p *Page) Runs(runs []result.PastRun) {
	if len(runs) == 0 {
		p.Say("No run has changed this node.")
		return
	}
	for i, run := range runs {
		if i > 0 {
			p.Blank()
		}
		p.Say("%s %s %s (%s)", run.ID, run.Command, run.Status, text.Count(len(run.Fixes), "fix"))
		if run.UntilReboot {
			p.wrap("  ", "  ", text.Sentence(result.KeptUntilReboot))
		}
		if len(run.Repairs) == 0 {
			p.olderRun(run)
		}
		for _, group := range groups(run.Repairs, func(f result.PastFix) string { return f.Check + f.Summary }) {
			p.wrap("  ", "    ", strings.TrimPrefix(group[0].Check+": "+group[0].Summary, ": "))
			for _, f := range group {
				if f.AllocID != "" {
					p.wrap("    ", "      ", f.AllocID+" "+f.Job)
				}
			}
		}
	}
}

// olderRun writes a run whose journal does not say which check each fix was for.
func (p *Page) olderRun(run result.PastRun) {
	for _, group := range groups(run.Fixes, func(summary string) string { return summary }) {
		p.wrap("  ", "    ", group[0])
	}
	for _, id := range run.Allocations {
		p.wrap("    ", "    ", id)
	}
}

// UndoPlan writes what an undo would do, what it would leave, and what it would cost.
func (p *Page) UndoPlan(plan *result.UndoPlan) {
	run := "run " + plan.Run + " (" + plan.Command + ")"
	if len(plan.Actions) == 0 {
		p.Say("Undoing %s would change nothing.", run)
	} else {
		p.Say("Undoing %s would:", run)
	}
	p.foldedItems(plan.Actions)
	p.changesThatStay("CANNOT REVERT", plan.CannotRevert)
	if len(plan.Warnings) > 0 {
		p.Blank()
	}
	for _, warning := range plan.Warnings {
		p.heading("WARNING", warning)
	}
}

// Undone writes what an undo did, and all that it could not do.
func (p *Page) Undone(u *result.Undone) {
	if len(u.Reverted) == 0 {
		p.Say("Run %s is undone, but nothing could be put back.", u.Run)
	} else {
		p.Say("Run %s is undone:", u.Run)
	}
	p.foldedItems(u.Reverted)
	p.changesThatStay("NOT REVERTED", u.NotReverted)
}

func (p *Page) foldedItems(items []string) {
	shown := p.fold(len(items))
	for _, item := range items[:shown] {
		p.item("  - ", item)
	}
	p.folded(len(items) - shown)
}

func (p *Page) changesThatStay(status string, changes []string) {
	if len(changes) > 0 {
		p.Blank()
		p.heading(status, text.Count(len(changes), "change")+" that the run made:")
	}
	for _, change := range changes {
		p.item("  - ", change)
	}
}
