package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/text"
)

// foldAfter is how many findings of one kind are shown.
const foldAfter = 5

// Report writes the agent's state, and then the verdict.
func (p *Page) Report(d *Document) {
	p.AgentState(d.Node.Agent)
	p.Verdict(d)
}

// Verdict writes the tally, the findings worst first, and what was not checked.
func (p *Page) Verdict(d *Document) {
	name := "(no ID)"
	if d.Node.ID != "" {
		name = text.ShortID(d.Node.ID)
	}
	if d.Node.Name != "" {
		name += " (" + d.Node.Name + ")"
	}
	p.Say("Node %s, %s: %s", name, text.Count(d.Node.Allocations, "allocation"), d.tally())
	p.Findings(d.Findings)
	p.gaps(d)
}

// tally counts the findings by severity.
func (d *Document) tally() string {
	var parts []string
	for _, group := range groups(d.Findings, func(f checks.Finding) checks.Severity { return f.Severity }) {
		parts = append(parts, text.Count(len(group), string(group[0].Severity)))
	}
	switch {
	case len(parts) > 0:
		return strings.Join(parts, ", ")
	case len(d.unavailable()) > 0:
		return "nothing found, but not everything could be checked"
	}
	return "no problems found"
}

// Findings writes findings, with those of one check and severity under one heading.
func (p *Page) Findings(findings []checks.Finding) {
	for _, group := range groups(findings, func(f checks.Finding) string { return f.Check + string(f.Severity) }) {
		p.Blank()
		p.heading(strings.ToUpper(string(group[0].Severity)), group[0].Check+": "+titleOf(group[0].Check))
		for _, alike := range groups(group, remedy) {
			p.alike(alike)
		}
	}
}

func titleOf(id string) string {
	all := checks.All()
	if i := slices.IndexFunc(all, func(c checks.Check) bool { return c.ID == id }); i >= 0 {
		return all[i].Title
	}
	return ""
}

// remedy is the line that says what can be done about a finding.
func remedy(f checks.Finding) string {
	switch fix := f.Fix; {
	case fix == nil:
		return ""
	case f.Severity == checks.Notice && fix.OnlyByName(false):
		return "Fix (needs --only " + f.Check + "): " + fix.Summary + "."
	case fix.StopsTask:
		return "Fix (stops a task; needs --only " + f.Check + "): " + fix.Summary + "."
	default:
		return fmt.Sprintf("Fix (%s): %s.", fix.Safety, fix.Summary)
	}
}

// alike writes findings that have one remedy.
func (p *Page) alike(findings []checks.Finding) {
	shown := p.fold(len(findings))
	for i, f := range findings[:shown] {
		p.wrap("  "+text.Plain(label(f)), "    ", f.Message)
		// The evidence is shown where the operator has something to decide, which a safe fix does not ask for.
		if p.Verbose || f.Severity != checks.Notice && (f.Fix == nil || f.Fix.Safety != gate.Safe) {
			for _, line := range f.Evidence {
				p.item("    - ", line)
			}
		}
		if next := i + 1; f.Advice != "" && (next == shown || findings[next].Advice != f.Advice || !slices.Equal(findings[next].Commands, f.Commands)) {
			p.wrap("  Advice: ", "    ", f.Advice)
			for _, command := range f.Commands {
				p.Command("      ", command)
			}
		}
	}
	p.folded(len(findings) - shown)
	if line := remedy(findings[0]); line != "" {
		p.wrap("  ", "    ", line)
	}
}

// label names a finding's allocation, and is empty if it has none.
func label(f checks.Finding) string {
	switch {
	case f.AllocID == "":
		return ""
	case f.Job == "":
		return text.ShortID(f.AllocID) + ": "
	}
	return text.ShortID(f.AllocID) + " " + clip(f.Job, 40) + ": "
}

func (p *Page) fold(n int) int {
	if p.Verbose || n <= foldAfter+1 {
		return n
	}
	return foldAfter
}

func (p *Page) folded(hidden int) {
	if hidden > 0 {
		p.wrap("  ", "  ", fmt.Sprintf("... and %d more; --verbose lists them all.", hidden))
	}
}
