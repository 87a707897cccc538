package processes

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// StopGrace is how long a process has to end after each signal.
const StopGrace = 5 * time.Second

// Stop ends a strongly identified process: TERM, up to 5 s, then KILL. If its PID
// has passed to another process it has ended already, and nothing is signalled.
func Stop(ctx context.Context, h *machine.Host, p node.Process) error {
	if !p.Strong || p.PID <= 1 || p.PID == os.Getpid() {
		return fmt.Errorf("refusing to signal process %d (%q): it is not known to be Nomad's to stop", p.PID, p.Comm)
	}
	if !h.Live() {
		return machine.ErrUnavailable
	}
	// The handle is a pidfd where the kernel has them. Taken before the identity is
	// checked, it cannot reach a later holder of the PID.
	handle, err := os.FindProcess(p.PID)
	if err != nil {
		return err
	}
	defer func() { _ = handle.Release() }()
	ended := func() (bool, error) {
		now, err := readProc(h, p.PID)
		return err == nil && (now == nil || now.startTicks != p.StartTicks), err
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		if done, err := ended(); done || err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return fmt.Errorf("stop process %d: %w", p.PID, err)
		}
		if err := handle.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
			return fmt.Errorf("signal process %d: %w", p.PID, err)
		}
		if err = machine.Poll(ctx, StopGrace, ended); err == nil {
			return nil
		}
	}
	return fmt.Errorf("process %d (%q) is still there after SIGKILL: %w", p.PID, p.Comm, err)
}
