// Package gate is the one place that decides whether a fix is safe, needs confirming, or may not be applied at
// all. It compares what each step does to an allocation with that allocation's protections.
package gate

import (
	"slices"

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

// Decide judges a fix and its fallbacks, and chooses the safest; of equals, the first.
func Decide(n *node.Node, offered *Fix) Decision {
	best, least := Decision{}, never+1
	for f := offered; f != nil && least > unattended; f = f.fallback {
		if decision, needs := judge(n, f); needs < least {
			best, least = decision, needs
		}
	}
	return best
}

// Allows reports whether an effect could be part of a fix at all.
func Allows(n *node.Node, e step.Effect) bool {
	return !slices.ContainsFunc(rules, func(r rule) bool {
		needs, _ := r.judge(n, e)
		return needs == never
	})
}

func judge(n *node.Node, f *Fix) (Decision, level) {
	if len(f.steps) == 0 {
		const refusal = "the fix has no steps, which is a fault in statedoctor"
		return Decision{Refusal: refusal, Advice: text.Sentence(refusal)}, never
	}
	var warnings []string
	needs, races := unattended, false
	for _, e := range effectsOf(f) {
		races = races || racesAgent(n, e)
		e = afterStops(n, f, e)
		for _, r := range rules {
			verdict, why := r.judge(n, e)
			if verdict == never {
				return Decision{Refusal: why, Advice: text.Sentence(why) + " " + r.advice}, never
			}
			if verdict > unattended && !slices.Contains(warnings, why) {
				warnings = append(warnings, why)
			}
			needs = max(needs, verdict)
		}
	}
	judged := &Fix{Summary: f.Summary, Safety: Confirm, StopsTask: needs == named, steps: f.steps, warnings: warnings, racesAgent: races}
	if needs == unattended {
		judged.Safety = Safe
	}
	return Decision{Fix: judged, Warnings: warnings}, needs
}

// effectsOf gives one effect for each allocation that a fix touches.
func effectsOf(f *Fix) []step.Effect {
	var effects []step.Effect
	index := map[string]int{}
	for _, s := range f.steps {
		for _, e := range s.Effects() {
			if i, seen := index[e.AllocID]; seen {
				effects[i].Act |= e.Act
			} else if e.Act != 0 {
				index[e.AllocID], effects = len(effects), append(effects, e)
			}
		}
	}
	return effects
}

func (r rule) judge(n *node.Node, e step.Effect) (level, string) {
	if r.acts&e.Act == 0 {
		return unattended, ""
	}
	if r.protections == 0 {
		return r.needs, r.why
	}
	why := n.Protects(e.AllocID, r.protections)
	if why == "" {
		return unattended, ""
	}
	if a := n.Alloc(e.AllocID); r.reliesOnAgent && a != nil && a.Unrestorable() {
		return confirmed, why + ", but the agent cannot restore it as it is"
	}
	return r.needs, why
}
