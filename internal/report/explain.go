package report

import (
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Checks lists checks by title.
func (p *Page) Checks(all []checks.Check) {
	for _, c := range all {
		p.item(c.ID+spaces(25-len(c.ID)), c.Title)
	}
	p.Blank()
	p.Say("For one of them in full:")
	p.Command("  ", text.Command("statedoctor", "explain", all[0].ID))
}

// Check describes one check.
func (p *Page) Check(c checks.Check) {
	p.wrap(c.ID+": ", "  ", c.Title)
	for _, part := range [][2]string{{"Finds    ", c.Finds}, {"Symptom  ", c.Symptom}, {"Fix      ", c.Fixes}} {
		if part[1] != "" {
			p.Blank()
			p.item(part[0], part[1])
		}
	}
}
