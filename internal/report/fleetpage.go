package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Fleet writes the verdicts, the findings by check and node, the last starts, and the nodes that were not fully scanned.
func (p *Page) Fleet(f *Fleet) {
	if f.Forecasts {
		p.fleetForecast(f)
		return
	}
	p.Say("%s: %s", text.Count(len(f.Nodes), "node"), f.tally())
	var rows [][]string
	for _, r := range f.Rows {
		rows = append(rows, []string{clip(string(r.Severity), 8), clip(r.Check, 24), nodeLabel(r.NodeID, r.NodeName), strconv.Itoa(r.Count), strconv.Itoa(r.Fixable)})
	}
	p.section([]string{"SEVERITY", "CHECK", "NODE", "FOUND", "FIXABLE"}, rows)
	p.fleetStarts(f)
	p.fleetProblems(f)
	if p.Verbose {
		p.fleetDetails(f)
	}
}

// section writes a table after a blank line, unless it has no rows.
func (p *Page) section(header []string, rows [][]string) {
	if len(rows) > 0 {
		p.Blank()
		p.table(header, rows)
	}
}

func (f *Fleet) where(keep func(*FleetNode) bool) (nodes []*FleetNode) {
	for i := range f.Nodes {
		if keep(&f.Nodes[i]) {
			nodes = append(nodes, &f.Nodes[i])
		}
	}
	return nodes
}

func (f *Fleet) tally() string {
	counts := map[Verdict]int{}
	for _, n := range f.Nodes {
		counts[n.Verdict]++
	}
	line := fmt.Sprintf("%d with errors or warnings, ", counts[VerdictFindings])
	if count := counts[VerdictBadStart]; count > 0 {
		line += fmt.Sprintf("%d with a bad last start, ", count)
	}
	if count := counts[VerdictStartFixes]; count > 0 {
		line += fmt.Sprintf("%d with fixes at the last start, ", count)
	}
	return line + fmt.Sprintf("%d clean, %d not fully scanned", counts[VerdictClean], counts[VerdictNotChecked])
}

// fleetStarts says how far the hooks have been rolled out, and lists the starts at which something happened.
func (p *Page) fleetStarts(f *Fleet) {
	recorded := f.where(func(n *FleetNode) bool { return n.LastStart != nil })
	if len(recorded) == 0 {
		return
	}
	observed := f.where(func(n *FleetNode) bool { return n.LastStart != nil && n.LastStart.DryRun })
	without := f.where(func(n *FleetNode) bool { return n.LastStart == nil && n.report != nil && len(n.report.Sources) > 0 })
	p.Blank()
	p.heading("LAST START", fmt.Sprintf("%d with the hooks on, %d only observed, %d with no record", len(recorded)-len(observed), len(observed), len(without)))

	eventful := f.where(func(n *FleetNode) bool { return n.hadBadStart() || n.hadStartFixes() })
	var rows [][]string
	for _, n := range eventful {
		s := n.LastStart
		rows = append(rows, []string{
			clip(n.label(), 27), s.Time.UTC().Format("2006-01-02 15:04"), strconv.Itoa(s.CountFixes(node.FixApplied)),
			strconv.Itoa(s.CountFixes(node.FixPlanned) + s.CountFixes(node.FixHeld)), strconv.Itoa(s.NotSurvivedCount),
		})
	}
	p.section([]string{"NODE", "STARTED (UTC)", "FIXED", "WITHHELD", "LOST"}, rows)
	p.section([]string{"CHECK", "FIX AT THE LAST START", "NODES", "FIXES"}, startFixRows(eventful))
	p.nodesBy("BAD START", f.where((*FleetNode).hadBadStart), startTrouble)
}

// startFixRows totals the fixes by check, which shows what turning the hooks on would do.
func startFixRows(nodes []*FleetNode) (rows [][]string) {
	type fix struct {
		node.StartFix
		on *FleetNode
	}
	var fixes []fix
	for _, n := range nodes {
		for _, f := range n.LastStart.Fixes {
			fixes = append(fixes, fix{f, n})
		}
	}
	slices.SortStableFunc(fixes, func(a, b fix) int { return cmp.Or(cmp.Compare(a.Check, b.Check), cmp.Compare(a.Status, b.Status)) })
	for _, group := range groups(fixes, func(f fix) string { return f.Check + " " + string(f.Status) }) {
		total, on := 0, map[*FleetNode]bool{}
		for _, f := range group {
			total, on[f.on] = total+f.Count, true
		}
		rows = append(rows, []string{clip(group[0].Check, 30), strings.ToLower(fixWords[group[0].Status]), strconv.Itoa(len(on)), strconv.Itoa(total)})
	}
	return rows
}

// startTrouble says what made the node's last start a bad one.
func startTrouble(n *FleetNode) string {
	s := n.LastStart
	var parts []string
	if s.NotSurvivedCount > 0 {
		var jobs []string
		for _, a := range s.NotSurvived {
			jobs = append(jobs, clip(a.Job, 40))
		}
		slices.Sort(jobs)
		parts = append(parts, fmt.Sprintf("%s did not survive (%s)", text.Count(s.NotSurvivedCount, "allocation"), text.Some(slices.Compact(jobs), 3)))
	}
	if s.Prestart.Failed(n.Time) {
		parts = append(parts, "prestart failed: "+cmp.Or(s.Prestart.Error, "it never finished"))
	}
	if s.Poststart.Failed(n.Time) {
		parts = append(parts, "poststart failed: "+cmp.Or(s.Poststart.Error, "it never finished"))
	}
	if count := s.CountFixes(node.FixFailed); count > 0 {
		parts = append(parts, text.Count(count, "fix")+" failed")
	}
	if s.Agent == node.AgentExited || s.UnconfirmedStarts > 1 {
		parts = append(parts, "the agent was not seen to come up")
	}
	return strings.Join(parts, "; ")
}

func (p *Page) fleetProblems(f *Fleet) {
	p.nodesBy("NOT CHECKED", f.where(func(n *FleetNode) bool { return n.Problem != "" }), func(n *FleetNode) string {
		if rest, named := strings.CutPrefix(n.Problem, n.File+" "); n.ID == "" && named {
			return "the file " + rest
		}
		return n.Problem
	})
}

// nodesBy writes a paragraph for each reason, which names every node that has it.
func (p *Page) nodesBy(status string, nodes []*FleetNode, reason func(*FleetNode) string) {
	for _, group := range groups(nodes, reason) {
		p.Blank()
		if len(group) == 1 {
			p.heading(status, group[0].label()+": "+reason(group[0]))
			continue
		}
		p.heading(status, text.Count(len(group), "node")+": "+reason(group[0]))
		for _, n := range group {
			p.Command("    ", n.label())
		}
	}
}

// fleetDetails writes the findings and the last start of each node that is not clean.
func (p *Page) fleetDetails(f *Fleet) {
	for _, n := range f.where(func(n *FleetNode) bool {
		return n.Verdict != VerdictClean && n.report != nil && len(n.report.Sources) > 0
	}) {
		p.Blank()
		p.Say("Node %s, %s: %s", n.label(), text.Count(n.Allocations, "allocation"), n.report.tally())
		p.Findings(n.report.Findings)
		p.LastStart(n.LastStart, n.Time)
	}
}
