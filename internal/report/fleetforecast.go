package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/forecast"
	"github.com/statedoctor/statedoctor/internal/text"
)

// The verdicts of a forecast, besides VerdictNotChecked.
const (
	VerdictDrainFirst Verdict = "drain-first"
	// VerdictNeedsHooks is a node that would need no drain if its hooks were on.
	VerdictNeedsHooks Verdict = "needs-hooks"
	VerdictNoDrain    Verdict = "no-drain"
)

// judgeForecast gives the node the verdict of its forecast. Its findings have no say.
func (n *FleetNode) judgeForecast() {
	n.report.Result = n.report.Current()
	n.Result = n.report.Result
	switch {
	case n.Basis == nil:
		n.Verdict, n.ExitCode, n.Problem = VerdictNotChecked, ExitCannotRun, cmp.Or(n.report.Error, "the report has no forecast")
	case n.HooksWouldDo():
		n.Verdict, n.ExitCode = VerdictNeedsHooks, ExitFindings
	case n.Harmful():
		n.Verdict, n.ExitCode = VerdictDrainFirst, ExitFindings
	case n.Basis.Event == "reboot" && n.Basis.DowntimeSeconds == 0:
		n.Verdict, n.ExitCode = VerdictNotChecked, ExitIncomplete
		n.Problem = "its older statedoctor assumed that a reboot takes no time; pass --downtime"
	case n.Problem != "":
		n.Verdict, n.ExitCode = VerdictNotChecked, ExitIncomplete
	default:
		n.Verdict, n.ExitCode = VerdictNoDrain, ExitClean
	}
}

// fleetForecast says which nodes need a drain before the event, and which do not.
func (p *Page) fleetForecast(f *Fleet) {
	with := func(v Verdict) []*FleetNode { return f.where(func(n *FleetNode) bool { return n.Verdict == v }) }
	drain, unhooked, ready := with(VerdictDrainFirst), with(VerdictNeedsHooks), with(VerdictNoDrain)
	answered := f.where(func(n *FleetNode) bool { return n.Basis != nil })
	subject := text.Count(len(f.Nodes), "node")
	if len(answered) > 0 {
		subject += ", before " + answered[0].Basis.Summary
	}
	p.Say("%s: %d to drain first, %d to turn the hooks on for, %d with no need of a drain, %d not fully checked",
		subject, len(drain), len(unhooked), len(ready), len(with(VerdictNotChecked)))

	p.harmedNodes("DRAIN FIRST", "these allocations would fail, be lost or start their work over", drain)
	p.harmedNodes("HOOKS OFF", "no drain is needed once the hooks are on; until then", unhooked)
	if len(ready) > 0 {
		p.Blank()
		p.heading("NO DRAIN", "every allocation keeps running or restarts:")
		for _, n := range ready {
			p.Command("    ", n.label())
		}
	}
	p.fleetProblems(f)
	p.fleetAssumptions(answered)
	if p.Verbose {
		for _, n := range slices.Concat(drain, unhooked) {
			p.Blank()
			p.Forecast(n.report)
		}
	}
}

func (p *Page) harmedNodes(status, meaning string, nodes []*FleetNode) {
	if len(nodes) == 0 {
		return
	}
	p.Blank()
	p.heading(status, meaning+":")
	for _, n := range nodes {
		var parts []string
		for _, same := range groups(n.Harmed(), func(a forecast.Alloc) forecast.Fate { return a.Fate }) {
			jobs := make([]string, len(same))
			for i, a := range same {
				jobs[i] = clip(cmp.Or(a.Job, text.ShortID(a.AllocID)), 40)
			}
			slices.Sort(jobs)
			parts = append(parts, fmt.Sprintf("%d %s (%s)", len(same), same[0].Fate, text.Some(slices.Compact(jobs), 3)))
		}
		p.wrap("    ", "      ", n.label()+": "+strings.Join(parts, ", "))
	}
}

// fleetAssumptions writes each assumption once.
func (p *Page) fleetAssumptions(nodes []*FleetNode) {
	var all []string
	for _, n := range nodes {
		all = append(all, n.Basis.Assumptions...)
	}
	if len(all) == 0 {
		return
	}
	p.Blank()
	p.Say("Assumed:")
	for _, same := range groups(all, func(assumption string) string { return assumption }) {
		if len(same) < len(nodes) {
			same[0] += " (" + text.Count(len(same), "node") + ")"
		}
		p.item("  - ", same[0])
	}
}
