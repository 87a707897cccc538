package host

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sourcegraph/conc/iter"
	"github.com/sourcegraph/conc/pool"

	"github.com/statedoctor/statedoctor/internal/host/containers"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// maxStopRounds bounds the chase of a task that starts new processes as it is stopped.
const maxStopRounds = 5

// StopTasks ends an allocation's tasks, and these containers of theirs. Each may take seconds to end, so all are signalled at once.
func (h *Host) StopTasks(ctx context.Context, allocID string, running []node.Container) error {
	stops := pool.New().WithErrors()
	for _, c := range running {
		stops.Go(func() error { return containers.Stop(ctx, &h.Host, c) })
	}
	stops.Go(func() error { return h.stopProcesses(ctx, allocID) })
	return stops.Wait()
}

// stopProcesses ends every process of an allocation's tasks that is not in a container,
// and looks again until none is left. It fails if one remains that Nomad did not start.
func (h *Host) stopProcesses(ctx context.Context, allocID string) error {
	for round := 0; ; round++ {
		seen, err := h.processesOf(ctx, allocID)
		if err != nil {
			return err
		}
		left := slices.DeleteFunc(seen, func(p node.Process) bool { return p.Role != node.RoleTask || p.By == node.ByContainer })
		if len(left) == 0 {
			return nil
		}
		if round == maxStopRounds {
			return fmt.Errorf("process %d (%q) is still running", left[0].PID, left[0].Comm)
		}
		if err := stopAll(ctx, left, h.StopProcess); err != nil {
			return err
		}
	}
}

// processesOf looks at an allocation's processes afresh.
func (h *Host) processesOf(ctx context.Context, allocID string) ([]node.Process, error) {
	// Only these tie a process to its allocation. The others include a search of every chroot.
	needed := slices.DeleteFunc(slices.Clone(sources), func(s source) bool {
		return !slices.Contains([]string{"docker", "namespaces", "podman", "processes"}, s.name)
	})
	ctx, cancel := context.WithTimeout(ctx, machine.RecheckTimeout)
	defer cancel()
	seen := h.observe(ctx, []machine.Hint{{AllocID: allocID, TasksUnknown: true}}, needed)
	if !seen.Sources.Processes.Known() {
		return nil, fmt.Errorf("the processes cannot be read: %s", seen.Sources.Processes.Detail)
	}
	return slices.DeleteFunc(seen.Processes, func(p node.Process) bool { return p.AllocID != allocID }), nil
}

func stopAll(ctx context.Context, list []node.Process, stop func(context.Context, node.Process) error) error {
	atOnce := iter.Mapper[node.Process, error]{MaxGoroutines: min(len(list), 256)}
	return errors.Join(atOnce.Map(list, func(p *node.Process) error { return stop(ctx, *p) })...)
}
