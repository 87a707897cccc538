package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/forecast"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// The verdicts of a forecast, besides VerdictNotChecked.
const (
	VerdictDrainFirst Verdict = "drain-first"
	// VerdictNeedsHooks is a node that would need no drain if its hooks were on.
	VerdictNeedsHooks Verdict = "needs-hooks"
	// VerdictWarning is a node that needs no drain, but has another reason not to go ahead.
	VerdictWarning Verdict = "warning"
	VerdictNoDrain Verdict = "no-drain"
)

// judgeForecast gives the node the verdict of its forecast. Its findings have no say.
func (n *FleetNode) judgeForecast() {
	n.report.Result = n.report.Current()
	addWarnings(n.report.Result)
	n.Result = n.report.Result
	switch {
	case n.Basis == nil || n.Plan == nil:
		n.Verdict, n.ExitCode, n.Problem = VerdictNotChecked, ExitCannotRun, cmp.Or(n.report.Error, "the report has no forecast")
	case n.HooksWouldDo():
		n.Verdict, n.ExitCode = VerdictNeedsHooks, ExitFindings
	case n.Harmful():
		n.Verdict, n.ExitCode = VerdictDrainFirst, ExitFindings
	case len(n.Warnings()) > 0:
		n.Verdict, n.ExitCode = VerdictWarning, ExitIncomplete
	case n.Basis.Event == "reboot" && n.Basis.DowntimeSeconds == 0:
		n.Verdict, n.ExitCode = VerdictNotChecked, ExitIncomplete
		n.Problem = "its older statedoctor assumed that a reboot takes no time; pass --downtime"
	case n.Problem != "":
		n.Verdict, n.ExitCode = VerdictNotChecked, ExitIncomplete
	default:
		n.Verdict, n.ExitCode = VerdictNoDrain, ExitClean
	}
}

// addWarnings gives them to the report of a release that had none. One was among its advice, and it took any --to on trust.
func addWarnings(r forecast.Result) {
	if r.Plan == nil || r.Basis == nil || r.Plan.Warnings != nil {
		return
	}
	r.Plan.Warnings = []forecast.Warning{}
	for _, step := range r.Plan.Advice {
		if strings.HasPrefix(step.Text, "Upgrade the servers first") {
			r.Plan.Warnings = append(r.Plan.Warnings, forecast.Warning{ID: forecast.WarnServersFirst, Text: step.Text})
		}
	}
	if to := r.Basis.To; to != "" && !node.KnownRelease(to) {
		r.Plan.Warnings = append(r.Plan.Warnings, forecast.Warning{ID: forecast.WarnUnknownRelease, Text: "The node's statedoctor does not know Nomad " + clip(to, 30) + "."})
	}
}

// fleetForecast says which nodes need a drain before the event, and which do not.
func (p *Page) fleetForecast(f *Fleet) {
	with := func(v Verdict) []*FleetNode { return f.where(func(n *FleetNode) bool { return n.Verdict == v }) }
	drain, unhooked, warned, ready := with(VerdictDrainFirst), with(VerdictNeedsHooks), with(VerdictWarning), with(VerdictNoDrain)
	answered := f.where(func(n *FleetNode) bool { return n.Basis != nil && n.Plan != nil })
	headline := text.Count(len(f.Nodes), "node")
	if len(answered) > 0 {
		headline += ", before " + sharedEvent(answered)
	}
	headline += fmt.Sprintf(": %d to drain first, %d to turn the hooks on for, ", len(drain), len(unhooked))
	if len(warned) > 0 {
		headline += fmt.Sprintf("%d held back only by a warning, ", len(warned))
	}
	p.Say("%s%d with no need of a drain, %d not fully checked", headline, len(ready), len(with(VerdictNotChecked)))

	p.fleetWarnings(answered)
	p.harmedNodes("DRAIN FIRST", "these allocations would fail, be lost or start their work over", drain)
	p.harmedNodes("HOOKS OFF", "no drain is needed once the hooks are on; until then", unhooked)
	p.fleetDisconnects(answered)
	if len(ready) > 0 {
		p.Blank()
		p.heading("NO DRAIN", "every allocation keeps running or restarts:")
		p.nodeList(ready, p.fold(len(ready)))
	}
	p.fleetHooks(f)
	p.fleetProblems(f)
	p.fleetAssumptions(answered)
	if p.Verbose {
		for _, n := range slices.Concat(drain, unhooked, warned) {
			p.Blank()
			p.Forecast(n.report)
		}
	}
}

// sharedEvent words what the forecasts have in common. Without --downtime, each node has its own time for a reboot.
func sharedEvent(nodes []*FleetNode) string {
	first := nodes[0].Basis
	switch {
	case !slices.ContainsFunc(nodes, func(n *FleetNode) bool { return n.Basis.Summary != first.Summary }):
		return first.Summary
	case slices.ContainsFunc(nodes, func(n *FleetNode) bool { return n.Basis.Event != first.Event || n.Basis.To != first.To }):
		return "events that differ from node to node"
	}
	event := "a " + clip(first.Event, 20)
	if first.To != "" {
		event += " into Nomad " + clip(first.To, 30)
	}
	var times []time.Duration
	for _, n := range nodes {
		if t := time.Duration(n.Basis.DowntimeSeconds) * time.Second; t > 0 {
			times = append(times, t)
		}
	}
	if len(times) == 0 || slices.Min(times) == slices.Max(times) {
		return event
	}
	return fmt.Sprintf("%s that takes %s to %s, by the node", event, slices.Min(times), slices.Max(times))
}

// fleetWarnings writes each warning once, whatever the verdicts of its nodes.
func (p *Page) fleetWarnings(nodes []*FleetNode) {
	var texts []string
	having := map[string][]*FleetNode{}
	for _, n := range nodes {
		for _, w := range n.Warnings() {
			if having[w.Text] == nil {
				texts = append(texts, w.Text)
			}
			having[w.Text] = append(having[w.Text], n)
		}
	}
	for _, warning := range texts {
		p.nodeGroup("WARNING", warning, having[warning], p.fold(len(having[warning])))
	}
}

// fleetDisconnects names each group once for a block, however many nodes run it.
func (p *Page) fleetDisconnects(nodes []*FleetNode) {
	var all []forecast.Disconnect
	seen := map[[4]string]bool{}
	for _, n := range nodes {
		for _, d := range n.Plan.Disconnect {
			if key := [4]string{d.Namespace, d.Job, d.Group, d.Block}; !seen[key] {
				seen[key], all = true, append(all, d)
			}
		}
	}
	p.disconnects(all)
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

// mostAssumptions is about as many as one node has. Beyond them come each node's own, such as the time of its reboot.
const mostAssumptions = 10

// fleetAssumptions writes each assumption once, the most common first.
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
	kinds := groups(all, func(assumption string) string { return assumption })
	slices.SortStableFunc(kinds, func(a, b []string) int { return len(b) - len(a) })
	shown := len(kinds)
	if !p.Verbose {
		shown = min(shown, mostAssumptions)
	}
	for _, same := range kinds[:shown] {
		if len(same) < len(nodes) {
			same[0] += " (" + text.Count(len(same), "node") + ")"
		}
		p.item("  - ", same[0])
	}
	p.folded(len(kinds) - shown)
}
