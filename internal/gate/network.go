package gate

import (
	"slices"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// unplugs are the acts that take an allocation's network apart.
const unplugs = step.RemovesNetwork | step.RemovesContainer

// racesAgent reports whether an effect takes away what a running agent may use or set up at any moment:
// a task, something that it has yet to record, or the network of an allocation that it has not abandoned.
func racesAgent(n *node.Node, e step.Effect) bool {
	a := n.Alloc(e.AllocID)
	return e.Act&(step.StopsTask|step.RemovesStray) != 0 || e.Act&unplugs != 0 && a != nil && !a.Abandoned()
}

// afterStops leaves out of an effect what the fix makes harmless by first stopping every task of the
// allocation. Processes and containers go in the earliest phases, and a fix ends at its first failure.
func afterStops(n *node.Node, f *Fix, e step.Effect) step.Effect {
	a := n.Alloc(e.AllocID)
	if e.Act&step.StopsTask == 0 || a == nil || a.BlindSpot() != "" {
		return e
	}
	processes, containers := a.TaskProcesses(""), a.TaskContainers("")
	for _, s := range f.steps {
		switch s := s.(type) {
		case step.StopProcess:
			processes = slices.DeleteFunc(processes, func(p node.Process) bool { return p == s.Process })
		case step.RemoveContainer:
			if s.Stop && s.Container.AllocID == a.ID {
				containers = slices.DeleteFunc(containers, func(c node.Container) bool { return c.ID == s.Container.ID })
				processes = slices.DeleteFunc(processes, func(p node.Process) bool { return p.Strong && p.Task == s.Container.Task })
			}
		}
	}
	if len(processes)+len(containers) == 0 {
		e.Act &^= unplugs
	}
	return e
}
