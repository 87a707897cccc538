package processes

import (
	"slices"

	"github.com/statedoctor/statedoctor/internal/node"
)

// doubtInherited weakens the ties to an allocation whose task has started the
// agent, the container engine or the operator's own session. Those hand the
// task's environment and cgroup down to all that they start, other allocations
// included, so these no longer show what Nomad started for it.
func (t Table) doubtInherited() {
	supervised := map[string]bool{}
	for _, p := range t.procs {
		for _, tie := range p.ties {
			if p.role == node.RoleExecutor && tie.firstHand() || tie.allocID == p.contained {
				supervised[tie.allocID] = true
			}
		}
	}
	spread := map[string]bool{}
	for _, p := range t.procs {
		// Under an executor or in a container, any of these may be the task itself.
		shared := p.agent != nil || p.runtime || t.isObserver(p)
		for _, tie := range p.ties {
			if tie.strong && !tie.firstHand() && (isHelper(p.role) || shared && !supervised[tie.allocID]) {
				spread[tie.allocID] = true
			}
		}
	}
	for _, p := range t.procs {
		for i, tie := range p.ties {
			if spread[tie.allocID] && !tie.firstHand() && tie.allocID != p.contained && !t.isExecutorOf(p.parent, tie.allocID) {
				p.ties[i].strong = false
			}
		}
	}
}

// firstHand reports whether the clue is one that no child inherits.
func (t tie) firstHand() bool { return t.by == node.ByCommand || t.by == node.BySocket }

func (t Table) isExecutorOf(pid int, allocID string) bool {
	p := t.byPID[pid]
	return p != nil && p.role == node.RoleExecutor &&
		slices.ContainsFunc(p.ties, func(t tie) bool { return t.allocID == allocID && t.firstHand() })
}
