package step

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// EndStrays ends what nothing owns of one task. The agent has no hold on any of it, and so may be running.
type EndStrays struct {
	final
	AllocID string `json:"alloc_id"`
	Task    string `json:"task"`
	// Roots are ended with their kin, whichever those are when it runs, so that an approval holds for a task that keeps forking.
	Roots      []node.Process   `json:"roots,omitempty"`
	Containers []node.Container `json:"containers,omitempty"`
	// StopsTask says that more than helpers and exited containers are among them.
	StopsTask bool `json:"stops_task,omitempty"`
}

var _ = declare[EndStrays]("end-strays", agentMayRun)

// End is the step that ends a task's strays.
func End(allocID, task string, strays node.Strays) List {
	s := EndStrays{AllocID: allocID, Task: task, Roots: strays.Roots(), Containers: strays.Containers}
	s.StopsTask = slices.ContainsFunc(strays.Processes, func(p node.Process) bool { return p.Role == node.RoleTask }) ||
		slices.ContainsFunc(strays.Containers, func(c node.Container) bool { return c.Running })
	return List{s}
}

func (s EndStrays) String() string {
	var actions []string
	for _, p := range s.Roots {
		actions = append(actions, fmt.Sprintf("stop process %d (%s) and all that it started", p.PID, p.Comm))
	}
	for _, c := range s.Containers {
		actions = append(actions, "remove container "+c.Name)
	}
	return strings.Join(actions, "; ")
}

func (EndStrays) Phase() Phase { return phaseProcesses }

func (s EndStrays) Effects() []Effect {
	if s.StopsTask {
		return effect(StopsStrayTask, s.AllocID)
	}
	return effect(EndsStrayHelper, s.AllocID)
}

func (s EndStrays) Apply(ctx context.Context, env *Env) error {
	for _, c := range s.Containers {
		if err := env.Host.RemoveContainer(ctx, c, c.Running); err != nil {
			return err
		}
	}
	if len(s.Roots) == 0 {
		return nil
	}
	return env.Host.EndStrays(ctx, s.AllocID, s.Roots)
}
