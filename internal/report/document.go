// Package report presents results: as text for someone paged at night, as the
// JSON contract, and as metrics.
package report

import (
	"cmp"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Schema is the version of every JSON object printed. An object only ever gains fields.
const Schema = 1

// The exit codes. 2 is left to the Go runtime, so that a crash is never taken for a verdict.
const (
	ExitClean        = 0
	ExitFindings     = 1
	ExitCannotRun    = 3
	ExitIncomplete   = 4
	ExitAgentRunning = 5
)

// Document is the JSON report on one node.
type Document struct {
	Schema    int                `json:"schema"`
	Node      NodeSummary        `json:"node"`
	Sources   []node.Source      `json:"sources"`
	Findings  []checks.Finding   `json:"findings"`
	Unchecked []checks.Unchecked `json:"unchecked"`

	// Version is that of the program that made the report.
	Version string `json:"program_version,omitempty"`
	// Hooks is nil in the report of a repair or a hook, and in one of an earlier release.
	Hooks     *node.Hooks     `json:"hooks,omitempty"`
	LastStart *node.LastStart `json:"last_start,omitempty"`

	Repairs     []result.Repair   `json:"repairs,omitzero"`
	Run         string            `json:"run,omitempty"`
	UntilReboot bool              `json:"until_reboot,omitempty"`
	Restart     *result.Restarted `json:"restart,omitempty"`
	result.Fates

	// NotAsked is set by fleet, in the report that stands in for such a node's.
	NotAsked *NotAsked `json:"not_asked,omitempty"`
	Error    string    `json:"error,omitempty"`
	ExitCode int       `json:"exit_code"`
}

// NodeSummary says which node a Document is about.
type NodeSummary struct {
	ID          string    `json:"id"`
	Allocations int       `json:"allocations"`
	Name        string    `json:"name,omitempty"`
	DataDir     string    `json:"data_dir,omitempty"`
	StateBytes  int64     `json:"state_db_bytes"`
	Time        time.Time `json:"time,omitzero"`
	Live        bool      `json:"live,omitempty"`
	// Agent is zero if its state is not known.
	Agent node.AgentStatus `json:"agent,omitzero"`
}

// New returns the document for a result, which is nil if there is none.
func New(r *result.Result) *Document {
	if r == nil {
		return &Document{Schema: Schema, Sources: []node.Source{}, Findings: []checks.Finding{}, Unchecked: []checks.Unchecked{}}
	}
	d := &Document{
		Schema: Schema, Node: summarize(r.Node), Sources: r.Node.Sources(),
		Findings: r.Findings, Unchecked: r.Unchecked, Repairs: r.Repairs, Run: r.Run, UntilReboot: r.UntilReboot,
		Restart: r.Restart, Hooks: r.Node.Hooks, LastStart: r.Node.LastStartNow(),
	}
	d.ExitCode = d.verdict()
	return d
}

func summarize(n *node.Node) NodeSummary {
	return NodeSummary{
		ID: n.Identity.ID, Allocations: len(n.State.Allocs), Name: n.Name(), DataDir: n.Layout.DataDir,
		StateBytes: n.State.FileBytes, Time: n.Now.UTC().Truncate(time.Millisecond), Live: n.Live, Agent: n.AgentStatus,
	}
}

func (d *Document) verdict() int {
	switch {
	case slices.ContainsFunc(d.Findings, func(f checks.Finding) bool { return f.Severity != checks.Notice }):
		return ExitFindings
	case len(d.unavailable()) > 0:
		return ExitIncomplete
	}
	return ExitClean
}

func (d *Document) unavailable() []node.Source {
	return slices.DeleteFunc(slices.Clone(d.Sources), func(s node.Source) bool { return s.Status != node.Unavailable })
}

// JSON prints one object. Characters that a terminal would act on are escaped
// even where JSON allows them bare.
func JSON[T any](w io.Writer, object T) error {
	var plain strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(object); err != nil {
		return err
	}
	_, err := w.Write(text.AppendPlainJSON(make([]byte, 0, plain.Len()), plain.String()))
	return err
}

// UndoDocument is the JSON report of an undo. Reverted is empty after a no or a dry run.
type UndoDocument struct {
	Schema int `json:"schema"`
	result.Undone
	Plan    *result.UndoPlan  `json:"plan"`
	Restart *result.Restarted `json:"restart,omitempty"`
}

// NewUndo returns the document for an undo.
func NewUndo(u result.Undo) UndoDocument {
	nothing := &result.Undone{Run: u.Plan.Run, Reverted: []string{}, NotReverted: []string{}}
	return UndoDocument{Schema: Schema, Undone: *cmp.Or(u.Undone, nothing), Plan: u.Plan, Restart: u.Restart}
}
