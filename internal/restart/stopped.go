package restart

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sourcegraph/conc"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/heartbeat"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/pause"
	"github.com/statedoctor/statedoctor/internal/result"
)

// This file has what happens from the agent's stop until it runs again.

const (
	// stoppedBudget is how long an agent that was working may stay stopped with no heartbeat. The servers may
	// mark the node down 10 s after the stop, and prestart and the agent need their share of that.
	stoppedBudget = 5 * time.Second
	// firstBeat is how long the work may take before it needs a heartbeat.
	firstBeat = time.Second
	// giveUpDelay is how long work that was told to end may go on, before the process gives up.
	giveUpDelay = 5 * time.Second

	// waitForScan is how long the lock on state.db is waited for, since a scan may be reading it.
	// waitForPrestart is that after a stop, which a prestart may take a moment to follow.
	waitForScan     = time.Second
	waitForPrestart = 5 * time.Second

	// slowUnit is how long a stop or a start takes before the operator is told what it waits for, and reminder how often that is repeated.
	slowUnit = 3 * time.Second
	reminder = 10 * time.Second
	// restartEffectTime is how long an agent gets to put right what it was restarted for. One that found no server tries again after 30 s.
	restartEffectTime = 45 * time.Second

	notValidated = "it turned up after the agent's config was validated"
	notProved    = "it was not needed, or could not be proved again, once the agent had stopped"
)

var errStoppedTooLong = errors.New("the agent could not stay stopped any longer without the node's heartbeat; " +
	"stop it yourself, and run this again")

// restartFor stops the agent, proves the approved fixes again under the lock, applies them, and starts the agent.
func (c *command) restartFor(ctx context.Context, approved []result.Repair) error {
	isApproved := func(r result.Repair) bool {
		return slices.ContainsFunc(approved, func(a result.Repair) bool { return a.Key == r.Key })
	}
	stage := doctor.Stage{Choose: func(plan []result.Repair) []result.Repair {
		return c.holdConfig(plan, notValidated, func(r result.Repair) bool { return !isApproved(r) })
	}}
	if c.Next.Starting = true; c.Asks {
		c.notes = []string{"The agent is stopped, and its start needs this too. Without a yes, it is started as it is once " +
			"the node's heartbeat can no longer be kept, after five minutes at most."}
	}
	err := c.withBriefStop(ctx, func(ctx context.Context) error { return c.lookAndRun(ctx, stage) })
	var byRestart []result.Repair
	for _, r := range approved {
		switch {
		case err != nil || r.Fix.OnlyDefers() || c.Tried(r):
		case r.Fix.IsRestart():
			byRestart = append(byRestart, r)
			c.SetOutcome(r, result.Applied, "")
		case c.Declined:
		default:
			c.SetOutcome(r, result.Held, notProved)
		}
	}
	if len(byRestart) > 0 {
		return c.awaitEffect(ctx, byRestart)
	}
	return err
}

// withBriefStop runs work under the lock, between a stop of an agent that may be working and its start. Its context ends when the node could be lost.
func (c *command) withBriefStop(ctx context.Context, work func(context.Context) error) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return c.whileStopped(ctx, func() error {
		limited, deadline := heartbeat.NewDeadline(ctx, stoppedBudget)
		over := make(chan struct{})
		defer close(over)
		go c.giveUpAfter(limited, over)
		// Output may block on a terminal that has hung.
		c.Quiet()
		c.Next.Agent = node.AgentStatus{State: node.StateStopped, Unit: c.inspection.Name}
		err := c.underLock(limited, stoppedBudget, deadline, func() error { return work(limited) })
		if errors.Is(err, heartbeat.ErrOutOfTime) {
			return errStoppedTooLong
		}
		return err
	})
}

// giveUpAfter gives up if the work is not over soon after its time is.
func (c *command) giveUpAfter(limited context.Context, over <-chan struct{}) {
	select {
	case <-over:
		return
	case <-limited.Done():
	}
	select {
	case <-over:
	case <-time.After(giveUpDelay):
		c.GiveUp()
	}
}

// underLock runs work with the agent kept from starting, and then finishes the session. The node's heartbeat is kept
// if a question or this command's own stop keeps the agent down. deadline may be nil.
func (c *command) underLock(ctx context.Context, wait time.Duration, deadline *heartbeat.Deadline, work func() error) error {
	if err := c.Lock(ctx, wait); err != nil {
		return err
	}
	defer c.Finish() //nolint:errcheck // Result reports it
	if c.NoHeartbeat || !c.Asks && !c.Policy.Restarts {
		return work()
	}
	var reach node.Reach
	if c.Last != nil {
		reach = c.Node().Reach
	}
	c.heartbeat = heartbeat.New(heartbeat.Options{Gatherer: c.Gatherer, Log: c.Log, Deadline: deadline})
	c.heartbeat.Start(ctx, c.Next, reach, firstBeat)
	defer func() {
		if c.heartbeat.Stop(); c.StoreToken(ctx, c.heartbeat.TakeToken(), nil) {
			c.Log.Printf(logs.Notice, "a heartbeat brought a new identity token, which was stored in state.db")
		}
		c.heartbeat = nil
	}()
	return work()
}

