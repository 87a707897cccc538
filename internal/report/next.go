package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/gate"
)

// Next ends a report with the commands that apply its fixes, if it has any.
// repair gives that command for the same node, with more flags.
func (p *Page) Next(d *Document, repair func(flags ...string) string) {
	flags := func(f checks.Finding) []string { return doctor.RepairFlags(f, d.Node.Live) }
	ways := groups(withFixes(d.Findings), func(f checks.Finding) string { return strings.Join(flags(f), " ") })
	// The gentlest comes first.
	slices.SortStableFunc(ways, func(a, b []checks.Finding) int {
		return cmp.Or(len(flags(a[0]))-len(flags(b[0])), slices.Compare(flags(a[0]), flags(b[0])))
	})
	for _, way := range ways {
		first, how := way[0], ""
		switch {
		case first.Fix.StopsTask:
			how = " by stopping a running task"
		case d.Node.Live && gate.NeedsStop(first.Fix):
			how = " with a short stop of the agent"
		case d.Node.Live:
			how = " beside the running agent"
		}
		p.Blank()
		p.Say("%d of %d can be repaired%s. This shows the plan and asks first:", len(way), len(d.Findings), how)
		p.Command("  ", repair(flags(first)...))
	}
}

func fixable(findings []checks.Finding) int { return len(withFixes(findings)) }

func withFixes(findings []checks.Finding) []checks.Finding {
	return slices.DeleteFunc(slices.Clone(findings), func(f checks.Finding) bool { return f.Fix == nil })
}
