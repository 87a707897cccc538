package gate

import (
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// waivable are the protections that only keep an allocation's work or results. They
// become warnings when an operator names the allocation. The others still refuse.
const waivable = node.Disconnected | node.Unfinished | node.MayBeWanted | node.UnsentResult |
	node.UncollectedResult | node.UndoneWork | node.PoststopOwed | node.PoststopNetwork | node.CSIMount | node.AwaitedDisk | node.ConsulToken

// applyRulesToRequest is applyRules for refetch and forget. It warns of every protection, and not only of each rule's first.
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
	a, waived := n.Alloc(e.AllocID), waivable
	if a == nil {
		return waived
	}
	// Tasks are stopped before any other step, but what Nomad did not start is never signalled.
	if e.Act&step.StopsTask != 0 && a.Stoppable() {
		waived |= node.Alive
	}
	// If its tasks can never be seen from here, its records may be removed, but nothing that a task could be using.
	if e.Act&step.Destructive == step.DropsRecords && (n.Copied != "" || n.Protects(a.ID, node.Unread) == "") {
		waived |= node.MayBeAlive
	}
	return waived
}
