package report

import (
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/status"
)

// StatusDocument is the JSON of the status command.
type StatusDocument struct {
	Schema  int    `json:"schema"`
	Version string `json:"program_version"`
	*status.Status
	ExitCode int `json:"exit_code"`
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
	switch {
	case s.Protected && s.Has(status.Warning):
		p.Say("This node is protected, but see the warnings.")
	case s.Protected && s.Has(status.Unknown):
		p.Say("This node is protected, as far as could be checked.")
	case s.Protected:
		p.Say("This node is protected.")
	case s.Mode == node.HooksUnknown:
		p.Say("It is not known whether this node is protected.")
	case s.Mode == node.HooksObserve:
		p.Say("This node is not protected: the hooks only observe.")
	default:
		p.Say("This node is not protected.")
	}
	p.Blank()
	for _, item := range s.Items {
		p.heading(strings.ToUpper(string(item.Level)), item.Name+": "+item.Message)
		if item.Advice != "" {
			p.wrap("  Advice: ", "    ", item.Advice)
		}
		for _, command := range item.Commands {
			p.Command("      ", command)
		}
	}
	p.lastStart(s.LastStart, now)
}
