package report

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/text"
)

// MaxReportBytes bounds one file of reports. 10,000 findings take about 7 MiB.
const MaxReportBytes = 256 << 20

// Fleet is many nodes' reports, merged.
type Fleet struct {
	Schema   int         `json:"schema"`
	Nodes    []FleetNode `json:"nodes"`
	Rows     []FleetRow  `json:"checks"`
	ExitCode int         `json:"exit_code"`

	// byID indexes Nodes until Merge sorts them.
	byID map[string]int
}

// FleetNode is how one node's scan went.
type FleetNode struct {
	NodeSummary
	File     string `json:"file"`
	ExitCode int    `json:"exit_code"`
	// Problem is why the scan failed, or which evidence it lacked.
	Problem string `json:"problem,omitempty"`

	findings []checks.Finding
}

// FleetRow counts the findings of one check and severity on one node.
type FleetRow struct {
	Check    string          `json:"check"`
	Severity checks.Severity `json:"severity"`
	NodeID   string          `json:"node_id"`
	NodeName string          `json:"node_name"`
	Count    int             `json:"count"`
	Fixable  int             `json:"fixable"`
}

// Add reads the reports in one file: one, several in a row, or an array of
// them. Of two reports on one node, the later is kept.
func (f *Fleet) Add(file string, raw []byte) error {
	raw = bytes.TrimSpace(text.FromFile(raw))
	decoder := json.NewDecoder(bytes.NewReader(raw))
	inArray := bytes.HasPrefix(raw, []byte("["))
	if inArray {
		_, _ = decoder.Token() // It is the bracket.
	}
	n := 0
	for ; decoder.More(); n++ {
		var d Document
		switch err := decoder.Decode(&d); {
		case d.Schema > Schema:
			return fmt.Errorf("%s has schema %d, which needs a newer statedoctor", file, d.Schema)
		case err != nil:
			return fmt.Errorf("%s is not the output of scan --format json: %w", file, err)
		case !d.isScan():
			return fmt.Errorf("%s is not the output of scan --format json", file)
		}
		f.keep(fleetNode(file, &d))
	}
	switch rest := string(bytes.TrimSpace(raw[decoder.InputOffset():])); {
	case inArray && rest != "]" || !inArray && rest != "":
		return fmt.Errorf("%s is cut short, or has more than reports in it", file)
	case n == 0:
		return fmt.Errorf("%s is empty", file)
	}
	return nil
}

// isScan tells a report from other JSON. Only a report has "unchecked": the
// output of show has findings too, but those of one allocation.
func (d *Document) isScan() bool { return d.Schema > 0 && d.Findings != nil && d.Unchecked != nil }

func fleetNode(file string, d *Document) FleetNode {
	node := FleetNode{NodeSummary: d.Node, File: file, ExitCode: d.verdict(), findings: d.Findings}
	var gaps []string
	for _, s := range d.unavailable() {
		gaps = append(gaps, s.Name+": "+s.Detail)
	}
	if len(d.Sources) == 0 {
		gaps = []string{"no evidence was gathered"}
	}
	if node.Problem = cmp.Or(d.Error, strings.Join(gaps, "; ")); node.Problem != "" && node.ExitCode == ExitClean {
		node.ExitCode = cmp.Or(d.ExitCode, ExitCannotRun)
	}
	return node
}

func (f *Fleet) keep(node FleetNode) {
	if f.byID == nil {
		f.byID = map[string]int{}
	}
	if i, seen := f.byID[node.ID]; !seen || node.ID == "" {
		f.byID[node.ID], f.Nodes = len(f.Nodes), append(f.Nodes, node)
	} else if !node.Time.Before(f.Nodes[i].Time) {
		f.Nodes[i] = node
	}
}

// Merge fills in the rows and the verdict, once every file has been added.
func (f *Fleet) Merge() {
	f.Schema, f.Rows = Schema, []FleetRow{}
	slices.SortStableFunc(f.Nodes, func(a, b FleetNode) int { return cmp.Compare(a.label(), b.label()) })
	for _, node := range f.Nodes {
		if node.ExitCode == ExitFindings {
			f.ExitCode = ExitFindings
		} else if node.ExitCode != ExitClean && f.ExitCode == ExitClean {
			f.ExitCode = ExitIncomplete
		}
		for _, group := range groups(node.findings, func(f checks.Finding) string { return f.Check + string(f.Severity) }) {
			row := FleetRow{Check: group[0].Check, Severity: group[0].Severity, NodeID: node.ID, NodeName: node.Name, Count: len(group)}
			row.Fixable = fixable(group)
			f.Rows = append(f.Rows, row)
		}
	}
	slices.SortStableFunc(f.Rows, func(a, b FleetRow) int {
		return cmp.Or(a.Severity.Compare(b.Severity), cmp.Compare(a.Check, b.Check))
	})
}

func (n FleetNode) label() string {
	if n.ID == "" {
		return n.File
	}
	return nodeLabel(n.ID, n.Name)
}

func (n FleetNode) describeProblem() string {
	if n.ID == "" && strings.Contains(n.Problem, n.File+" ") {
		return n.Problem
	}
	return n.label() + ": " + n.Problem
}

func nodeLabel(id, name string) string {
	return strings.TrimSpace(clip(name, 18) + " " + clip(text.ShortID(id), 8))
}

// Fleet writes one table by check and node, and names the nodes that were not fully scanned.
func (p *Page) Fleet(f *Fleet) {
	counts := map[int]int{}
	for _, node := range f.Nodes {
		counts[node.ExitCode]++
	}
	p.Say("%s: %d with errors or warnings, %d clean, %d not fully scanned", text.Count(len(f.Nodes), "node"),
		counts[ExitFindings], counts[ExitClean], len(f.Nodes)-counts[ExitFindings]-counts[ExitClean])
	var rows [][]string
	for _, r := range f.Rows {
		rows = append(rows, []string{clip(string(r.Severity), 8), clip(r.Check, 24), nodeLabel(r.NodeID, r.NodeName), fmt.Sprint(r.Count), fmt.Sprint(r.Fixable)})
	}
	if len(rows) > 0 {
		p.Blank()
		p.table([]string{"SEVERITY", "CHECK", "NODE", "FOUND", "FIXABLE"}, rows)
	}
	for _, node := range f.Nodes {
		if node.Problem != "" {
			p.Blank()
			p.heading("NOT CHECKED", node.describeProblem())
		}
	}
}
