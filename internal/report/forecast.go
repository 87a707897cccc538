package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/forecast"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/text"
)

// ForecastDocument is the report on a node as it is now, with a forecast added.
type ForecastDocument struct {
	Document
	forecast.Result
}

// NewForecast returns the document. Its findings have no say in its exit code.
func NewForecast(r *result.Result, f forecast.Result) *ForecastDocument {
	d := &ForecastDocument{*New(r), f}
	switch {
	case f.Harmful():
		d.ExitCode = ExitFindings
	case len(f.Warnings()) > 0, len(d.unavailable()) > 0:
		d.ExitCode = ExitIncomplete
	default:
		d.ExitCode = ExitClean
	}
	return d
}

// Forecast writes the verdict, each allocation's fates with the worst first, and what to do beforehand.
func (p *Page) Forecast(d *ForecastDocument) {
	name := cmp.Or(text.ShortID(d.Node.ID), "(no ID)")
	if d.Node.Name != "" {
		name += " (" + d.Node.Name + ")"
	}
	p.Say("Node %s, %s, after %s", name, text.Count(len(d.Forecast), "allocation"), d.Basis.Summary)
	if len(d.Forecast) > 0 {
		p.fateTallies(d)
	}
	for _, same := range groups(d.Forecast, func(a forecast.Alloc) [3]forecast.Fate {
		return [3]forecast.Fate{a.Fate, a.FateWithHooksOn, a.FateWithoutHooks}
	}) {
		p.Blank()
		p.sameFates(same)
	}
	for _, h := range d.Hazards {
		p.Blank()
		p.Say("%s", h)
	}
	// The checks that need a stopped agent did run, on the changed facts.
	p.gaps(&Document{Sources: d.Sources})
	p.Blank()
	p.Say("%s", d.Basis.Deadline)
	if len(d.Basis.Assumptions) > 0 {
		p.Say("Assumed:")
	}
	for _, assumption := range d.Basis.Assumptions {
		p.item("  - ", assumption)
	}
	for i, step := range d.Plan.Advice {
		p.Blank()
		if p.Say("%s", step.Text); step.Command != "" {
			p.Command("  ", step.Command)
		}
		if i == 0 {
			p.disconnects(d.Plan.Disconnect)
		}
	}
}

// fateTallies has what will happen first.
func (p *Page) fateTallies(d *ForecastDocument) {
	with := tallyFates(d.Forecast, func(a forecast.Alloc) forecast.Fate { return a.FateWithHooksOn })
	without := tallyFates(d.Forecast, func(a forecast.Alloc) forecast.Fate { return a.FateWithoutHooks })
	if d.Basis.HooksOn {
		p.item("  With the hooks:    ", with)
		p.item("  Without the hooks: ", without)
		return
	}
	p.item("  Without the hooks: ", without)
	p.item("  With the hooks:    ", with)
	if with != without {
		p.Say("The hooks are not known to repair on this node, so expect the fates without them.")
	}
}

// disconnects writes each block once, with its cost and the groups that it is for.
func (p *Page) disconnects(all []forecast.Disconnect) {
	type remark struct{ text, group string }
	for _, same := range groups(all, func(d forecast.Disconnect) string { return d.Block }) {
		var remarks []remark
		var names []string
		for _, d := range same {
			name := clip(d.Job, 40) + "." + clip(d.Group, 20)
			if d.Namespace != "" && d.Namespace != "default" {
				name += " in " + clip(d.Namespace, 20)
			}
			if names = append(names, name); len(d.Remove) > 0 {
				remarks = append(remarks, remark{"It takes the place of any " + strings.Join(d.Remove, " and ") + " in the group.", name})
			}
			for _, note := range d.Notes {
				remarks = append(remarks, remark{note, name})
			}
		}
		p.Blank()
		p.Say("To have the servers keep %s through the downtime, put this in the group and run the job again:", text.Some(names, p.fold(len(names))))
		for line := range strings.SplitSeq(same[0].Block, "\n") {
			p.Command("  ", line)
		}
		p.item("  - ", same[0].Cost)
		for _, alike := range groups(remarks, func(r remark) string { return r.text }) {
			words := alike[0].text
			if len(alike) < len(same) {
				var some []string
				for _, r := range alike {
					some = append(some, r.group)
				}
				words = "For " + text.Some(some, p.fold(len(some))) + ": " + words
			}
			p.item("  - ", words)
		}
	}
}

func tallyFates(rows []forecast.Alloc, fate func(forecast.Alloc) forecast.Fate) string {
	counts := map[forecast.Fate]int{}
	for _, row := range rows {
		counts[fate(row)]++
	}
	var parts []string
	for _, f := range slices.Backward(forecast.Fates) {
		if counts[f] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[f], f))
		}
	}
	return strings.Join(parts, ", ")
}

// sameFates writes allocations that have the same fates, with each reason once.
func (p *Page) sameFates(rows []forecast.Alloc) {
	contrast := "with or without the hooks"
	switch first := rows[0]; {
	case first.Fate != first.FateWithoutHooks:
		contrast = "with the hooks, " + strings.ToUpper(string(first.FateWithoutHooks)) + " without"
	case first.Fate != first.FateWithHooksOn:
		contrast = "without the hooks, " + strings.ToUpper(string(first.FateWithHooksOn)) + " with them on"
	}
	p.heading(strings.ToUpper(string(rows[0].Fate)), contrast)
	reasons := groups(rows, func(a forecast.Alloc) string { return a.Reason })
	hidden := len(rows)
	for _, alike := range reasons[:p.fold(len(reasons))] {
		for _, a := range alike[:p.fold(len(alike))] {
			p.Command("  ", text.ShortID(a.AllocID)+" "+clip(a.Job, 60))
		}
		p.folded(len(alike) - p.fold(len(alike)))
		p.wrap("    ", "    ", alike[0].Reason)
		hidden -= len(alike)
	}
	p.folded(hidden)
}
