package doctor

import (
	"context"
	"errors"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/repair"
)

// beside returns a target that leaves state.db to the agent.
func (d *Doctor) beside() (*repair.Target, error) {
	return &repair.Target{Layout: d.Layout, Host: d.Host, Progress: d.Counter("repairing")}, nil
}

// Undo reverts a run; see repair.Target.Undo. One that was made beside the agent can be undone there too.
func (d *Doctor) Undo(ctx context.Context, id string, force bool) (*result.Undone, error) {
	target, held := d.hold()
	if held == nil {
		defer d.release(target)
		return target.Undo(ctx, id, force)
	}
	if exists, _ := fsutil.Exists(d.Layout.StateDB); !exists || !errors.Is(held, ErrAgentRunning) {
		return nil, held
	}
	undone, err := target.Undo(ctx, id, force)
	if runs, _ := target.Runs(); errors.Is(err, boltstate.ErrLocked) || len(runs) == 0 {
		return nil, held
	}
	return undone, err
}
