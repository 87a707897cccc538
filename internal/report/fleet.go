package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/forecast"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Fleet is many nodes' reports, merged.
type Fleet struct {
	Schema int         `json:"schema"`
	Nodes  []FleetNode `json:"nodes"`
	Rows   []FleetRow  `json:"checks"`
	// Error is why the command could not finish, though it has these results.
	Error    string `json:"error,omitempty"`
	ExitCode int    `json:"exit_code"`

	// Forecasts has the nodes judged by their forecasts, and not by their findings. Set it before Add.
	Forecasts bool `json:"-"`

	// byID indexes Nodes until Merge sorts them.
	byID map[string]int
}

// FleetNode is how one node's scan went.
type FleetNode struct {
	NodeSummary
	// File is empty for a report that fleet has collected.
	File     string  `json:"file"`
	Verdict  Verdict `json:"verdict"`
	ExitCode int     `json:"exit_code"`
	// Problem is why the scan failed, or which evidence it lacked.
	Problem  string    `json:"problem,omitempty"`
	NotAsked *NotAsked `json:"not_asked,omitempty"`
	Version  string    `json:"program_version,omitempty"`
	// Hooks has the mode unknown if the report does not say.
	Hooks     node.Hooks      `json:"hooks"`
	LastStart *node.LastStart `json:"last_start,omitempty"`
	forecast.Result

	// report is nil for a file that could not be read.
	report *NodeReport
}

// NotAsked is why fleet could not run its job on a node.
type NotAsked struct {
	// Reason is ineligible, draining, down, disconnected, initializing, no-raw-exec, no-room or not-placed.
	Reason string `json:"reason"`
	// Command removes the reason, or shows more of it. OnNode gets the answer on the node itself.
	Command string `json:"command"`
	OnNode  string `json:"command_on_node"`
}

// Verdict is the most important thing to know about a node.
type Verdict string

// The verdicts of a scan, from the most important down.
const (
	VerdictFindings   Verdict = "findings"
	VerdictBadStart   Verdict = "bad-start"
	VerdictNotChecked Verdict = "not-checked"
	// VerdictStartFixes is a node that is well now, but had something to fix at its last start.
	VerdictStartFixes Verdict = "fixes-at-start"
	VerdictClean      Verdict = "clean"
)

// FleetRow counts the findings of one check and severity on one node.
type FleetRow struct {
	Check    string          `json:"check"`
	Severity checks.Severity `json:"severity"`
	NodeID   string          `json:"node_id"`
	NodeName string          `json:"node_name"`
	Count    int             `json:"count"`
	Fixable  int             `json:"fixable"`
}

// Add takes a node's report, and the name of its file if it had one. Of two reports on one node, the later is kept.
func (f *Fleet) Add(file string, d *NodeReport) {
	if f.byID == nil {
		f.byID = map[string]int{}
	}
	n := FleetNode{NodeSummary: d.Node, File: file, Problem: d.problem(), NotAsked: d.NotAsked, Version: d.Version, LastStart: d.LastStart, report: d}
	if d.Hooks != nil {
		n.Hooks = *d.Hooks
	}
	if f.Forecasts {
		n.judgeForecast()
	} else {
		n.judgeScan()
	}
	if i, seen := f.byID[n.ID]; !seen || n.ID == "" {
		f.byID[n.ID], f.Nodes = len(f.Nodes), append(f.Nodes, n)
	} else if !n.Time.Before(f.Nodes[i].Time) {
		f.Nodes[i] = n
	}
}

// AddUnread counts a file that could not be read as a node that was not checked.
func (f *Fleet) AddUnread(file string, why error) {
	f.Nodes = append(f.Nodes, FleetNode{File: file, Verdict: VerdictNotChecked, ExitCode: ExitCannotRun, Problem: why.Error()})
}

func (n *FleetNode) judgeScan() {
	switch d := n.report; {
	case d.verdict() == ExitFindings:
		n.Verdict, n.ExitCode = VerdictFindings, ExitFindings
	case n.hadBadStart():
		n.Verdict, n.ExitCode = VerdictBadStart, ExitFindings
	case n.Problem != "":
		n.Verdict, n.ExitCode = VerdictNotChecked, cmp.Or(d.verdict(), d.ExitCode, ExitCannotRun)
	case n.LastStart.BeingWatched(n.Time):
		n.Verdict, n.ExitCode = VerdictNotChecked, ExitIncomplete
		n.Problem = "its agent has just started, and poststart is still watching it; ask again in a minute"
	case n.hadStartFixes():
		n.Verdict = VerdictStartFixes
	default:
		n.Verdict = VerdictClean
	}
}

// problem says why a report is incomplete, and is empty if it is not.
func (d *Document) problem() string {
	var gaps []string
	for _, s := range d.unavailable() {
		gaps = append(gaps, s.Name+": "+s.Detail)
	}
	if len(d.Sources) == 0 {
		gaps = []string{"no evidence was gathered"}
	}
	return cmp.Or(d.Error, strings.Join(gaps, "; "))
}

func (n *FleetNode) scanned() bool       { return n.report != nil && len(n.report.Sources) > 0 }
func (n *FleetNode) hadBadStart() bool   { return n.LastStart.Current() && n.LastStart.Troubled(n.Time) }
func (n *FleetNode) hadStartFixes() bool { return n.LastStart.Current() && len(n.LastStart.Fixes) > 0 }

// Merge fills in the rows and the exit code, once every report has been added.
func (f *Fleet) Merge() {
	f.Schema, f.Rows = Schema, []FleetRow{}
	slices.SortStableFunc(f.Nodes, func(a, b FleetNode) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID), cmp.Compare(a.File, b.File))
	})
	for i, n := range f.Nodes {
		if !slices.Contains(node.HookModes, n.Hooks.Mode) {
			f.Nodes[i].Hooks.Mode = node.HooksUnknown
		}
		if n.ExitCode == ExitFindings {
			f.ExitCode = ExitFindings
		} else if n.ExitCode != ExitClean && f.ExitCode == ExitClean {
			f.ExitCode = ExitIncomplete
		}
		if n.report == nil {
			continue
		}
		for _, group := range groups(n.report.Findings, func(f checks.Finding) string { return f.Check + string(f.Severity) }) {
			row := FleetRow{Check: group[0].Check, Severity: group[0].Severity, NodeID: n.ID, NodeName: n.Name, Count: len(group)}
			row.Fixable = fixable(group)
			f.Rows = append(f.Rows, row)
		}
	}
	slices.SortStableFunc(f.Rows, func(a, b FleetRow) int {
		return cmp.Or(a.Severity.Compare(b.Severity), cmp.Compare(a.Check, b.Check))
	})
}

func (n *FleetNode) label() string {
	if n.ID == "" {
		return n.File
	}
	return nodeLabel(n.ID, n.Name)
}

// labelWidth is the most that a nodeLabel takes.
const labelWidth = 18 + 1 + 8

func nodeLabel(id, name string) string {
	return strings.TrimSpace(clip(name, 18) + " " + clip(text.ShortID(id), 8))
}
