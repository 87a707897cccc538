package step

import (
	"context"

	"github.com/statedoctor/statedoctor/internal/node"
)

// StopTasks ends the processes of an allocation's tasks, whichever they are when it runs.
// It names no PID, so that an approval holds for a task that keeps starting new processes.
type StopTasks struct {
	final
	AllocID string `json:"alloc_id"`
	// Containers are stopped at the same time, and before the helpers that ship their logs.
	Containers []node.Container `json:"containers,omitempty"`
}

var _ = declare[StopTasks]("stop-tasks", agentStopped)

func (s StopTasks) String() string {
	return "stop its tasks' processes, with SIGTERM and after 5s SIGKILL"
}
func (StopTasks) Phase() Phase        { return phaseProcesses }
func (s StopTasks) Effects() []Effect { return effect(StopsTask, s.AllocID) }

func (s StopTasks) Apply(ctx context.Context, env *Env) error {
	return env.Host.StopTasks(ctx, s.AllocID, s.Containers)
}
