// Package doctor has the one loop that every repair follows: look, run the checks, plan, approve, apply
// under a journal, and look again. The hooks and the restart call it, and add only what is their own.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/pause"
	"github.com/statedoctor/statedoctor/repair"
)

// ErrAgentRunning is the refusal of work that needs a stopped agent.
var ErrAgentRunning = errors.New("the Nomad agent is running")

// Doctor examines and repairs one client.
type Doctor struct {
	*gather.Gatherer
	Agent *agent.Agent
	// Usual is how this command asks for a look. Each look sets its own access in a copy.
	Usual gather.Request
}

// Target is the client as package repair needs it, with no lock.
func (d *Doctor) Target() *repair.Target {
	t := &repair.Target{Layout: d.Layout, Host: d.Host}
	if progress := d.Usual.Progress; progress != nil {
		t.Progress = func(done, total int) { progress("repairing", done, total) }
	}
	return t
}

// lockPoll is the pause between two tries for the lock on state.db.
const lockPoll = 50 * time.Millisecond

// lock takes the exclusive lock on state.db, and returns nil if there is no such file. While
// something else has it, such as a scan, it tries again for up to wait.
func (d *Doctor) lock(ctx context.Context, wait time.Duration) (*boltstate.File, error) {
	for began := time.Now(); ; {
		file, err := boltstate.Open(d.Layout.StateDB, boltstate.Exclusive)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil, d.refuseAgent(ctx, false)
		case err == nil:
			// An agent may be holding a file that has since been replaced.
			if err = d.refuseAgent(ctx, true); err == nil {
				return file, nil
			}
			_ = file.Close()
		case errors.Is(err, boltstate.ErrLocked):
			err = fmt.Errorf("%w, or another statedoctor is: %s is locked", ErrAgentRunning, d.Layout.StateDB)
		default:
			return nil, err
		}
		if time.Since(began) >= wait || pause.For(ctx, lockPoll) != nil {
			return nil, err
		}
	}
}

// refuseAgent looks for the agent among the processes. With no lock to keep it
// out, one that is still on its way to opening state.db counts too.
func (d *Doctor) refuseAgent(ctx context.Context, locked bool) error {
	switch process, found, unseen := d.Agent.Process(ctx); {
	case found && (!locked || d.Agent.Owns(process)):
		return fmt.Errorf("%w: PID %d uses %s", ErrAgentRunning, process.PID, d.Layout.StateDir())
	case unseen != nil && !locked:
		return fmt.Errorf("there is no state.db to lock, and the processes cannot be read to see whether an agent is running: %w", unseen)
	}
	return nil
}
