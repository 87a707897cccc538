package gate

import (
	"slices"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// dismantlesNetwork are the acts that take an allocation's network apart.
const dismantlesNetwork = step.RemovesNetwork | step.RemovesContainer

// racesAgent reports whether an effect needs a stopped agent, because a running one may be using or setting up what it
// removes: a task, something that the agent has yet to record, or the network of an allocation that is not Abandoned.
func racesAgent(n *node.Node, e step.Effect) bool {
	a := n.Alloc(e.AllocID)
	return e.Act&(step.StopsTask|step.RemovesStray) != 0 || e.Act&dismantlesNetwork != 0 && a != nil && !a.Abandoned()
}

// afterStops drops the removal of the network from an effect if the same fix first stops every task of the allocation.
// That is sound because processes and containers go in the earliest phases, and a fix ends at its first failure.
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
		e.Act &^= dismantlesNetwork
	}
	return e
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

func actsOf(f *Fix) (acts step.Act) {
	for _, s := range f.steps {
		for _, e := range s.Effects() {
			acts |= e.Act
		}
	}
	return acts
}
