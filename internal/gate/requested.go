package gate

import (
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// outweighed are the protections that only keep an allocation's work or results. They
// become warnings when an operator names the allocation. The others still refuse.
const outweighed = node.Disconnected | node.Unfinished | node.MayBeWanted | node.UnsentResult |
	node.UncollectedResult | node.UndoneWork | node.PoststopOwed | node.PoststopNetwork | node.CSIMount | node.AwaitedDisk | node.ConsulToken

// applyRulesToRequest gives every warning, where a check's fix gets the first of each rule.
func (v *verdict) applyRulesToRequest(n *node.Node, e step.Effect) {
	waived := waivedFor(n, e)
	for _, r := range rules {
		// Each protection is judged by itself, so that one does not hide another.
		for protection := range bits(r.protections &^ met(e)) {
			needs, why := rule{acts: r.acts, protections: protection, needs: r.needs}.judge(n, e)
			if protection&waived != 0 {
				needs = min(needs, confirmed)
			}
			v.note(needs, why, r.advice)
		}
	}
}

// met is the protections that the fix itself takes care of.
func met(e step.Effect) node.Protection {
	if e.Act&step.LogsOut != 0 {
		return node.ConsulToken
	}
	return 0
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
