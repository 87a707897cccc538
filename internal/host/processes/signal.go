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

// StopGrace is how long a process has to obey each signal.
const StopGrace = 5 * time.Second

// Stop ends a strongly identified process: TERM, up to 5 s, then KILL. If its PID
// has passed to another process it has ended already, and nothing is signalled.
func Stop(ctx context.Context, h *machine.Host, p node.Process) error {
	return stop(ctx, h, p, StopGrace)
}

func stop(ctx context.Context, h *machine.Host, p node.Process, grace time.Duration) error {
	return signalUntil(ctx, h, p, grace, func(*proc) bool { return false }, syscall.SIGTERM, syscall.SIGKILL)
}

// Kill is Stop with no TERM.
func Kill(ctx context.Context, h *machine.Host, p node.Process) error {
	return signalUntil(ctx, h, p, StopGrace, func(*proc) bool { return false }, syscall.SIGKILL)
}

// Resume sends CONT to a strongly identified process, if it is still there and still suspended.
func Resume(ctx context.Context, h *machine.Host, p node.Process) error {
	return signalUntil(ctx, h, p, StopGrace, func(now *proc) bool { return !now.suspended }, sigCont)
}

// signalUntil sends each signal in turn, until the process has ended or obeyed.
func signalUntil(ctx context.Context, h *machine.Host, p node.Process, grace time.Duration, obeyed func(*proc) bool, signals ...syscall.Signal) error {
	if !p.Strong || p.PID <= 1 || p.PID == os.Getpid() {
		return fmt.Errorf("refusing to signal process %d (%q): it is not known to be Nomad's", p.PID, p.Comm)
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
	over := func() (bool, error) {
		now, err := readProc(h, p.PID)
		return err == nil && (now == nil || now.startTicks != p.StartTicks || obeyed(now)), err
	}
	for _, signal := range signals {
		if done, err := over(); done || err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return fmt.Errorf("signal process %d: %w", p.PID, err)
		}
		if err := handle.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
			return fmt.Errorf("signal process %d: %w", p.PID, err)
		}
		if err = machine.Poll(ctx, grace, over); err == nil {
			return nil
		}
	}
	return fmt.Errorf("process %d (%q) did not obey signal %d: %w", p.PID, p.Comm, signals[len(signals)-1], err)
}
