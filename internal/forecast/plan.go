package forecast

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Plan is what to do before the event.
type Plan struct {
	// DrainFirst says that some allocation fares worse than a restart. The first piece of advice is then the drain.
	DrainFirst bool         `json:"drain_first"`
	Advice     []Step       `json:"advice"`
	Disconnect []Disconnect `json:"disconnect,omitempty"`
	Warnings   []Warning    `json:"warnings"`
}

// Step is one piece of advice, with the command that follows it, if there is one.
type Step struct {
	Text    string `json:"text"`
	Command string `json:"command,omitempty"`
}

// Warning is a reason not to go ahead that a drain does not remove. Its text is among the advice too.
type Warning struct {
	ID   string `json:"id"`
	Text string `json:"text"`
}

func (s *scene) plan(r Result) *Plan {
	p := &Plan{DrainFirst: r.Harmful(), Advice: []Step{}, Disconnect: s.disconnects(), Warnings: []Warning{}}
	if p.DrainFirst {
		drain := fmt.Sprintf("Drain the node first, unless you can remove the cause: %s may fare worse than a restart.", text.Count(len(r.Harmed()), "allocation"))
		p.Advice = append(p.Advice, Step{drain, s.nodeCommand("drain", "-enable", "-yes")})
		// A drain needs the servers, and the agent to stop what they move.
		switch {
		case s.now.Reach.Outage != "" && s.agentRuns:
			p.Warnings = append(p.Warnings, Warning{WarnCannotDrain, "The servers are out, and a drain needs them. Leave the agent running until the servers are back, and forecast again."})
		case s.now.Reach.Outage != "":
			p.Warnings = append(p.Warnings, Warning{WarnCannotDrain, "The servers are out, and a drain needs them. Forecast again once they are back."})
		case !s.agentRuns:
			p.Warnings = append(p.Warnings, Warning{WarnCannotDrain, "The agent is stopped, so a drain starts replacements and cannot stop the tasks here until the agent runs again."})
		}
	}
	p.Warnings = append(p.Warnings, s.releaseWarnings()...)
	if s.stop.Drains != "" {
		p.Advice = append(p.Advice, Step{
			"Stopping the agent drains the node by itself, and leaves it ineligible. Afterwards, this lets it take work again:", s.nodeCommand("eligibility", "-enable"),
		})
	}
	if helped := count(r.Forecast, func(a Alloc) bool { return a.Fate.Harmful() && a.Fate.Compare(a.FateWithHooksOn) > 0 }); helped > 0 {
		p.Advice = append(p.Advice, s.hooksAdvice(text.Count(helped, "allocation")))
	}
	if left := s.leftOut(r); len(left) > 0 {
		p.Advice = append(p.Advice, Step{Text: "The hooks' only and skip settings keep them from fixing " + strings.Join(left, " and ") + "."})
	}
	if s.stop.Server != "" {
		p.Advice = append(p.Advice, Step{Text: capitalized(s.stop.Server) + "."})
	}
	for _, w := range p.Warnings {
		p.Advice = append(p.Advice, Step{Text: w.Text})
	}
	return p
}

// leftOut returns the checks that bear on a harmed allocation, and on which the hooks may not act.
func (s *scene) leftOut(r Result) (ids []string) {
	for _, a := range r.Forecast {
		if a.FateWithHooksOn.Harmful() {
			ids = append(ids, a.Checks...)
		}
	}
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), s.policy().Selects)
}

// nodeCommand is empty for a node with no ID.
func (s *scene) nodeCommand(args ...string) string {
	if s.now.Identity.ID == "" {
		return ""
	}
	return text.Command(append(append([]string{"nomad", "node"}, args...), s.now.Identity.ID)...)
}

// hooksAdvice is for hooks that do not repair, and would help if they did.
func (s *scene) hooksAdvice(helped string) Step {
	switch h := s.hooks; {
	case h.Mode == node.HooksUnknown && s.now.Given.Observing:
		return Step{Text: "Set dry_run = false in the settings, and make sure that `statedoctor prestart` runs before the agent starts: it helps " + helped + "."}
	case h.Mode == node.HooksUnknown:
		return Step{Text: "Make sure that `statedoctor prestart` runs before the agent starts: it helps " + helped + "."}
	case s.hasGap(node.GapOff):
		return Step{"The hooks are off for " + cmp.Or(h.Unit, "the agent") + ", and would help " + helped + ". Turn them on first:", "sudo statedoctor hooks on"}
	case s.hasGap(node.GapObserve) && !s.hasGap(node.GapSettings) && s.now.Given.Observing:
		return Step{"The hooks only observe, and would help " + helped + ". Let them repair first:", "sudo statedoctor hooks on"}
	}
	return Step{"The unit runs prestart in a way that keeps it from repairing, and it would help " + helped + ". This says what to correct first:", "sudo statedoctor status"}
}