// beforeQuestion returns what to tell the operator about the heartbeat, while that is kept.
func (c *command) beforeQuestion(ctx context.Context) []string {
	if c.heartbeat == nil || !c.Asks || c.heartbeat.Deadline != nil {
		return nil
	}
	switch note, kept := c.heartbeat.BeforeQuestion(ctx, c.Next, c.Node()); {
	case note == "":
		return nil
	case kept && !c.Policy.Restarts:
		return []string{note + " Start the agent as soon as this command ends."}
	default:
		return []string{note}
	}
}

// whileStopped runs work with the unit stopped. The start is deferred, so that a panic cannot skip it.
// If the process is killed, systemd starts the unit: see systemd.NewPause.
func (c *command) whileStopped(ctx context.Context, work func() error) (err error) {
	began := time.Now()
	defer func() {
		if !errors.Is(err, errNotStopped) {
			err = errors.Join(err, c.start(ctx, began))
		}
	}()
	if err := c.waitFor(context.WithoutCancel(ctx), "stop", c.Unit.Stop); err != nil {
		return fmt.Errorf("stopping %s: %w", c.inspection.Name, err)
	}
	return work()
}

func (c *command) start(ctx context.Context, stoppedAt time.Time) error {
	err := c.Unit.Start(context.WithoutCancel(ctx))
	if c.Declined && len(c.Done) == 0 && c.Next.Agent.State == node.StateCrashLoop {
		// The unit is as it was found, and its agent will die again.
		return err
	}
	if err == nil {
		err = c.waitFor(ctx, "start", c.Unit.Await)
	}
	c.restarted = &result.Restarted{Unit: c.inspection.Name, Started: err == nil, Down: time.Since(stoppedAt).Round(10 * time.Millisecond).Seconds()}
	if err != nil {
		return err
	}
	for i := range c.Done {
		if r := &c.Done[i]; r.WaitsFor == result.AgentRestart {
			r.WaitsFor, r.Detail = "", ""
		}
	}
	c.Next.Starting, c.Next.Agent = false, node.AgentStatus{State: node.StateRunning, Unit: c.inspection.Name}
	if c.Last == nil {
		return nil
	}
	// What was found about the start, or about an agent that keeps dying, is over.
	n := *c.Node()
	n.Starting, n.AgentStatus = false, c.Next.Agent
	n.Link()
	return c.Revise(&n)
}

// waitFor runs a stop or a start, and tells the operator what it waits for if it takes long.
func (c *command) waitFor(ctx context.Context, what string, do func(context.Context) error) error {
	waiting, cancel := context.WithCancel(ctx)
	var wg conc.WaitGroup
	defer wg.Wait()
	defer cancel()
	began := time.Now()
	wg.Go(func() {
		for next := slowUnit; pause.For(waiting, next) == nil; next = reminder {
			if doing := c.Unit.Doing(waiting); waiting.Err() == nil {
				c.Log.Printf(logs.Notice, "waiting for %s to %s, for %s so far: %s", c.inspection.Name, what, time.Since(began).Round(time.Second), doing)
			}
		}
	})
	return do(ctx)
}

// awaitEffect looks beside the new agent until the faults that it was restarted for are gone, or its time is over.
func (c *command) awaitEffect(ctx context.Context, repairs []result.Repair) error {
	c.Policy.Restarts = false
	remains := func(r result.Repair) bool { return checks.Remains(r.Finding, c.Node(), c.Last.Findings) }
	for began, told := time.Now(), false; ; {
		// The agent may have no server yet, and a way that has failed is tried again only by a new search.
		if c.Cluster != nil {
			c.Connect(ctx, c.Next)
		}
		if err := c.Look(ctx); err != nil || !slices.ContainsFunc(repairs, remains) || time.Since(began) > restartEffectTime {
			return err
		}
		if !told && time.Since(began) > slowUnit {
			told = true
			c.Log.Printf(logs.Notice, "the agent runs again; waiting up to %s for it to put right what it was restarted for", restartEffectTime)
		}
		if err := pause.For(ctx, time.Second); err != nil {
			return err
		}
	}
}
