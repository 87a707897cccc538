package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/text"
)

// AllocList is the three views of every allocation.
type AllocList struct {
	Schema      int               `json:"schema"`
	Node        NodeSummary       `json:"node"`
	Sources     []evidence.Source `json:"sources"`
	Allocations []AllocRow        `json:"allocations"`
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
func NewAllocList(r *doctor.Result) *AllocList {
	list := &AllocList{Schema: Schema, Node: summarize(r.Node), Sources: r.Node.Sources(), Allocations: []AllocRow{}}
	byAlloc := map[string][]checks.Finding{}
	for _, f := range r.Findings {
		byAlloc[f.AllocID] = append(byAlloc[f.AllocID], f)
	}
	for _, a := range r.Node.AllAllocs() {
		if a.Local != nil || a.Ours() {
			list.Allocations = append(list.Allocations, newAllocRow(r.Node, a, byAlloc[a.ID]))
		}
	}
	slices.SortStableFunc(list.Allocations, func(a, b AllocRow) int { return cmp.Compare(a.Job, b.Job) })
	return list
}

func newAllocRow(n *evidence.Node, a *evidence.Alloc, findings []checks.Finding) AllocRow {
	spec := a.Spec()
	row := AllocRow{
		ID: a.ID, Namespace: spec.Namespace, Job: spec.Job, Group: spec.Group, Type: spec.Type,
		Local: localView(a), Host: hostView(a), Server: "unknown", Disagreement: disagreement(a, n.Live), Checks: []string{},
	}
	if a.Gone {
		row.Server = "gone"
	} else if a.Server != nil {
		row.Server = a.Server.DesiredStatus + "/" + a.Server.ClientStatus
	}
	for _, f := range findings {
		if !slices.Contains(row.Checks, f.Check) {
			row.Checks = append(row.Checks, f.Check)
		}
	}
	return row
}

func localView(a *evidence.Alloc) string {
	switch {
	case a.Local == nil:
		return "absent"
	case !a.Local.Usable:
		return "corrupt"
	}
	return a.Local.LocalStatus()
}

func hostView(a *evidence.Alloc) string {
	switch alive := a.Alive(); {
	case alive == evidence.Yes:
		return "alive"
	case alive == evidence.Unknown:
		return "unknown"
	case len(a.Processes)+len(a.Containers)+len(a.Namespaces)+len(a.Reservations)+len(a.Rules) > 0:
		return "leftovers"
	}
	return "nothing"
}

func disagreement(a *evidence.Alloc, live bool) string {
	local, alive := localView(a), a.Alive()
	serverRuns := a.Server != nil && a.Server.ClientStatus == "running"
	switch {
	case a.InMotion():
	case live && local == "running" && alive == evidence.Yes && !a.WillRestore():
		// The agent has heard of the stop. shutdown_delay and kill_timeout can be long.
	case local == "corrupt":
		return "its record cannot be read"
	case a.Gone && a.Local != nil:
		return "the server no longer has it"
	case a.Server != nil && !a.Server.Wanted() && (a.WillRestore() || alive == evidence.Yes):
		return "the server has stopped it, and the node has not"
	case alive == evidence.Yes && !a.WillRestore():
		return "it is alive, and state.db does not have it running"
	case serverRuns && !a.WillRestore():
		return "the server has it running, and state.db does not"
	case alive == evidence.No && local == "running":
		return "state.db has it running, and nothing is alive"
	}
	return ""
}

// Allocs writes the list as a table.
func (p *Page) Allocs(list *AllocList) {
	var rows [][]string
	marked := 0
	for _, a := range list.Allocations {
		mark := ""
		if a.Disagreement != "" {
			mark, marked = "!", marked+1
		}
		found := ""
		if len(a.Checks) > 0 {
			found = text.Count(len(a.Checks), "check")
		}
		rows = append(rows, []string{mark, clip(text.ShortID(a.ID), 8), clip(cmp.Or(a.Job, "?"), 20), clip(a.Local, 8), a.Host, clip(a.Server, 14), found})
	}
	agreement := "no views disagree"
	if marked > 0 {
		agreement = fmt.Sprintf("the views of %d disagree (!)", marked)
	}
	p.Say("%s; %s.", text.Count(len(rows), "allocation"), agreement)
	if len(rows) > 0 {
		p.Blank()
		p.table([]string{"!", "ID", "JOB", "LOCAL", "HOST", "SERVER", "FOUND BY"}, rows)
	}
	p.gaps(&Document{Sources: list.Sources})
	if len(rows) > 0 {
		p.Blank()
		p.Say("For one allocation's story: statedoctor show ID")
	}
}
