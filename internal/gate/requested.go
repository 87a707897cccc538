package gate

import (
	"slices"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

// outweighed are the protections that only keep an allocation's work or results. They
// become warnings when an operator names the allocation. The others still refuse.
const outweighed = node.Disconnected | node.Unfinished | node.MayBeWanted | node.UnsentResult |
	node.UncollectedResult | node.PoststopOwed | node.CSIMount | node.AwaitedDisk

// DecideRequested judges a fix that an operator asked for by naming an allocation. It
// takes the first of the fix and its fallbacks that is allowed, which always needs
// confirming, and gives every warning. A refusal is that of the first fix.
func DecideRequested(n *node.Node, offered *Fix) (first Decision) {
	for f := offered; f != nil; f = f.fallback {
		decision := judgeRequested(n, f)
		if decision.Fix != nil {
			return decision
		}
		if f == offered {
			first = decision
		}
	}
	return first
}

func judgeRequested(n *node.Node, f *Fix) Decision {
	judged := &Fix{Summary: f.Summary, Safety: Confirm, steps: f.steps}
	for _, e := range effectsOf(f) {
		judged.StopsTask = judged.StopsTask || e.Act&step.StopsTask != 0
		waived := waivedFor(n, e)
		for _, whole := range rules {
			for _, r := range whole.split() {
				verdict, why := r.judge(n, e)
				if verdict == never && r.protections&waived == 0 {
					return Decision{Refusal: why, Advice: text.Sentence(why) + " " + r.advice}
				}
				if verdict > unattended && !slices.Contains(judged.warnings, why) {
					judged.warnings = append(judged.warnings, why)
				}
			}
		}
	}
	return Decision{Fix: judged, Warnings: judged.warnings}
}

// split gives a rule for each protection, so that one does not hide another.
func (r rule) split() (parts []rule) {
	if r.protections == 0 {
		return []rule{r}
	}
	for rest := r.protections; rest != 0; rest &= rest - 1 {
		part := r
		part.protections, part.reliesOnAgent = rest&-rest, false
		parts = append(parts, part)
	}
	return parts
}

// waivedFor is the protections that do not forbid an effect which was asked for.
func waivedFor(n *node.Node, e step.Effect) node.Protection {
	a, waived := n.Alloc(e.AllocID), outweighed
	if a == nil {
		return waived
	}
	// Tasks are stopped before any other step, but what Nomad did not start is never signalled.
	if e.Act&step.StopsTask != 0 && a.Stoppable() {
		waived |= node.Alive
	}
	// Where no further look could show its tasks, its records may go, and nothing that a task uses.
	if e.Act&step.Destructive == step.DropsRecords && (n.Copied != "" || n.Protects(a.ID, node.Unread) == "") {
		waived |= node.MayBeAlive
	}
	return waived
}
