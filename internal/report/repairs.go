package report

import (
	"fmt"
	"strings"

	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/text"
	"github.com/statedoctor/statedoctor/repair"
)

var statusWords = map[doctor.RepairStatus]string{
	doctor.Applied: "FIXED", doctor.Failed: "FAILED", doctor.Planned: "PLANNED", doctor.Held: "HELD",
}

// Repairs writes a line for each kind of fix: what it is, and what became of it.
func (p *Page) Repairs(repairs []doctor.Repair) {
	if len(repairs) > 0 {
		p.Blank()
	}
	for _, group := range groups(repairs, func(r doctor.Repair) string { return string(r.Status) + r.Check + r.Fix.Summary + r.Detail }) {
		first := group[0]
		var subjects []string
		for _, r := range group {
			if r.AllocID != "" {
				subjects = append(subjects, text.ShortID(r.AllocID))
			}
		}
		line := first.Check + ": " + first.Fix.Summary
		if len(subjects) > 0 {
			line += " (" + text.Some(subjects, 3) + ")"
		}
		if first.Detail != "" {
			line += ": " + first.Detail
		}
		p.heading(statusWords[first.Status], line)
		for _, r := range group {
			for _, action := range r.Actions {
				if p.Verbose {
					p.item("    - ", action)
				}
			}
		}
	}
}

// Runs writes the list of past runs.
func (p *Page) Runs(runs []repair.PastRun) {
	if len(runs) == 0 {
		p.Say("No run has changed this node.")
		return
	}
	for i, run := range runs {
		if i > 0 {
			p.Blank()
		}
		p.Say("%s %s %s (%s)", run.ID, run.Command, run.Status, text.Count(len(run.Fixes), "fix"))
		if len(run.Repairs) == 0 {
			p.olderRun(run)
		}
		for _, group := range groups(run.Repairs, func(f repair.PastFix) string { return f.Check + f.Summary }) {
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
func (p *Page) olderRun(run repair.PastRun) {
	for _, group := range groups(run.Fixes, func(summary string) string { return summary }) {
		p.wrap("  ", "    ", group[0])
	}
	for _, id := range run.Allocations {
		p.wrap("    ", "    ", id)
	}
}

// Undone writes what an undo did, and all that it could not do.
func (p *Page) Undone(u *repair.Undone) {
	p.Say("Run %s is undone: %s reverted.", u.Run, text.Count(len(u.Reverted), "change"))
	shown := p.fold(len(u.Reverted))
	for _, what := range u.Reverted[:shown] {
		p.item("  - ", what)
	}
	p.folded(len(u.Reverted) - shown)
	if len(u.NotReverted) > 0 {
		p.Blank()
		p.heading("NOT REVERTED", fmt.Sprint(text.Count(len(u.NotReverted), "change"), ":"))
	}
	for _, what := range u.NotReverted {
		p.item("  - ", strings.TrimSpace(what))
	}
}
