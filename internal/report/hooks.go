package report

import "github.com/statedoctor/statedoctor/internal/dropin"

// HooksDocument is the JSON output of `statedoctor hooks`.
type HooksDocument struct {
	Schema int `json:"schema"`
	dropin.Outcome
}

// NewHooks returns the document for an outcome.
func NewHooks(o dropin.Outcome) HooksDocument { return HooksDocument{Schema, o} }

// Hooks writes how the hooks now stand. Tools such as Ansible go by its first word.
func (p *Page) Hooks(d HooksDocument) {
	first := "unchanged"
	if d.Changed {
		first = "changed"
	}
	switch d.Mode {
	case dropin.On:
		p.Say("%s: Safe fixes will be applied at every start of %s.", first, d.Unit)
	case dropin.Observe:
		p.Say("%s: Every start of %s will be checked and recorded, and nothing repaired.", first, d.Unit)
	case dropin.Off:
		p.Say("%s: %s starts without statedoctor.", first, d.Unit)
		return
	}
	if d.Program != dropin.PackagedProgram {
		p.Say("The hooks run %s, so keep it there.", d.Program)
	}
	if !d.SystemdRunning {
		p.Say("systemd is not running here. It will read %s when it starts.", d.DropIn)
	}
}
