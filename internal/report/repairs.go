package report

import (
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/text"
)

var statusWords = map[result.Status]string{
	result.Applied: "FIXED", result.Failed: "FAILED", result.Planned: "PLANNED", result.Held: "HELD",
}

// Repairs writes a line for each kind of fix: what it is, and what became of it.
func (p *Page) Repairs(repairs []result.Repair) {
	if len(repairs) > 0 {
		p.Blank()
	}
	for _, group := range groups(repairs, func(r result.Repair) string { return string(r.Status) + r.Check + r.Fix.Summary + r.Detail }) {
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
		if first.WaitsFor != "" {
			p.heading("WAITING", line)
		} else {
			p.heading(statusWords[first.Status], line)
		}
		for _, r := range group {
			for _, action := range r.Actions {
				if p.Verbose {
					p.item("    - ", action)
				}
			}
		}
	}
}
