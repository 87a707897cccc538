package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/text"
)

// AllocList is the three views of every allocation.
type AllocList struct {
	Schema      int           `json:"schema"`
	Node        NodeSummary   `json:"node"`
	Sources     []node.Source `json:"sources"`
	Allocations []AllocRow    `json:"allocations"`
	// NodeChecks have found more than a notice about the node as a whole.
	NodeChecks []string `json:"node_checks,omitempty"`
}

// AllocRow is one allocation as state.db, the host and the server see it.
type AllocRow struct {
	ID        string `json:"id"`
	Namespace string `json:"namespace"`
	Job       string `json:"job"`
	Group     string `json:"group"`
	Type      string `json:"type"`
	// Local is the status that follows from the task records, "corrupt" or "absent".
	Local string `json:"local"`
	// Host is "alive", "leftovers", "nothing" or "unknown".
	Host string `json:"host"`
	// Server is "DESIRED/STATUS", "gone" or "unknown".
	Server string `json:"server"`
	// Disagreement says how the three conflict, and is empty if they do not.
	Disagreement string   `json:"disagreement"`
	Checks       []string `json:"checks"`
	// Severity is that of its worst finding, and is empty if it has none.
	Severity checks.Severity `json:"severity,omitempty"`
}

// mark is "!" for an allocation that needs a look.
func (a AllocRow) mark() string { return markIf(a.Disagreement != "" || matters(a.Severity)) }

func matters(s checks.Severity) bool { return s == checks.Error || s == checks.Warning }

func markIf(marked bool) string {
	if marked {
		return "!"
	}
	return ""
}

// NewAllocList returns the rows, by job.
func NewAllocList(r *result.Result) *AllocList {
	list := &AllocList{Schema: Schema, Node: summarize(r.Node), Sources: r.Node.Sources(), Allocations: []AllocRow{}, NodeChecks: nodeChecks(r)}
	byAlloc := map[string][]checks.Finding{}
	for _, f := range r.Findings {
		byAlloc[f.AllocID] = append(byAlloc[f.AllocID], f)
	}
	for _, a := range r.Node.Listed() {
		list.Allocations = append(list.Allocations, newAllocRow(a, byAlloc[a.ID]))
	}
	slices.SortStableFunc(list.Allocations, func(a, b AllocRow) int { return cmp.Compare(a.Job, b.Job) })
	return list
}

func newAllocRow(a *node.Alloc, findings []checks.Finding) AllocRow {
	spec := a.Spec()
	row := AllocRow{
		ID: a.ID, Namespace: spec.Namespace, Job: spec.Job, Group: spec.Group, Type: string(spec.Type),
		Local: localView(a), Host: hostView(a), Server: "unknown", Disagreement: a.Disagreement(), Checks: checksOf(findings),
	}
	if a.Gone {
		row.Server = "gone"
	} else if a.Server != nil {
		row.Server = a.Server.Status()
	}
	if len(findings) > 0 {
		row.Severity = findings[0].Severity
	}
	return row
}

func checksOf(findings []checks.Finding) []string {
	ids := []string{}
	for _, group := range groups(findings, func(f checks.Finding) string { return f.Check }) {
		ids = append(ids, group[0].Check)
	}
	return ids
}

func nodeChecks(r *result.Result) []string {
	return checksOf(slices.DeleteFunc(slices.Clone(r.Findings), func(f checks.Finding) bool { return f.AllocID != "" || !matters(f.Severity) }))
}

func localView(a *node.Alloc) string {
	switch {
	case a.Local == nil:
		return "absent"
	case !a.Local.Usable:
		return "corrupt"
	}
	return a.Local.LocalStatus()
}

func hostView(a *node.Alloc) string {
	switch alive := a.Alive(); {
	case alive == node.Yes:
		return "alive"
	case alive == node.Unknown:
		return "unknown"
	case len(a.Processes)+len(a.Containers)+len(a.Namespaces)+len(a.Reservations)+len(a.Rules) > 0:
		return "leftovers"
	}
	return "nothing"
}

// Allocs writes the list as a table. show gives the command that tells one allocation's story.
func (p *Page) Allocs(list *AllocList, show func(id string) string) {
	where := func(keep func(AllocRow) bool) []AllocRow {
		return slices.DeleteFunc(slices.Clone(list.Allocations), func(a AllocRow) bool { return !keep(a) })
	}
	faulty, disagreeing := where(func(a AllocRow) bool { return matters(a.Severity) }), where(func(a AllocRow) bool { return a.Disagreement != "" })
	verdict := []string{text.Count(len(list.Allocations), "allocation"), "no views disagree"}
	if len(disagreeing) > 0 {
		verdict[1] = fmt.Sprintf("the views of %d disagree (!)", len(disagreeing))
	}
	if len(faulty) > 0 {
		verdict = append(verdict, fmt.Sprintf("checks found a fault in %d (!)", len(faulty)))
	}
	p.Say("%s.", strings.Join(verdict, "; "))
	p.allocTable(list.Allocations)
	p.aboutNode(list.NodeChecks)
	p.gaps(&Document{Sources: list.Sources})
	if examples := slices.Concat(faulty, disagreeing, list.Allocations); len(examples) > 0 {
		p.Blank()
		p.Say("For the details of one allocation:")
		p.Command("  ", show(text.ShortID(examples[0].ID)))
	}
}

func (p *Page) aboutNode(ids []string) {
	if len(ids) > 0 {
		p.Blank()
		p.Say("The node itself has a fault, which a scan explains: %s.", strings.Join(ids, ", "))
	}
}

// allocTable has no room for the checks' IDs, so they follow it.
func (p *Page) allocTable(allocs []AllocRow) {
	if len(allocs) == 0 {
		return
	}
	var rows [][]string
	foundIn := map[string][]string{}
	for _, a := range allocs {
		id := clip(text.ShortID(a.ID), 8)
		rows = append(rows, []string{a.mark(), id, clip(cmp.Or(a.Job, "?"), 20), clip(a.Local, 8), a.Host, clip(a.Server, 14), string(a.Severity)})
		for _, check := range a.Checks {
			foundIn[check] = append(foundIn[check], id)
		}
	}
	p.Blank()
	p.table([]string{"!", "ID", "JOB", "LOCAL", "HOST", "SERVER", "FOUND"}, rows)
	if len(foundIn) > 0 {
		p.Blank()
	}
	for _, check := range checks.All() {
		if ids := foundIn[check.ID]; len(ids) > 0 {
			p.item(check.ID+": ", strings.Join(ids, ", "))
		}
	}
}
