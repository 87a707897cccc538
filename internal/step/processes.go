package step

import (
	"context"
	"fmt"
	"slices"
	"strings"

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

// ResumeProcess lets an executor go on that a signal has suspended.
type ResumeProcess struct {
	final
	Process node.Process `json:"process"`
}

var _ = declare[ResumeProcess]("resume-process", agentMayRun)

func (s ResumeProcess) String() string {
	return fmt.Sprintf("resume process %d (%s)", s.Process.PID, s.Process.Comm)
}

func (ResumeProcess) Phase() Phase        { return phaseProcesses }
func (s ResumeProcess) Effects() []Effect { return effect(Resumes, s.Process.AllocID) }

func (s ResumeProcess) Apply(ctx context.Context, env *Env) error {
	return env.Host.ResumeProcess(ctx, s.Process)
}

// EndStrays ends processes and containers of one task that the agent does not manage, so the agent may keep running.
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
