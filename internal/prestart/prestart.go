// Package prestart readies a node for its agent. It calls the loop for the fixes, and has the waits and the time budget.
package prestart

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/heartbeat"
	"github.com/statedoctor/statedoctor/internal/laststart"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/serversfile"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Options says how long, and how, the start may be held back.
type Options struct {
	// Deadline holds the time allowed when there is nothing to wait for. Timeout is that when there is.
	Deadline *heartbeat.Deadline
	Timeout  time.Duration
	// Hold is the most that waiting may cost an allocation that needs nothing that is missing.
	Hold time.Duration
	// WholeBudget, if it is more than the deadline's, is the time for work while the node cannot be marked down.
	WholeBudget time.Duration
	// Overtime, if it is more than the budget, is how long a machine that is slow to read may keep its stopped tasks down.
	Overtime time.Duration
	// RequireServer waits for a leader even for allocations whose services are deferred.
	RequireServer bool
	NoHeartbeat   bool
	// ServersFile, if set, is kept filled with the servers' addresses.
	ServersFile string
	// Waiting is called as the wait for a leader begins, and with false if one is found.
	Waiting func(bool)
	// Record may be nil.
	Record *laststart.Recorder
}

// hook is one run of prestart. It holds the lock on state.db throughout.
type hook struct {
	*doctor.Session
	Options

	heartbeat *heartbeat.Heartbeat
	backup    backupState
	// doneEngines have answered, or are not going to.
	doneEngines []*engine
	// dockerListens says that Docker listens, and does not answer.
	dockerListens bool
	lastOut       lastOut
	// lookTook is how long the latest look took.
	lookTook time.Duration
	// downSince is when the hook began to keep a task down, at the earliest. keepsNoneDown says that the latest look showed none.
	downSince     time.Time
	keepsNoneDown bool
	lines         int
	expired       bool
}

// Run applies the fixes that the start needs, waits for what allocations would fail without, and then does
// housekeeping while time remains. ctx must end with the deadline. A dry run sends no heartbeat, and waits for nothing.
func Run(ctx context.Context, d *doctor.Doctor, repair doctor.Options, o Options) (*result.Result, error) {
	p, err := begin(ctx, d, repair, o)
	if err != nil {
		return nil, err
	}
	work := p.work
	if p.DryRun {
		work = p.observe
	}
	failure := work(ctx)
	found, err := p.Result(failure)
	if found != nil {
		p.conclude(found, failure == nil)
		p.expire()
	}
	return found, err
}

// begin takes the lock on state.db, and waits for a scan that happens to be reading it.
func begin(ctx context.Context, d *doctor.Doctor, repair doctor.Options, o Options) (*hook, error) {
	p := &hook{Options: o, lastOut: lastOut{}, downSince: o.Deadline.Began}
	p.Record = cmp.Or(p.Record, new(laststart.Recorder))
	repair.Command, repair.Log, repair.Policy.SafeOnly = "prestart", p.counting(repair.Log), true
	// The fixes are logged as they are made, in case prestart is cut off.
	repair.OnOutcome = func(repairs []result.Repair) { p.Log.Repairs(p.Record, repairs) }
	p.Session = d.Begin(repair)
	p.Next.Starting, p.Next.Hurried, p.Next.Services = true, true, gather.OwnServices
	p.setRequestTimeout(p.Deadline.Budget / 3)
	p.heartbeat = heartbeat.New(heartbeat.Options{
		Gatherer: d.Gatherer, Log: p.Log, Deadline: o.Deadline, Budget: heartbeat.NewBudget(d.Layout.DataDir, o.Timeout),
		Off: o.NoHeartbeat || p.DryRun, OutageIfMoved: o.RequireServer,
	})
	err := p.Lock(ctx, 0)
	if err != nil && d.Agent.Runs(ctx) {
		p.Record.NotAStart()
	} else if err != nil {
		err = p.Lock(ctx, p.Deadline.Left()-p.Deadline.Budget/2)
	}
	if err == nil {
		p.Record.Begin()
	}
	return p, err
}

func (p *hook) work(ctx context.Context) error {
	if err := p.firstLook(ctx); err != nil {
		return err
	}
	// Room that is freed only after the fixes have failed lets the agent start without them.
	if p.Node().Host.DataDisk.NearlyFull() {
		p.expire()
	}
	p.removeDeadServersFiles(ctx)
	if err := p.applyUrgent(ctx, p.Deadline.Budget*4/5); err != nil {
		return err
	}
	if err := p.catchUp(ctx); err != nil {
		return err
	}
	err := p.withWholeBudget(ctx, func() error {
		err := p.wait(ctx)
		if p.storeToken(ctx); err != nil || ctx.Err() != nil {
			return err
		}
		serversfile.Refresh(ctx, p.Session, p.Node(), p.ServersFile)
		return p.housekeep(ctx)
	})
	p.storeToken(ctx)
	return err
}

