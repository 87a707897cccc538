package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/gate"
)

// Unit is the agent's service, as a restart needs it.
type Unit interface {
	// Inspect reads it afresh. The error is why it must not be restarted.
	Inspect(context.Context) (UnitState, error)
	// Stop returns once the agent has exited. Unless it fails with errNotStopped,
	// the unit starts again even if this process is killed.
	Stop(context.Context) error
	// Start has the unit started, without waiting.
	Start(context.Context) error
	// Await returns once the agent runs again, or has failed to.
	Await(context.Context) error
}

// UnitState is what Inspect found.
type UnitState struct {
	Name string
	// Running says that the agent is. Retrying says that it is not, and that systemd is about to start it.
	Running, Retrying bool
	// Warnings are sentences for the operator.
	Warnings []string
	// Validate returns why the agent would refuse its config, with these files added. It is nil if that cannot be asked.
	Validate func(ctx context.Context, pending [][]byte) error
}

// Restarted says what a repair did to the agent's unit.
type Restarted struct {
	Unit string `json:"unit"`
	// Started says that the agent runs again.
	Started bool `json:"started"`
	// Down is the time from the stop until then, in seconds.
	Down float64 `json:"down_seconds"`
}

const (
	// stoppedBudget is how long the agent may stay stopped while no heartbeat covers the
	// node. A stop can leave the node 10 s, and prestart and the agent need their share.
	stoppedBudget = 5 * time.Second
	// firstBeat is how long the work may take before it needs a heartbeat.
	firstBeat = time.Second
	// windUp is how long work that was told to end may go on, before the process gives up.
	windUp = 5 * time.Second

	notApproved  = "it turned up after the plan was approved"
	notValidated = "it turned up after the agent's config was validated"
	notNeeded    = "the same fix was no longer needed once the agent had stopped"
)

var errNotStopped = errors.New("it was left running")

var errStoppedTooLong = errors.New("the agent could not stay stopped any longer without the node's heartbeat; " +
	"stop it yourself, and run this again without --restart")

// restart is a repair that stops the agent for as short a time as it can.
type restart struct {
	*Doctor
	options RepairOptions
	unit    Unit
	state   UnitState
	// giveUp ends the process, which frees state.db and so lets the unit start.
	giveUp func()
}

// Restart plans and asks while the agent runs. It then stops the unit, applies the fixes
// that were approved, and starts the unit whatever happened. giveUp must end the process:
// it is called if the work hangs with the agent stopped.
func (d *Doctor) Restart(ctx context.Context, unit Unit, o RepairOptions, giveUp func()) (*Result, error) {
	o.starting, o.restarting = true, true
	r := &restart{Doctor: d, options: o, unit: unit, giveUp: giveUp}
	approved := map[string]bool{}
	for {
		var err error
		if r.state, err = unit.Inspect(ctx); err != nil {
			return nil, err
		}
		if !r.state.Running {
			if err := r.validate(ctx, nil); err != nil {
				return nil, err
			}
			return r.withoutAgent(ctx)
		}
		found, plan, err := r.plan(ctx)
		switch {
		case err != nil:
			return found, err
		case len(plan) == 0 || o.DryRun:
			return found, nil
		case !slices.ContainsFunc(plan, needsRestart):
			o.Live, o.starting, o.restarting, o.KeepHeartbeat = true, false, false, false
			return d.Repair(ctx, o)
		}
		if slices.ContainsFunc(plan, func(r Repair) bool { return !approved[r.key] }) {
			if !o.Approve(ctx, found, plan) {
				return found, nil
			}
			for _, r := range plan {
				approved[r.key] = true
			}
			// The node, the unit and the config may all have changed at the prompt.
			if o.Waits {
				continue
			}
		}
		if err := context.Cause(ctx); err != nil {
			return found, err
		}
		return r.paused(ctx, func() (*Result, error) { return r.apply(ctx, found, plan) })
	}
}

func needsRestart(r Repair) bool { return isBareRestart(r) || gate.NeedsStop(r.Fix) }

// withoutAgent is for a unit whose agent is already down, or keeps dying.
func (r *restart) withoutAgent(ctx context.Context) (*Result, error) {
	o := r.options
	o.starting = false
	if o.DryRun {
		o.Live = false
		return r.Repair(ctx, o)
	}
	if r.state.Retrying {
		return r.paused(ctx, func() (*Result, error) { return r.Repair(ctx, o) })
	}
	// Whoever stopped it did not ask for a start if they then say no.
	declined, approve := false, o.Approve
	o.Approve = func(ctx context.Context, found *Result, plan []Repair) bool {
		found.Notes = append(found.Notes, r.state.Name+" is not running. It will be started after the repair.")
		declined = !approve(ctx, found, plan)
		return !declined
	}
	result, err := r.Repair(ctx, o)
	if result == nil || len(result.Repairs) == 0 || declined && result.Run == "" || err != nil && result.Run == "" {
		return result, err
	}
	return result, errors.Join(err, r.start(ctx, result, time.Now()))
}

