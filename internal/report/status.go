package report

import (
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/status"
)

// StatusDocument is the JSON of the status command.
type StatusDocument struct {
	Schema  int    `json:"schema"`
	Version string `json:"program_version"`
	*status.Status
	// Wait is nil without --wait.
	Wait     *result.Readiness `json:"wait,omitempty"`
	ExitCode int               `json:"exit_code"`
}

// NewStatus returns the document for a status.
func NewStatus(s *status.Status, version string) StatusDocument {
	d := StatusDocument{Schema: Schema, Version: version, Status: s}
	switch {
	case s.Has(status.Error) || s.Has(status.Warning):
		d.ExitCode = ExitFindings
	case s.Has(status.Unknown):
		d.ExitCode = ExitIncomplete
	}
	return d
}

// Status writes the verdict, each item with what to do about it, and the last start.
func (p *Page) Status(s *status.Status, now time.Time) {
	p.Say("%s", protection(s))
	p.Blank()
	for _, item := range s.Items {
		p.heading(strings.ToUpper(string(item.Level)), item.Name+": "+item.Message)
		p.advice(item.Advice, item.Commands)
	}
	p.lastStart(s.LastStart, now)
}

// protection says whether the hooks protect the node.
func protection(s *status.Status) string {
	switch {
	case s.Protected && s.Has(status.Warning):
		return "This node is protected, but see the warnings."
	case s.Protected && s.Has(status.Unknown):
		return "This node is protected, as far as could be checked."
	case s.Protected:
		return "This node is protected."
	case s.Mode == node.HooksUnknown:
		return "It is not known whether this node is protected."
	case s.Mode == node.HooksObserve:
		return "This node is not protected: the hooks only observe."
	default:
		return "This node is not protected."
	}
}

func (p *Page) advice(advice string, commands []string) {
	if advice != "" {
		p.wrap("  Advice: ", "    ", advice)
	}
	for _, command := range commands {
		p.Command("      ", command)
	}
}