// observe is the whole of a dry run: one look, and what would have followed from it.
func (p *hook) observe(ctx context.Context) error {
	if err := p.look(ctx, p.Deadline.Left()*7/8); err != nil {
		return err
	}
	p.Log.Printf(logs.Info, "dry run: %s checked; nothing is changed, and the start is not held back", text.Count(len(p.Node().State.Allocs), "allocation"))
	if err := p.whyNoWait(p.Node()); err == nil {
		for _, w := range p.missing() {
			p.Record.Wait(w.awaited())
			p.Log.Printf(logs.Warning, "%s: would wait for %s, which %s will need; %s", w.check, w.what, text.Count(p.atRisk(w), "allocation"), w.why(p.Node()))
		}
	} else {
		p.giveUp(err)
	}
	p.removeDeadServersFiles(ctx)
	serversfile.Refresh(ctx, p.Session, p.Node(), p.ServersFile)
	return nil
}

// expire deletes old runs, once. It does not count on poststart, which the unit may not run.
func (p *hook) expire() {
	if left := p.Deadline.Left(); left > 0 && p.Node().Copied == "" && !p.DryRun && !p.expired {
		p.expired = true
		ctx, cancel := context.WithTimeout(context.Background(), min(left, doctor.ExpiryInAHurry))
		defer cancel()
		_ = p.Expire(ctx, doctor.LastRegistered(p.Node(), p.Deadline.Began))
	}
}

func (p *hook) setRequestTimeout(timeout time.Duration) {
	p.Next.RequestTimeout = min(timeout, heartbeat.Timeout)
}

// timeout is the longest wait.
func (p *hook) timeout() time.Duration { return p.Deadline.Within(p.Timeout) }

// look examines the node, for at most limit.
func (p *hook) look(ctx context.Context, limit time.Duration) error {
	began := time.Now()
	p.Next.Budget = limit
	err := p.Look(ctx)
	if p.lookTook = time.Since(began); err != nil {
		return err
	}
	for _, on := range []node.Dependency{node.OnVault, node.OnConsul} {
		p.lastOut.debounce(on, p.Node().Answers(on))
	}
	if !p.heartbeat.Off {
		p.heartbeat.Budget.Observe(p.Node())
	}
	if p.keepsNoneDown {
		p.downSince = began
	}
	p.keepsNoneDown = p.keptDown(p.Node()) == 0
	return nil
}

func (p *hook) lookAndApplyUrgent(ctx context.Context, limit time.Duration) error {
	if err := p.look(ctx, limit); err != nil {
		return err
	}
	if err := p.applyUrgent(ctx, limit); err != nil {
		return err
	}
	return p.catchUp(ctx)
}

// applyUrgent applies the fixes that the start needs until there are none. limit is for a look between them.
func (p *hook) applyUrgent(ctx context.Context, limit time.Duration) (err error) {
	if len(urgent(p.Plan())) == 0 {
		return nil
	}
	first, roundOver := true, func() bool { return false }
	defer func() { roundOver() }()
	stage := doctor.Stage{
		Choose: func(plan []result.Repair) []result.Repair {
			if plan = urgent(plan); len(plan) > 0 {
				p.extendFor(p.Node(), first)
			}
			first, plan = false, p.fitUrgent(plan)
			roundOver = p.logIfCutOff(ctx, plan)
			return plan
		},
		Look: func(ctx context.Context, applied []result.Repair) error {
			roundOver()
			switch {
			case unlocksMore(p.Node(), applied):
				return p.look(ctx, max(limit, p.Deadline.Budget*2/3))
			case p.Deadline.Left() > 2*p.lookTook:
				return p.look(ctx, p.Deadline.Left())
			}
			return p.Reread(ctx)
		},
	}
	// A fix that is over within the budget needs no heartbeat.
	p.heartbeat.During(ctx, p.Next, p.Node().Reach, max(heartbeat.Poll, p.Deadline.Left()), func() { _, err = p.Run(ctx, stage) })
	return err
}

func urgent(plan []result.Repair) []result.Repair {
	return slices.DeleteFunc(plan, func(r result.Repair) bool { return !r.Fix.Urgent })
}

// extendFor gives the fixes time beyond the budget, to which each heartbeat adds. An agent that could
// not start loses the node anyway, and a node that is down cannot be lost.
func (p *hook) extendFor(n *node.Node, firstRound bool) {
	fatal := func(b boltstate.BadRecord) bool {
		return b.Effect == boltstate.EffectPanic || b.Effect == boltstate.EffectExit || b.Effect == boltstate.EffectWipe
	}
	if len(n.State.Damage) > 0 || n.NoStateDB || slices.ContainsFunc(n.State.BadRecords, fatal) {
		p.Deadline.Extend(p.Timeout)
	} else if firstRound {
		// After a quick look, one more budget would leave the first heartbeat next to no time.
		p.Deadline.Extend(max(p.Deadline.Budget, p.leftWithoutHeartbeat()))
	}
	if n.Down() {
		p.Deadline.Extend(p.overtimeLeft())
	}
}

// unlocksMore reports whether the checks may find more that the start needs once a plan is applied.
func unlocksMore(n *node.Node, plan []result.Repair) bool {
	return len(n.State.Damage)+len(n.State.BadRecords) > 0 || slices.ContainsFunc(plan, func(r result.Repair) bool { return r.Fix.Does(step.Restores) })
}

func (p *hook) storeToken(ctx context.Context) {
	p.StoreToken(ctx, p.heartbeat.TakeToken(), p.fitBackup)
}
