package report

import (
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// AgentState writes what state the agent is in, if that is known.
func (p *Page) AgentState(a node.AgentStatus) {
	name := "The agent"
	if a.Unit != "" {
		name += " (" + a.Unit + ")"
	}
	switch {
	case a.State == node.StateCrashLoop && a.GaveUp:
		p.Say("%s was crash-looping, and systemd has given up on it.", name)
	case a.State == node.StateCrashLoop && a.Restarts > 0:
		p.Say("%s is crash-looping, after %s by systemd.", name, text.Count(a.Restarts, "restart"))
	case a.State != "":
		p.Say("%s is %s.", name, a.State)
	}
}
