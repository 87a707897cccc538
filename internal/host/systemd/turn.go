package systemd

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"
)

// TakeTurn waits until no other hook works on the client with this state directory. systemd does not
// see to that for one in the background. The lock is on the directory itself, so nothing is written.
// It tries once even if ctx has ended, and fails only if another hook has the turn.
func TakeTurn(ctx context.Context, stateDir string) (release func(), err error) {
	dir, err := os.Open(stateDir)
	if err != nil {
		return func() {}, nil //nolint:nilerr // no other hook can have it either
	}
	release = func() { _ = dir.Close() }
	for errors.Is(lock(dir), syscall.EWOULDBLOCK) {
		select {
		case <-ctx.Done():
			release()
			return func() {}, context.Cause(ctx)
		case <-time.After(10 * time.Millisecond):
		}
	}
	return release, nil
}
