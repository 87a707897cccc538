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
	case len(f.Harmed()) > 0:
		d.ExitCode = ExitFindings
	case len(d.unavailable()) > 0:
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
		p.item("  With the hooks:    ", tallyFates(d.Forecast, func(a forecast.Alloc) forecast.Fate { return a.Fate }))
		p.item("  Without the hooks: ", tallyFates(d.Forecast, func(a forecast.Alloc) forecast.Fate { return a.FateWithoutHooks }))
		if !d.Basis.HooksOn && slices.ContainsFunc(d.Forecast, func(a forecast.Alloc) bool { return a.Fate != a.FateWithoutHooks }) {
			p.Say("The hooks are not known to repair on this node, so expect the fates without them.")
		}
	}
	for _, same := range groups(d.Forecast, func(a forecast.Alloc) [2]forecast.Fate { return [2]forecast.Fate{a.Fate, a.FateWithoutHooks} }) {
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
	for _, step := range d.Plan.Advice {
		p.Blank()
		if p.Say("%s", step.Text); step.Command != "" {
			p.Command("  ", step.Command)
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

// sameFates writes allocations that have the same two fates, with each reason once.
func (p *Page) sameFates(rows []forecast.Alloc) {
	contrast := "with or without the hooks"
	if first := rows[0]; first.Fate != first.FateWithoutHooks {
		contrast = "with the hooks, " + strings.ToUpper(string(first.FateWithoutHooks)) + " without"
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
