package doctor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"syscall"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/laststart"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// PrestartOptions says how long, and how, the start may be held back.
type PrestartOptions struct {
	// Lease holds the time allowed when there is nothing to wait for. Timeout is that when there is.
	Lease   *Lease
	Timeout time.Duration
	// Hold is the most that waiting may cost an allocation that needs nothing that is missing.
	Hold time.Duration
	// WholeBudget, if it is more than the lease's, is the time for work while the node is covered.
	WholeBudget time.Duration
	// RequireServer waits for a leader even for allocations whose services are deferred.
	RequireServer bool
	NoHeartbeat   bool
	// ServersFile, if set, is kept filled with the servers' addresses.
	ServersFile string
	// Waiting is called as the wait for a leader begins, and with false if one is found.
	Waiting func(bool)
	Staging
	// Record may be nil.
	Record *laststart.Recorder
}

// Prestart readies a node for its agent. It holds the lock on state.db throughout.
type Prestart struct {
	*Doctor
	PrestartOptions

	log     Log
	session *session
	keeper  *keeper
	backup  backupState
	// settledEngines have answered, or are not going to.
	settledEngines []*engine
	// dockerAtWork says that Docker listens, and does not answer.
	dockerAtWork bool
	vaultsOut    vaultsOut
	// lookTook is how long the latest look took, and stale says that fixes were applied after it.
	lookTook time.Duration
	stale    bool
	lines    int
}

// Prestart applies the fixes that the start needs, waits for what allocations would
// fail without, and then does housekeeping while time remains. ctx must end with the lease.
func (d *Doctor) Prestart(ctx context.Context, log Log, o PrestartOptions) (*Result, error) {
	p := &Prestart{Doctor: d, PrestartOptions: o, vaultsOut: vaultsOut{}}
	p.log = p.counting(log)
	p.keeper = &keeper{Doctor: d, log: p.log, lease: o.Lease, trustsRefusals: o.RequireServer}
	if !o.NoHeartbeat && !o.DryRun {
		p.keeper.allowance = d.allowance(o.Timeout)
	}
	d.Services = gather.OwnServices
	p.setRequestTimeout(p.Lease.budget / 3)
	if err := p.lock(ctx); err != nil {
		if errors.Is(p.refuseAgent(false, false), ErrAgentRunning) {
			p.Record.NotAStart()
		}
		return nil, err
	}
	defer d.release(p.session.target)
	p.Record.Begin()

	work := p.work
	if o.DryRun {
		work = p.observe
	}
	err := work(ctx)
	result, finishErr := p.session.finish()
	if result != nil {
		p.conclude(result, err == nil)
		if !o.DryRun {
			p.expire()
		}
	}
	return result, errors.Join(err, finishErr)
}

func (p *Prestart) work(ctx context.Context) error {
	if err := p.examine(ctx, p.Lease.left()*7/8); err != nil {
		return err
	}
	p.removeDeadServersFiles(ctx)
	if err := p.applyUrgent(ctx, p.Lease.budget*4/5); err != nil {
		return err
	}
	err := p.withWholeBudget(ctx, func() error {
		err := p.wait(ctx)
		if p.storeToken(ctx); err != nil || ctx.Err() != nil {
			return err
		}
		p.hook().refreshServers(ctx, p.look(), p.ServersFile)
		return p.housekeep(ctx)
	})
	p.storeToken(ctx)
	return err
}

func (p *Prestart) setRequestTimeout(timeout time.Duration) {
	// The keeper reads it.
	if p.Cluster != nil && !p.keeper.running {
		p.RequestTimeout = min(timeout, keeperTimeout)
	}
}

// timeout is the longest wait.
func (p *Prestart) timeout() time.Duration { return p.Lease.within(p.Timeout) }

// look returns the facts of the latest look.
func (p *Prestart) look() *node.Node { return p.session.result.Node }

func (p *Prestart) hook() *hookRun {
	return &hookRun{Doctor: p.Doctor, log: p.log, staging: p.Staging, target: p.session.target, run: p.session.run}
}

// lock takes the lock on state.db, and waits for a scan that happens to be reading it.
func (p *Prestart) lock(ctx context.Context) (err error) {
	p.Record = cmp.Or(p.Record, new(laststart.Recorder))
	options := RepairOptions{Command: "prestart", Policy: p.policy(), starting: true}
	for {
		p.session, err = p.begin(options)
		if !errors.Is(err, ErrAgentRunning) || p.Lease.left() < p.Lease.budget/2 || p.refuseAgent(false, true) != nil || sleep(ctx, 50*time.Millisecond) != nil {
			return err
		}
	}
}

