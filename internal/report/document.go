// Package report presents results: as text for someone paged at night, as the
// JSON contract, and as metrics.
package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/evidence"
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
	Sources   []evidence.Source  `json:"sources"`
	Findings  []checks.Finding   `json:"findings"`
	Unchecked []checks.Unchecked `json:"unchecked"`

	Repairs    []doctor.Repair   `json:"repairs,omitzero"`
	Run        string            `json:"run,omitempty"`
	Casualties []doctor.Casualty `json:"not_survived,omitzero"`

	Error    string `json:"error,omitempty"`
	ExitCode int    `json:"exit_code"`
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
}

// New returns the document for a result, which is nil if there is none.
func New(r *doctor.Result) *Document {
	if r == nil {
		return &Document{Schema: Schema, Sources: []evidence.Source{}, Findings: []checks.Finding{}, Unchecked: []checks.Unchecked{}}
	}
	d := &Document{
		Schema: Schema, Node: summarize(r.Node), Sources: r.Node.Sources(),
		Findings: r.Findings, Unchecked: r.Unchecked, Repairs: r.Repairs, Run: r.Run,
	}
	d.ExitCode = d.verdict()
	return d
}

func summarize(n *evidence.Node) NodeSummary {
	return NodeSummary{
		ID: n.Identity.ID, Allocations: len(n.State.Allocs), Name: n.Name(), DataDir: n.Layout.DataDir,
		StateBytes: n.State.FileBytes, Time: n.Now.UTC().Truncate(time.Millisecond), Live: n.Live,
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

func (d *Document) unavailable() []evidence.Source {
	return slices.DeleteFunc(slices.Clone(d.Sources), func(s evidence.Source) bool { return s.Status != evidence.Unavailable })
}

// JSON prints one object. Characters that a terminal would act on are escaped
// even where JSON allows them bare.
func JSON[T any](w io.Writer, object T) error {
	var plain bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(object); err != nil {
		return err
	}
	safe := make([]byte, 0, plain.Len())
	for _, r := range plain.String() {
		if r == '\n' || unicode.IsPrint(r) {
			safe = append(safe, string(r)...)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	_, err := w.Write(safe)
	return err
}
