package processes

import (
	"github.com/statedoctor/statedoctor/internal/host/cgroups"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// findLimits looks at the cgroups of each task's first process: one whose PID is stored, or a container's.
func (t Table) findLimits(h *machine.Host, hints []machine.Hint) {
	stored := map[int]bool{}
	for _, hint := range hints {
		for _, p := range hint.Processes {
			stored[p.PID] = stored[p.PID] || p.Role == node.RoleTask
		}
	}
	var firsts []*proc
	for _, p := range t.procs {
		if parent := t.byPID[p.parent]; stored[p.pid] || parent != nil && (parent.shimOf != "" || parent.isConmon()) {
			firsts = append(firsts, p)
		}
	}
	machine.Each(len(firsts), func(i int) { firsts[i].limits = cgroups.Faults(h, firsts[i].cgroups, firsts[i].cores) })
}
