// Package gate is the one place that decides whether a fix is safe, needs confirming, or may not be applied at
// all. It refuses by default: each act of each step needs a permit that allows it, on facts that were read.
// The rules then set what the fix does to an allocation against that allocation's protections.
package gate

import (
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

// level is the kind of approval that a step needs, weakest first.
type level int

const (
	unattended level = iota
	confirmed
	// named takes a confirmation, and the check's ID with --only.
	named
	never
)

// Decision is what the gate made of a fix.
type Decision struct {
	// Fix is nil if none of those offered may be applied.
	Fix *Fix
	// Warnings are the reasons why it needs confirming.
	Warnings []string
	// Refusal is why there is no fix, as a clause. Advice says so in sentences, with what to do instead.
	Refusal, Advice string
}

// Decide judges a fix and its fallbacks, and chooses the safest; of equals, the first. A Policy then
// says whether a given command may apply it.
func Decide(n *node.Node, offered *Fix) Decision {
	best, least := Decision{}, never+1
	for f := offered; f != nil && least > unattended; f = f.fallback {
		if decision, needs := judge(n, f); needs < least {
			best, least = decision, needs
		}
	}
	return best
}

// MayLeaveOut reports whether a rebuilt state.db may do without an allocation's salvaged records.
func MayLeaveOut(n *node.Node, allocID string) bool {
	return Decide(n, Propose("", step.List{step.Rebuild{Damaged: true, Lossy: true, LeaveOut: []string{allocID}}})).Fix != nil
}

// verdict is what the permits and the rules have said of a fix so far.
type verdict struct {
	needs    level
	warnings []string
	// refusal is set if needs is never.
	refusal Decision
}

// note adds one answer. why is a clause, and advice says what to do instead of an act that is never allowed.
func (v *verdict) note(needs level, why, advice string) {
	switch {
	case v.needs == never:
	case needs == never:
		v.refusal = Decision{Refusal: why, Advice: strings.TrimSpace(text.Sentence(why) + " " + advice)}
	case needs > unattended && !slices.Contains(v.warnings, why):
		v.warnings = append(v.warnings, why)
	}
	v.needs = max(v.needs, needs)
}

func judge(n *node.Node, f *Fix) (Decision, level) {
	var v verdict
	effects := effectsOf(f)
	// A protection gives a better reason to refuse than the lack of a permit does, so the rules go first.
	for _, e := range effects {
		v.applyRules(n, f, e)
	}
	if f.restarts {
		v.note(permitRestart(n))
	} else {
		v.seekPermits(n, f)
	}
	if v.needs == never {
		return v.refusal, never
	}
	judged := &Fix{
		Summary: f.Summary, Safety: Confirm, StopsTask: v.needs == named,
		steps: f.steps, warnings: v.warnings, requested: f.requested, restarts: f.restarts,
		racesAgent: slices.ContainsFunc(effects, func(e step.Effect) bool { return racesAgent(n, e) }),
	}
	switch {
	case f.requested:
		// Every request needs confirming, so the first one that is allowed is chosen.
		v.needs, judged.StopsTask = confirmed, f.Does(step.StopsTask)
	case v.needs == unattended:
		judged.Safety = Safe
	}
	return Decision{Fix: judged, Warnings: v.warnings}, v.needs
}

// applyRules sets one effect of a fix against the protections of its allocation.
func (v *verdict) applyRules(n *node.Node, f *Fix, e step.Effect) {
	if f.requested {
		v.applyRulesToRequest(n, e)
		return
	}
	e = afterStops(n, f, e)
	for _, r := range rules {
		needs, why := r.judge(n, e)
		v.note(needs, why, r.advice)
	}
}
