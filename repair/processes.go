package repair

import (
	"context"
	"fmt"

	"github.com/statedoctor/statedoctor/internal/host"
)

// RemoveContainers removes pause containers and exited ones. A task container
// that turns out to be running is refused.
func RemoveContainers(containers []host.Container) Steps {
	var steps Steps
	for _, c := range containers {
		steps = append(steps, removeContainer{Container: c})
	}
	return steps
}

// Stop returns a fix that ends processes and containers, and then takes the
// other steps. A process that Nomad did not start is never signalled.
func Stop(summary string, processes []host.Process, containers []host.Container, then ...Steps) *Fix {
	fix := New(summary, then...)
	var steps Steps
	for _, p := range processes {
		// A container's own processes end with it.
		if p.Strong && p.Role != host.RolePause && p.By != host.ByContainer {
			steps = append(steps, stopProcess{p})
			fix.StopsTask = fix.StopsTask || p.Role == host.RoleTask
		}
	}
	for _, c := range containers {
		steps = append(steps, removeContainer{c, true})
		fix.StopsTask = true
	}
	fix.steps = append(steps, fix.steps...)
	return fix
}

type stopProcess struct{ host.Process }

func (s stopProcess) String() string { return fmt.Sprintf("stop process %d (%s)", s.PID, s.Comm) }
func (stopProcess) phase() phase     { return phaseProcesses }

func (stopProcess) prepare(*Run) (change, error) { return change{Kind: kindFinal}, nil }

func (s stopProcess) apply(ctx context.Context, r *Run, _ change) error {
	return r.Host.StopProcess(ctx, s.Process)
}

type removeContainer struct {
	host.Container
	stop bool
}

func (s removeContainer) String() string { return "remove container " + s.Name }
func (removeContainer) phase() phase     { return phaseContainers }

func (removeContainer) prepare(*Run) (change, error) { return change{Kind: kindFinal}, nil }

func (s removeContainer) apply(ctx context.Context, r *Run, _ change) error {
	return r.Host.RemoveContainer(ctx, s.Container, s.stop)
}
