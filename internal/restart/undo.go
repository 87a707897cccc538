package restart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
)

// Undoing says which run to revert, and how to ask.
type Undoing struct {
	// ID is empty for the latest run.
	ID    string
	Force bool
	// Approve sees the plan and says whether to go on. restarts names the unit, if a yes restarts it.
	Approve func(ctx context.Context, planned result.Undo, restarts string) bool
}

// undo is one in progress.
type undo struct {
	*command
	which Undoing
	out   result.Undo
}

// Undo reverts a run. One that was made beside the agent is undone there too; any other needs the agent stopped.
func Undo(ctx context.Context, d *doctor.Doctor, repair doctor.Options, o Options, which Undoing) (result.Undo, error) {
	u := &undo{command: begin(ctx, d, repair, o), which: which}
	defer u.Finish() //nolint:errcheck // its own run has at most a token
	u.out.Agent = u.Next.Agent
	err := u.carryOut(ctx)
	u.out.Restart = u.restarted
	return u.out, err
}

func (u *undo) carryOut(ctx context.Context) (err error) {
	// Whether the agent is in the way is known before anything else is.
	forced, err := u.Target().PlanUndo(u.which.ID, true)
	if err != nil {
		return err
	}
	state := u.Next.Agent.State
	agentInTheWay := forced.NeedsStop && state == node.StateRunning
	switch {
	case forced.NeedsStop && state == node.StateStarting:
		return u.errStarting()
	case agentInTheWay && !u.mayRestart() && !u.DryRun:
		return errAgentRuns(forced.Run)
	}
	if u.out.Plan, err = u.Target().PlanUndo(forced.Run, u.which.Force); err != nil {
		return err
	}
	switch {
	case agentInTheWay && u.mayRestart():
		return u.besideAgent(ctx)
	case agentInTheWay:
		u.out.Notes = []string{"It needs a stopped agent. Add --restart to have it stopped for a few seconds."}
		return nil
	case forced.NeedsStop && u.Live && !u.DryRun:
		return errors.New("run " + forced.Run + " can be undone only under the lock on state.db, which --live does not take")
	case forced.NeedsStop && state == node.StateCrashLoop && !u.Next.Agent.GaveUp && !u.Live:
		return u.inCrashLoop(ctx)
	case u.DryRun:
		return nil
	case !forced.NeedsStop:
		return u.askAndRevert(ctx)
	}
	return u.whileDown(ctx)
}

func errAgentRuns(run string) error {
	return fmt.Errorf("%w, and run %s can be undone only while it is stopped; add --restart to have it stopped and started again", doctor.ErrAgentRunning, run)
}

func (u *undo) askAndRevert(ctx context.Context) error {
	if u.Asks && u.heartbeat != nil {
		// The heartbeat needs the node's credentials, and a server.
		if err := u.Look(ctx); err != nil {
			return err
		}
		u.out.Notes = append(u.out.Notes, u.beforeQuestion(ctx)...)
	}
	if !u.which.Approve(ctx, u.out, "") {
		return nil
	}
	return u.revert(ctx)
}

func (u *undo) revert(ctx context.Context) (err error) {
	u.out.Undone, err = u.Undo(ctx, u.out.Plan.Run, u.which.Force)
	return err
}

// inCrashLoop asks first, since the agent may yet come up by itself.
func (u *undo) inCrashLoop(ctx context.Context) error {
	return u.askAndRestart(ctx, func() (err error) {
		u.inspection, err = u.Unit.Inspect(ctx)
		u.out.Notes = u.crashLoopNotes("stops")
		return err
	})
}

// whileDown starts the unit only with --restart, and only once the run is undone.
func (u *undo) whileDown(ctx context.Context) (err error) {
	if u.Restart {
		if err := u.prepareToStart(ctx); err != nil {
			return err
		}
		u.out.Notes = u.notes
	}
	err = u.underLock(ctx, waitForScan, nil, func() error { return u.askAndRevert(ctx) })
	if u.out.Undone == nil || !u.Restart {
		return err
	}
	return errors.Join(err, u.start(ctx, time.Now()))
}

func (u *undo) besideAgent(ctx context.Context) error {
	u.Next.Access = gather.Beside
	return u.askAndRestart(ctx, func() error {
		if err := u.Look(ctx); err != nil {
			return err
		}
		u.stopped = asStopped(u.Last, u.isOnlyServer())
		err := u.judgeRestart(ctx, nil)
		u.out.Notes = append(slices.Clone(u.inspection.Warnings), restartNote(u.inspection.Name, u.Last.Node))
		return err
	})
}

// askAndRestart asks before it stops the unit. judge returns why that must not be done, and is called again after the answer.
func (u *undo) askAndRestart(ctx context.Context, judge func() error) error {
	u.Policy.Restarts = true
	if err := judge(); err != nil || u.DryRun || !u.which.Approve(ctx, u.out, u.inspection.Name) {
		return err
	}
	if u.Asks {
		if err := judge(); err != nil {
			return err
		}
	}
	return u.withBriefStop(ctx, u.revert)
}