func (p *Prestart) examine(ctx context.Context, limit time.Duration) error {
	began := time.Now()
	p.session.lookUntil, p.stale = began.Add(limit), false
	err := p.session.examine(ctx)
	if p.lookTook = time.Since(began); err != nil {
		return err
	}
	if p.vaultsOut.steady(p.look().Vault); p.keeper.allowance != nil {
		p.keeper.allowance.observe(p.look())
	}
	return nil
}

// settle looks, for at most limit, and applies the fixes that the start needs.
func (p *Prestart) settle(ctx context.Context, limit time.Duration) error {
	if err := p.examine(ctx, limit); err != nil {
		return err
	}
	return p.applyUrgent(ctx, limit)
}

// applyUrgent applies the fixes that the start needs until there are none. limit is for a look between them.
func (p *Prestart) applyUrgent(ctx context.Context, limit time.Duration) (err error) {
	urgent := func() []Repair {
		return slices.DeleteFunc(p.session.plan(), func(r Repair) bool { return !gate.Urgent(r.Fix) })
	}
	if len(urgent()) == 0 {
		return nil
	}
	// A fix that is over within the budget needs no heartbeat.
	p.keeper.during(ctx, p.look().Reach, max(keeperPoll, p.Lease.left()), func() {
		for round := 0; err == nil && round < maxRounds; round++ {
			plan, n := urgent(), p.look()
			if len(plan) == 0 {
				return
			}
			p.extendFor(n, round)
			if err = p.apply(ctx, p.fitUrgent(plan)); err != nil {
				return
			}
			switch {
			case unlocksMore(n, plan):
				err = p.examine(ctx, max(limit, p.Lease.budget*2/3))
			case p.Lease.left() > 2*p.lookTook:
				err = p.examine(ctx, p.Lease.left())
			default:
				err = p.reread()
			}
		}
	})
	return err
}

// extendFor gives the fixes time beyond the budget. The keeper adds to it for as
// long as it covers the node. An agent that could not start loses the node anyway.
func (p *Prestart) extendFor(n *node.Node, round int) {
	fatal := func(b boltstate.BadRecord) bool {
		return b.Effect == boltstate.EffectPanic || b.Effect == boltstate.EffectExit || b.Effect == boltstate.EffectWipe
	}
	if len(n.State.Damage) > 0 || n.NoStateDB || slices.ContainsFunc(n.State.BadRecords, fatal) {
		p.Lease.extend(p.Timeout)
	} else if round == 0 {
		p.Lease.extend(p.Lease.budget)
	}
}

// unlocksMore reports whether the checks may find more that the start needs once a plan is applied.
func unlocksMore(n *node.Node, plan []Repair) bool {
	return len(n.State.Damage)+len(n.State.BadRecords) > 0 || slices.ContainsFunc(plan, func(r Repair) bool {
		return slices.ContainsFunc(gate.Steps(r.Fix), func(s step.Step) bool {
			return slices.ContainsFunc(s.Effects(), func(e step.Effect) bool { return e.Act&step.Restores != 0 })
		})
	})
}

// reread is for when there is no time to look again. It shows what the fixes did to state.db.
func (p *Prestart) reread() error {
	fresh, err := p.Read(p.session.target.DB)
	if err != nil {
		return err
	}
	n := *p.look()
	n.State = fresh.State
	n.Link()
	p.session.result = Judge(&n)
	return nil
}

// apply fails only these fixes if the journal or the backup cannot be written. prestart goes on, since a wait
// writes nothing and may still save the same allocations.
func (p *Prestart) apply(ctx context.Context, plan []Repair) error {
	before := len(p.session.done)
	p.stale = true
	err := p.session.apply(ctx, plan)
	if _, unwritable := errors.AsType[syscall.Errno](err); unwritable {
		for _, r := range plan {
			p.session.settled(r, Failed, r.Fix.Summary+": "+err.Error())
		}
		err = nil
	}
	p.logRepairs(p.session.done[before:])
	return err
}

func (p *Prestart) storeToken(ctx context.Context) {
	p.hook().storeToken(ctx, p.look(), p.keeper.takeToken(), p.fitBackup)
}
