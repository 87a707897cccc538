package report

import (
	"cmp"
	"fmt"
	"slices"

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
}

// NewAllocList returns the rows, by job.
func NewAllocList(r *result.Result) *AllocList {
	list := &AllocList{Schema: Schema, Node: summarize(r.Node), Sources: r.Node.Sources(), Allocations: []AllocRow{}}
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
		Local: localView(a), Host: hostView(a), Server: "unknown", Disagreement: a.Disagreement(), Checks: []string{},
	}
	if a.Gone {
		row.Server = "gone"
	} else if a.Server != nil {
		row.Server = a.Server.Status()
	}
	for _, f := range findings {
		if !slices.Contains(row.Checks, f.Check) {
			row.Checks = append(row.Checks, f.Check)
		}
	}
	return row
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
	agreement := "no views disagree"
	disagreeing := slices.DeleteFunc(slices.Clone(list.Allocations), func(a AllocRow) bool { return a.Disagreement == "" })
	if len(disagreeing) > 0 {
		agreement = fmt.Sprintf("the views of %d disagree (!)", len(disagreeing))
	}
	p.Say("%s; %s.", text.Count(len(list.Allocations), "allocation"), agreement)
	p.allocTable(list.Allocations)
	p.gaps(&Document{Sources: list.Sources})
	if examples := append(disagreeing, list.Allocations...); len(examples) > 0 {
		p.Blank()
		p.Say("For the details of one allocation:")
		p.Command("  ", show(text.ShortID(examples[0].ID)))
	}
}

func (p *Page) allocTable(allocs []AllocRow) {
	var rows [][]string
	for _, a := range allocs {
		mark, found := "", ""
		if a.Disagreement != "" {
			mark = "!"
		}
		if len(a.Checks) > 0 {
			found = text.Count(len(a.Checks), "check")
		}
		rows = append(rows, []string{mark, clip(text.ShortID(a.ID), 8), clip(cmp.Or(a.Job, "?"), 20), clip(a.Local, 8), a.Host, clip(a.Server, 14), found})
	}
	if len(rows) > 0 {
		p.Blank()
		p.table([]string{"!", "ID", "JOB", "LOCAL", "HOST", "SERVER", "FOUND BY"}, rows)
	}
}
