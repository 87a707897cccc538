package report

import (
	"fmt"

	"github.com/statedoctor/statedoctor/internal/result"
)

// Request writes the whole plan of refetch or forget: the evidence, the warnings and every action.
func (p *Page) Request(r result.Repair) {
	p.wrap("Allocation "+label(r.Finding), "  ", r.Message)
	for _, line := range r.Evidence {
		p.item("  - ", line)
	}
	p.Blank()
	p.Say("The plan is to %s:", r.Fix.Summary)
	for _, action := range r.Actions {
		p.item("  - ", action)
	}
	p.Advice(r)
}

// Advice writes what is left for the operator to do about a request, if anything is.
func (p *Page) Advice(r result.Repair) {
	if r.Advice == "" {
		return
	}
	p.Blank()
	p.Say("%s", r.Advice)
	for _, command := range r.Commands {
		p.Command("  ", command)
	}
}

// Notes writes what an operator must know before saying yes.
func (p *Page) Notes(notes []string) {
	for _, note := range notes {
		p.Blank()
		p.Say("%s", note)
	}
}

// Restarted writes that the agent runs again, if it does.
func (p *Page) Restarted(r *result.Restarted) {
	if r != nil && r.Started {
		p.Blank()
		p.heading("STARTED", fmt.Sprintf("%s: the agent is running again, after %.1fs.", r.Unit, r.Down))
	}
}