// paused runs work with the unit stopped. The start is deferred, so that a panic cannot skip it.
func (r *restart) paused(ctx context.Context, work func() (*Result, error)) (result *Result, err error) {
	began := time.Now()
	defer func() {
		if !errors.Is(err, errNotStopped) {
			err = errors.Join(err, r.start(ctx, result, began))
		}
	}()
	if err := r.unit.Stop(context.WithoutCancel(ctx)); err != nil {
		return nil, fmt.Errorf("stopping %s: %w", r.state.Name, err)
	}
	return work()
}

func (r *restart) start(ctx context.Context, result *Result, stoppedAt time.Time) error {
	err := r.unit.Start(context.WithoutCancel(ctx))
	if err == nil {
		err = r.unit.Await(ctx)
	}
	if result != nil {
		result.Restart = &Restarted{Unit: r.state.Name, Started: err == nil, Down: time.Since(stoppedAt).Round(10 * time.Millisecond).Seconds()}
		for i, repair := range result.Repairs {
			if isBareRestart(repair) && err == nil {
				result.Repairs[i].Status = Applied
			}
		}
		if err == nil {
			r.expireAfterRestart(ctx, result)
		}
	}
	return err
}

// apply proves the approved fixes again under the lock, and applies them.
func (r *restart) apply(ctx context.Context, found *Result, approved []Repair) (*Result, error) {
	leased, lease := NewLease(ctx, stoppedBudget)
	over := make(chan struct{})
	defer close(over)
	go r.watch(leased, over)
	// Output may block on a terminal that has hung, so none is written from here.
	progress := r.Progress
	r.Progress = nil
	defer func() { r.Progress = progress }()

	s, err := r.lock(leased)
	if err != nil {
		return found, err
	}
	defer r.release(s.target)
	k := s.newPromptKeeper(lease)
	if r.options.KeepHeartbeat {
		k.note(found.Node.Reach)
		k.begin(leased, firstBeat)
	}
	defer k.end(ctx)
	for _, repair := range approved {
		s.approved[repair.key] = true
	}
	err = r.rounds(leased, s)
	k.end(ctx)
	result, finishErr := s.finish()
	if errors.Is(err, ErrOutOfTime) {
		err = errStoppedTooLong
	}
	if result == nil {
		return found, err
	}
	for _, repair := range approved {
		switch {
		case isBareRestart(repair):
		case s.tried[repair.key] || err != nil || isDeferral(repair.Finding):
			continue
		default:
			repair.Status, repair.Detail = Held, notNeeded
		}
		result.Repairs = append(result.Repairs, repair)
	}
	dropDeferrals(result)
	return result, cmp.Or(err, finishErr)
}

// watch gives up if the work is not over soon after its time is.
func (r *restart) watch(leased context.Context, over <-chan struct{}) {
	select {
	case <-over:
		return
	case <-leased.Done():
	}
	select {
	case <-over:
	case <-time.After(windUp):
		r.giveUp()
	}
}

// lock takes the lock on state.db, and waits for a scan that happens to be reading it.
func (r *restart) lock(ctx context.Context) (*session, error) {
	for {
		s, err := r.begin(r.options)
		if !errors.Is(err, ErrAgentRunning) || sleep(ctx, 50*time.Millisecond) != nil {
			return s, err
		}
	}
}

// rounds applies what was approved. A fix that was not is left for another time, unless
// the start needs it, as when a rebuilt state.db lacks records: the operator is then asked again.
func (r *restart) rounds(ctx context.Context, s *session) error {
	for range maxRounds {
		if err := s.examine(ctx); err != nil {
			return err
		}
		var plan, fresh []Repair
		for _, repair := range s.plan() {
			switch {
			case !s.approved[repair.key] && writesConfig(repair.Fix):
				s.settled(repair, Held, notValidated)
			case s.approved[repair.key] || !r.options.Waits || isDeferral(repair.Finding):
				plan = append(plan, repair)
			case gate.Urgent(repair.Fix):
				fresh = append(fresh, repair)
			default:
				s.settled(repair, Held, notApproved)
			}
		}
		if len(plan) > 0 {
			if err := s.apply(ctx, plan); err != nil {
				return err
			}
			continue
		}
		if len(fresh) == 0 {
			return nil
		}
		s.result.Notes = []string{"The agent is stopped, and its start needs this too. Without a yes, it is started as it is once the node's heartbeat can no longer be kept, after five minutes at most."}
		if !r.options.Approve(ctx, s.result, fresh) {
			return nil
		}
		for _, repair := range fresh {
			s.approved[repair.key] = true
		}
	}
	return nil
}
