package systemd

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/statedoctor/statedoctor/internal/fsutil"
)

// Pause is a stop that systemd is certain to follow with a start.
type Pause struct {
	unit string
	lock *os.File
}

// NewPause prepares to stop a unit. It leaves a transient service with systemd
// that waits for a lock which this process holds, and then starts the unit. The
// kernel frees the lock however the process ends, so not even SIGKILL keeps the unit down.
func NewPause(ctx context.Context, unit string) (*Pause, error) {
	if err := os.MkdirAll(fsutil.RunDir, 0o700); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(fsutil.RunDir, unit+".lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := lock(f); err != nil {
		return nil, errors.Join(fmt.Errorf("another statedoctor is restarting %s: %w", unit, err), f.Close())
	}
	if _, err := run(command(ctx, "systemd-run", "--quiet", "--collect", "--description=Start "+unit+" again after a statedoctor repair",
		"flock", f.Name(), "systemctl", "start", "--no-block", "--", unit)); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &Pause{unit: unit, lock: f}, nil
}

// Stop stops the unit, and waits until it has.
func (p *Pause) Stop(ctx context.Context) error {
	cmd := command(ctx, "systemctl", "stop", "--", p.unit)
	// With the lock, systemctl holds the start back until after the stop, even if this process dies now.
	cmd.ExtraFiles = []*os.File{p.lock}
	_, err := run(cmd)
	return err
}

// End lets go of the lock, upon which systemd starts the unit unless it has been started.
func (p *Pause) End() { _ = p.lock.Close() }

// Start has systemd start a unit, and does not wait for that.
func Start(ctx context.Context, unit string) error {
	// An earlier crash loop, or a few repairs in a row, must not make systemd refuse this start.
	// It fails for a unit that systemd has unloaded, which has nothing to reset.
	_, _ = run(command(ctx, "systemctl", "reset-failed", "--", unit))
	_, err := run(command(ctx, "systemctl", "start", "--no-block", "--", unit))
	return err
}

// Reload has systemd read its unit files again. It restarts nothing.
func Reload(ctx context.Context) error {
	_, err := run(command(ctx, "systemctl", "daemon-reload"))
	return err
}
