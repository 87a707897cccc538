package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mattn/go-runewidth"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Fleet writes the verdicts, the findings by check and node, the hooks, the last starts, and the nodes that were not fully scanned.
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
	p.fleetHooks(f)
	p.fleetStarts(f)
	p.fleetProblems(f)
	if p.Verbose || len(f.Nodes) == 1 {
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

// fleetHooks says how far the hooks have been rolled out, and which nodes they do not protect.
func (p *Page) fleetHooks(f *Fleet) {
	counts := map[node.HookMode]int{}
	for _, n := range f.Nodes {
		counts[n.Hooks.Mode]++
	}
	p.Blank()
	p.heading("HOOKS", fmt.Sprintf("%d on, %d observing, %d off, %d unknown",
		counts[node.HooksRepair], counts[node.HooksObserve], counts[node.HooksOff], counts[node.HooksUnknown]))
	unprotected := f.where(func(n *FleetNode) bool { return len(n.Hooks.Unprotected) > 0 })
	p.someNodesBy("NOT PROTECTED", unprotected, func(n *FleetNode) string { return gapList(n.Hooks.Unprotected) })
}

// fleetStarts counts the recorded starts, and lists those at which something happened, the bad ones first.
func (p *Page) fleetStarts(f *Fleet) {
	recorded := f.where(func(n *FleetNode) bool { return n.LastStart.Current() })
	if len(recorded) == 0 {
		return
	}
	observed := f.where(func(n *FleetNode) bool { return n.LastStart.Current() && n.LastStart.DryRun })
	without := f.where(func(n *FleetNode) bool { return !n.LastStart.Current() && n.scanned() })
	p.Blank()
	p.heading("LAST START", fmt.Sprintf("%d with repairing hooks, %d only observed, %d with no record", len(recorded)-len(observed), len(observed), len(without)))

	bad := f.where((*FleetNode).hadBadStart)
	fixed := f.where(func(n *FleetNode) bool { return n.hadStartFixes() && !n.hadBadStart() })
	shown := p.fold(len(fixed))
	var rows [][]string
	for _, n := range slices.Concat(bad, fixed[:shown]) {
		s := n.LastStart
		rows = append(rows, []string{
			clip(n.label(), labelWidth), s.Time.UTC().Format("2006-01-02 15:04"), strconv.Itoa(s.CountFixes(node.FixApplied)),
			strconv.Itoa(s.CountFixes(node.FixPlanned) + s.CountFixes(node.FixHeld)), strconv.Itoa(s.NotSurvivedCount),
		})
	}
	p.section([]string{"NODE", "STARTED (UTC)", "FIXED", "WITHHELD", "LOST"}, rows)
	p.folded(len(fixed) - shown)
	p.section([]string{"CHECK", "FIX AT THE LAST START", "NODES", "FIXES"}, startFixRows(slices.Concat(bad, fixed)))
	p.nodesBy("BAD START", bad, func(n *FleetNode) string { return strings.Join(n.LastStart.Troubles(n.Time), "; ") })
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

// fleetProblems lists the nodes that could not be asked, and then those whose answer is missing or incomplete.
func (p *Page) fleetProblems(f *Fleet) {
	notAsked := f.where(func(n *FleetNode) bool { return n.NotAsked != nil })
	for _, group := range groups(notAsked, func(n *FleetNode) string { return n.Problem }) {
		p.Blank()
		p.heading("NOT ASKED", text.Count(len(group), "node")+": "+group[0].Problem)
		for _, n := range group {
			p.Command("    ", runewidth.FillRight(n.label(), labelWidth)+"  "+strings.Replace(n.NotAsked.Command, n.ID, text.ShortID(n.ID), 1))
		}
	}
	if len(notAsked) > 0 {
		p.Blank()
		p.Say("On a node that takes no jobs, this gives the same answer:")
		p.Command("  ", notAsked[0].NotAsked.OnNode)
	}
	p.nodesBy("NOT CHECKED", f.where(func(n *FleetNode) bool { return n.Problem != "" && n.NotAsked == nil }), func(n *FleetNode) string {
		if rest, named := strings.CutPrefix(n.Problem, n.File+" "); n.ID == "" && named {
			return "the file " + rest
		}
		return n.Problem
	})
}

// nodesBy writes a paragraph for each reason, which names every node that has it.
func (p *Page) nodesBy(status string, nodes []*FleetNode, reason func(*FleetNode) string) {
	for _, group := range groups(nodes, reason) {
		p.nodeGroup(status, reason(group[0]), group, len(group))
	}
}

// someNodesBy is nodesBy for reasons that a whole fleet may share. It names only the first few nodes of each.
func (p *Page) someNodesBy(status string, nodes []*FleetNode, reason func(*FleetNode) string) {
	for _, group := range groups(nodes, reason) {
		p.nodeGroup(status, reason(group[0]), group, p.fold(len(group)))
	}
}

func (p *Page) nodeGroup(status, reason string, nodes []*FleetNode, shown int) {
	p.Blank()
	if len(nodes) == 1 {
		p.heading(status, nodes[0].label()+": "+reason)
		return
	}
	p.heading(status, text.Count(len(nodes), "node")+": "+reason)
	p.nodeList(nodes, shown)
}

func (p *Page) nodeList(nodes []*FleetNode, shown int) {
	for _, n := range nodes[:shown] {
		p.Command("    ", n.label())
	}
	p.folded(len(nodes) - shown)
}

// fleetDetails writes the findings and the last start of each node that is not clean.
func (p *Page) fleetDetails(f *Fleet) {
	for _, n := range f.where(func(n *FleetNode) bool { return n.Verdict != VerdictClean && n.scanned() }) {
		p.Blank()
		p.Say("Node %s, %s: %s", n.label(), text.Count(n.Allocations, "allocation"), n.report.tally())
		p.Findings(n.report.Findings)
		p.LastStart(n.LastStart, n.Time)
	}
}
