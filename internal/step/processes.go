package step

import (
	"context"
	"fmt"

	"github.com/statedoctor/statedoctor/internal/node"
)

// Stop ends processes and running containers. A process that Nomad did not start
// is never signalled, and a container's own processes end with it.
func Stop(processes []node.Process, containers []node.Container) List {
	return stop(processes, containers, false)
}

// StopStrays is Stop for what no record owns.
func StopStrays(processes []node.Process, containers []node.Container) List {
	return stop(processes, containers, true)
}

func stop(processes []node.Process, containers []node.Container, stray bool) List {
	var steps List
	for _, p := range processes {
		if p.Strong && p.Role != node.RolePause && p.By != node.ByContainer {
			steps = append(steps, StopProcess{Process: p, Stray: stray})
		}
	}
	for _, c := range containers {
		steps = append(steps, RemoveContainer{Container: c, Stop: true, Stray: stray})
	}
	return steps
}

// RemoveContainers removes pause containers and exited ones.
func RemoveContainers(containers []node.Container, stray bool) List {
	var steps List
	for _, c := range containers {
		steps = append(steps, RemoveContainer{Container: c, Stray: stray})
	}
	return steps
}

// StopProcess ends a task's process or one of its helpers.
type StopProcess struct {
	final
	Process node.Process `json:"process"`
	Stray   bool         `json:"stray,omitempty"`
}

var _ = declare[StopProcess]("stop-process", agentStopped)

func (s StopProcess) String() string {
	return fmt.Sprintf("stop process %d (%s)", s.Process.PID, s.Process.Comm)
}

func (StopProcess) Phase() Phase { return phaseProcesses }

func (s StopProcess) Effects() []Effect {
	act := EndsHelper
	if s.Process.Role == node.RoleTask {
		act = StopsTask
	}
	return effect(act|strayAct(s.Stray), s.Process.AllocID)
}

func (s StopProcess) Apply(ctx context.Context, env *Env) error {
	return env.Host.StopProcess(ctx, s.Process)
}

// RemoveContainer removes a container. A task's that turns out to be running is
// refused, unless Stop is set.
type RemoveContainer struct {
	final
	Container node.Container `json:"container"`
	Stop      bool           `json:"stop,omitempty"`
	Stray     bool           `json:"stray,omitempty"`
}

var _ = declare[RemoveContainer]("remove-container", agentMayRun)

func (s RemoveContainer) String() string { return "remove container " + s.Container.Name }
func (RemoveContainer) Phase() Phase     { return phaseContainers }

func (s RemoveContainer) Effects() []Effect {
	act := RemovesContainer
	if s.Stop {
		act = StopsTask
	} else if s.Container.Pause {
		act = RemovesNetwork
	}
	return effect(act|strayAct(s.Stray), s.Container.AllocID)
}

func (s RemoveContainer) Apply(ctx context.Context, env *Env) error {
	return env.Host.RemoveContainer(ctx, s.Container, s.Stop)
}

func strayAct(stray bool) Act {
	if stray {
		return RemovesStray
	}
	return 0
}
