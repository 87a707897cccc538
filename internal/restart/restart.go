// Package restart carries out a person's command in whatever state the agent is. It calls the loop
// for the fixes, and stops and starts the agent's unit around those that need that.
package restart

import (
	"context"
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
	// notes go above each question, and end a dry run.
	notes []string
	// heartbeat is nil unless it is being kept.
	heartbeat *heartbeat.Heartbeat
	// stopped is the latest look beside the agent, as it will be after a stop.
	stopped *result.Result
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
			shown := *found
			shown.Notes = slices.Concat(found.Notes, c.notes, c.beforeQuestion(ctx))
			return approve(ctx, &shown, plan)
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
	case state == node.StateCrashLoop && !c.Next.Agent.GaveUp:
		err = c.repairCrashLoop(ctx)
	default:
		err = c.repairStopped(ctx)
	}
	found, err := c.Result(err)
	if found == nil {
		return nil, err
	}
	if c.DryRun && len(c.Plan()) > 0 {
		found.Notes = append(found.Notes, c.notes...)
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
			c.SetOutcome(r, result.Held, gate.HeldForStop)
		}
		c.noteRefusal(c.Last)
	}
	if err == nil && (c.Restart || c.offered) && !c.Declined {
		return c.refused
	}
	return err
}
