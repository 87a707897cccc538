package cni

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/statedoctor/statedoctor/internal/host/machine"
)

// lockReservations takes host-local's lock on dir, creating the lock file as host-local would.
func lockReservations(ctx context.Context, dir string) (unlock func(), err error) {
	const maxWait = 10 * time.Second
	file, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_RDONLY|os.O_CREATE|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o640)
	if err != nil {
		return nil, err
	}
	err = machine.Poll(ctx, maxWait, func() (bool, error) {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if errors.Is(err, unix.EWOULDBLOCK) || errors.Is(err, unix.EINTR) {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("wait for the lock on %s: %w", file.Name(), err)
	}
	return func() { file.Close() }, nil
}
