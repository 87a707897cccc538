package report

import (
	"cmp"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

var gapWords = map[node.Gap]string{
	node.GapOff:        "the hooks are off",
	node.GapObserve:    "the hooks only observe",
	node.GapCannotRun:  "a hook cannot run",
	node.GapSettings:   "the settings file has a mistake, so the hooks only observe",
	node.GapKillsTasks: "a stop of the agent kills its tasks",
	node.GapConfig:     "the hooks do not read the agent's config",
}

func gapList(gaps []node.Gap) string {
	words := make([]string, len(gaps))
	for i, gap := range gaps {
		// A later release may know more.
		words[i] = cmp.Or(gapWords[gap], clip(string(gap), 40))
	}
	return strings.Join(words, "; ")
}

// HooksNow writes what the hooks would do at the next start.
func (p *Page) HooksNow(h *node.Hooks) {
	p.Blank()
	switch {
	case len(h.Unprotected) > 0:
		p.heading("NOT PROTECTED", gapList(h.Unprotected)+". `sudo statedoctor status` says more.")
	case h.Mode == node.HooksRepair:
		p.Say("The hooks are on%s.", hookLimits(h))
	default:
		p.Say("It is not known whether the hooks are on.")
	}
}

func hookLimits(h *node.Hooks) (clauses string) {
	if len(h.Only) > 0 {
		clauses += "; prestart acts only on " + strings.Join(h.Only, ", ")
	}
	if len(h.Skip) > 0 {
		clauses += "; prestart skips " + strings.Join(h.Skip, ", ")
	}
	if h.Offline {
		clauses += "; prestart asks no server"
	}
	return clauses
}
