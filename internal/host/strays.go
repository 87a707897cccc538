package host

import (
	"context"
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/node"
)

// EndStrays ends these processes of an allocation with all their kin, and looks again until none is left.
// It signals nothing that is akin to another executor, whenever that has started.
func (h *Host) EndStrays(ctx context.Context, allocID string, roots []node.Process) error {
	type identity struct {
		pid   int
		ticks uint64
	}
	doomed := map[identity]bool{}
	for _, p := range roots {
		doomed[identity{p.PID, p.StartTicks}] = true
	}
	isDoomed := func(p node.Process) bool { return doomed[identity{p.PID, p.StartTicks}] }
	// A process that has ended still ties together what it has started meanwhile.
	var ended []node.Process
	for round := 0; ; round++ {
		seen, err := h.processesOf(ctx, allocID)
		if err != nil {
			return err
		}
		spared := node.Kin(seen, func(p node.Process) bool { return p.Lineage.Shared || p.Role == node.RoleExecutor && !isDoomed(p) }, nil)
		kin := node.Kin(slices.Concat(seen, ended), isDoomed, spared)
		// A copy that is asked to end may clear up after itself, and so kill the PID or unlink the socket of the run beside it.
		stop := h.StopProcess
		if slices.ContainsFunc(seen, func(p node.Process) bool {
			return p.Role == node.RoleExecutor && spared[p.PID] && p.Task == roots[0].Task
		}) {
			stop = h.killProcess
		}
		left := slices.DeleteFunc(seen, func(p node.Process) bool { return !kin[p.PID] || !p.Strong || p.By == node.ByContainer })
		if round == 0 {
			// A log helper that has no file open is known only by its stored socket.
			for _, p := range roots {
				if !kin[p.PID] && (p.Role == node.RoleLogShipper || p.Role == node.RoleDockerLogger) {
					left = append(left, p)
				}
			}
		}
		if len(left) == 0 {
			return nil
		}
		if round == maxStopRounds {
			return fmt.Errorf("process %d (%q) is still running", left[0].PID, left[0].Comm)
		}
		for _, p := range left {
			doomed[identity{p.PID, p.StartTicks}] = true
			// An executor that is asked to end, or whose task ends, may kill all in the cgroup, which the owned run shares.
			if p.Role == node.RoleExecutor {
				if err := h.killProcess(ctx, p); err != nil {
					return err
				}
			}
		}
		if err := stopAll(ctx, left, stop); err != nil {
			return err
		}
		ended = append(ended, left...)
	}
}

func (h *Host) killProcess(ctx context.Context, p node.Process) error {
	return processes.Kill(ctx, &h.Host, p)
}
