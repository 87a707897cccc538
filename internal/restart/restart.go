// Package restart carries out a person's command in whatever state the agent is. It calls the loop
// for the fixes, and stops and starts the agent's unit around those that need that.
package restart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/heartbeat"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
)

// Options says what may be done to the agent.
type Options struct {
	Unit Unit
	// Live never stops or delays the agent. Restart allows a restart, which is otherwise offered only with a question.
	Live, Restart bool
	NoHeartbeat   bool
	// GiveUp must end the process, which frees state.db and so lets the unit start. It is called if work hangs with the agent stopped.
	GiveUp func()
}

// command is one of them in progress.
type command struct {
	*doctor.Session
	Options

	inspection Inspection
	// heartbeat is nil unless it is being kept.
	heartbeat *heartbeat.Heartbeat
	// live is the latest look beside the agent, and stopped is how that will be after a stop.
	live, stopped *result.Result
	// besideAgent has the keys of the fixes that the latest look beside the agent found.
	besideAgent map[string]bool
	// offered says that the question was about a restart too, and refused why there can be none.
	offered bool
	refused error
	// restarted is nil until the unit has been started.
	restarted *result.Restarted
}

func begin(ctx context.Context, d *doctor.Doctor, repair doctor.Options, o Options) *command {
	c := &command{Session: d.Begin(repair), Options: o}
	c.Next.Access, c.Next.Agent = gather.Shared, o.Unit.Status(ctx)
	if approve := c.Approve; approve != nil {
		c.Approve = func(ctx context.Context, found *result.Result, plan []result.Repair) bool {
			c.offered = c.Policy.Restarts
			found.Notes = append(found.Notes, c.beforeQuestion(ctx)...)
			return approve(ctx, found, plan)
		}
	}
	return c
}

func (c *command) mayRestart() bool { return !c.Live && (c.Restart || c.Asks) }

// Repair applies the fixes that the options allow, and those that they unlock, as one run. The result shows
// what remains. It comes with the error, if the failure came after the node was first examined.
func Repair(ctx context.Context, d *doctor.Doctor, repair doctor.Options, o Options) (*result.Result, error) {
	c, began := begin(ctx, d, repair, o), time.Now()
	defer c.Finish() //nolint:errcheck // for a panic; Result reports the error
	var err error
	switch state := c.Next.Agent.State; {
	case c.Live || state == node.StateRunning || state == node.StateStarting && c.DryRun:
		err = c.repairRunning(ctx)
	case state == node.StateStarting:
		err = c.errStarting()
	case state == node.StateCrashLoop:
		err = c.repairCrashLoop(ctx)
	default:
		err = c.repairStopped(ctx)
	}
	found, err := c.Result(err)
	if found == nil {
		return nil, err
	}
	if found.Restart = c.restarted; err == nil && !c.DryRun && !c.Declined && found.Node.Copied == "" {
		// What cannot expire now, because of a mount, say, is tried again next time.
		_ = c.Expire(ctx, c.agentStarted(ctx, began))
	}
	return found, err
}

// errStarting is for an ordinary start, whose prestart may be at work.
func (c *command) errStarting() error {
	return fmt.Errorf("%w: %s is starting; try again in a moment", doctor.ErrAgentRunning, c.Next.Agent.Unit)
}

// agentStarted is a time by which the agent is known to have started, or zero.
func (c *command) agentStarted(ctx context.Context, began time.Time) time.Time {
	if c.restarted != nil {
		return c.UpSince(ctx)
	}
	return doctor.LastRegistered(c.Node(), began)
}

// repairRunning plans and asks beside the agent, and applies there what it can. It then
// stops the unit for the rest, for as short a time as it can, if that was agreed to.
func (c *command) repairRunning(ctx context.Context) error {
	c.Next.Access, c.Policy.AgentRuns = gather.Beside, true
	if err := c.lookBeside(ctx, nil); err != nil {
		return err
	}
	later, err := c.Run(ctx, doctor.Stage{Choose: c.holdInvalidConfig, Later: c.needsStop, Look: c.lookBeside})
	if err == nil && slices.ContainsFunc(later, isReasonToRestart) {
		// The plan that was judged may have lost a fix since, or still have had one that the stop needs.
		if c.refused = c.wouldGoWrong(later); c.refused == nil {
			return c.restartFor(ctx, later)
		}
		for _, r := range later {
			c.Settle(r, result.Held, gate.HeldForStop)
		}
		c.Last.Notes = c.refusalNotes()
	}
	if err == nil && (c.Restart || c.offered) && !c.Declined {
		return c.refused
	}
	return err
}

// repairCrashLoop stops the unit before it asks, so that systemd starts no agent meanwhile, and the heartbeat can be kept.
func (c *command) repairCrashLoop(ctx context.Context) (err error) {
	if err := c.Look(ctx); err != nil || len(c.Plan()) == 0 {
		return err
	}
	if c.inspection, err = c.Unit.Inspect(ctx); err != nil {
		return err
	}
	c.Policy.Restarts = true
	if c.Last.Notes = c.crashLoopNotes("stops"); c.DryRun {
		return nil
	}
	return c.whileStopped(ctx, func() error {
		return c.underLock(ctx, lockPatience, nil, func() error { return c.lookAndRun(ctx, c.crashLoopNotes("has stopped")) })
	})
}

func (c *command) crashLoopNotes(stops string) []string {
	note := fmt.Sprintf("The agent keeps dying, so statedoctor %s %s for the repair, and starts it again afterwards.", stops, c.inspection.Name)
	return append(slices.Clone(c.inspection.Warnings), note)
}

// repairStopped starts the unit only with --restart, and only after a repair.
func (c *command) repairStopped(ctx context.Context) (err error) {
	var notes []string
	if c.Restart {
		if err := c.prepareToStart(ctx); err != nil {
			return err
		}
		notes = c.startNotes()
	}
	if c.DryRun {
		if err = c.Look(ctx); err == nil && c.Node().Live {
			c.Next.Agent = c.Node().AgentStatus
			return c.repairRunning(ctx)
		}
		return err
	}
	err = c.underLock(ctx, scanPatience, nil, func() error { return c.lookAndRun(ctx, notes) })
	if errors.Is(err, doctor.ErrAgentRunning) && c.Last == nil && c.mayBeAgent(ctx) {
		c.Next.Agent.State = ""
		return c.repairRunning(ctx)
	}
	if !c.Restart || c.Last == nil {
		return err
	}
	// Whoever stopped it did not ask for a start if they then say no.
	if run, _ := c.Finish(); run == "" && (c.Declined || err != nil || len(c.Done) == 0) {
		return err
	}
	return errors.Join(err, c.start(ctx, time.Now()))
}

// prepareToStart returns why a unit that is stopped must not be started.
func (c *command) prepareToStart(ctx context.Context) (err error) {
	if c.inspection, err = c.Unit.Inspect(ctx); err != nil {
		return err
	}
	c.Policy.Restarts = true
	return c.validate(ctx, nil)
}

func (c *command) startNotes() []string {
	return []string{c.inspection.Name + " is not running. It will be started after the repair."}
}

// mayBeAgent is for a state.db that is in use although no agent was seen. It is false if that shows it to be another statedoctor.
func (c *command) mayBeAgent(ctx context.Context) bool {
	_, found, unseen := c.Agent.Process(ctx)
	return found || unseen != nil || c.Host.Root != ""
}

func (c *command) lookAndRun(ctx context.Context, notes []string) error {
	if err := c.Look(ctx); err != nil {
		return err
	}
	c.Last.Notes = notes
	_, err := c.Run(ctx, doctor.Stage{})
	return err
}
