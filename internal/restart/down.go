package restart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/text"
)

// This file repairs a node whose agent is not up: it keeps dying, or has stopped.

// repairCrashLoop is for a unit that systemd keeps starting.
func (c *command) repairCrashLoop(ctx context.Context) error {
	found, err := c.Peek(ctx)
	if err == nil {
		err = c.Use(found)
	}
	if err != nil || len(c.Plan()) == 0 {
		return err
	}
	if c.inspection, err = c.Unit.Inspect(ctx); err != nil && !c.Restart {
		// The lock keeps each new agent out, and systemd goes on starting them.
		c.notes = []string{"The unit is not stopped for the repair: " + err.Error() + "."}
		return c.repairUnderLock(ctx, waitForPrestart)
	} else if err != nil {
		return err
	}
	c.Policy.Restarts = true
	if !slices.ContainsFunc(found.Findings, checks.Start{Node: found.Node}.StopsAgent) {
		return c.askAndThenStop(ctx)
	}
	// An agent that cannot start loses nothing by staying stopped, and the heartbeat can then be kept during the question.
	if c.notes = c.crashLoopNotes("stops"); c.DryRun {
		return nil
	}
	c.notes, c.Next.Starting = c.crashLoopNotes("has stopped"), true
	return c.whileStopped(ctx, func() error { return c.repairUnderLock(ctx, waitForPrestart) })
}

// askAndThenStop is for an agent that may yet come up by itself, which no question must prevent.
func (c *command) askAndThenStop(ctx context.Context) error {
	c.notes, c.Last.Restarts = c.crashLoopNotes("stops"), c.inspection.Name
	approved, err := c.Run(ctx, doctor.Stage{
		Later: func(result.Repair) bool { return true },
		// Each fix is proved again under the lock.
		Look: func(context.Context, []result.Repair) error { return nil },
	})
	if err != nil || len(approved) == 0 {
		return err
	}
	if c.notes = nil; c.Asks {
		c.Next.Agent = c.Unit.Status(ctx)
	}
	switch c.Next.Agent.State {
	case node.StateCrashLoop:
		return c.restartFor(ctx, approved)
	case node.StateRunning:
		return c.repairRunning(ctx)
	}
	return fmt.Errorf("nothing was changed, since the agent is %s now; try again", c.Next.Agent.State)
}

func (c *command) crashLoopNotes(stops string) []string {
	note := fmt.Sprintf("The agent is not staying up, so statedoctor %s %s for the repair, and starts it again afterwards.", stops, c.inspection.Name)
	return append(slices.Clone(c.inspection.Warnings), note)
}

// repairStopped starts the unit after a repair if --restart says so, or if systemd has given up on it.
func (c *command) repairStopped(ctx context.Context) error {
	if c.Restart || c.Next.Agent.GaveUp {
		if err := c.prepareToStart(ctx); err != nil && c.Restart {
			return err
		} else if err != nil {
			c.notes = []string{"The unit will not be started after the repair: " + err.Error() + "."}
		}
	}
	c.Next.Starting = c.Policy.Restarts && c.Next.Agent.GaveUp
	err := c.repairUnderLock(ctx, waitForScan)
	switch {
	case c.DryRun && err == nil && c.Node().Live, errors.Is(err, doctor.ErrAgentRunning) && c.Last == nil && c.mayBeAgent(ctx):
		c.Next.Agent.State, c.Next.Starting, c.notes = "", false, nil
		return c.repairRunning(ctx)
	case !c.Policy.Restarts || c.DryRun || c.Last == nil:
		return err
	}
	// Nobody has asked for a start if the answer was no.
	if run, _ := c.Finish(); run == "" && (c.Declined || err != nil || len(c.Done) == 0) {
		return err
	}
	// Without --restart, tasks that are safe while the agent stays down are not put at risk.
	if harm := startWouldGoWrong(result.Of(c.Node()), nil); harm != nil && !c.Restart {
		start := text.Command("systemctl", "start", c.inspection.Name)
		c.Last.Notes = []string{fmt.Sprintf("%s is left stopped, since %s When you are ready, run `%s`.", c.inspection.Name, strings.TrimSuffix(harm.Error(), ".")+".", start)}
		return err
	}
	return errors.Join(err, c.start(ctx, time.Now()))
}

// prepareToStart returns why a unit that is stopped must not be started.
func (c *command) prepareToStart(ctx context.Context) (err error) {
	if c.inspection, err = c.Unit.Inspect(ctx); err == nil {
		err = c.validate(ctx, nil)
	}
	if err == nil {
		c.Policy.Restarts, c.notes = true, []string{c.inspection.Name + " is not running. It will be started after the repair."}
	}
	return err
}

// mayBeAgent is for a state.db that is in use although no agent was seen. It is false if that shows it to be another statedoctor.
func (c *command) mayBeAgent(ctx context.Context) bool {
	_, found, unseen := c.Agent.Process(ctx)
	return found || unseen != nil || c.Host.Root != ""
}

// repairUnderLock takes no lock in a dry run.
func (c *command) repairUnderLock(ctx context.Context, wait time.Duration) error {
	if c.DryRun {
		return c.Look(ctx)
	}
	return c.underLock(ctx, wait, nil, func() error { return c.lookAndRun(ctx, doctor.Stage{}) })
}

func (c *command) lookAndRun(ctx context.Context, stage doctor.Stage) error {
	if err := c.Look(ctx); err != nil {
		return err
	}
	_, err := c.Run(ctx, stage)
	return err
}
