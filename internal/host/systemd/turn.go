package systemd

import (
	"context"
	"errors"
	"time"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/pause"
)

// TakeTurn waits until no other hook works on the client with this state directory. systemd does not
// see to that for one in the background. The lock is on the directory itself, so nothing is written.
// It tries once even if ctx has ended, and fails only if another hook has the turn.
func TakeTurn(ctx context.Context, stateDir string) (release func(), err error) {
	for {
		release, err := fsutil.LockDir(stateDir)
		if err == nil {
			return release, nil
		} else if !errors.Is(err, fsutil.ErrLocked) {
			return func() {}, nil // No other hook can have it either.
		}
		if err := pause.For(ctx, 10*time.Millisecond); err != nil {
			return func() {}, err
		}
	}
}
