package doctor

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/repair"
)

// Repair is a finding that has a fix, and what became of the fix.
type Repair struct {
	checks.Finding
	Status  RepairStatus `json:"status"`
	Actions []string     `json:"actions"`
	// Detail is why it failed or was held back.
	Detail string `json:"detail,omitempty"`

	// key is that of the fix as it was planned.
	key string
}

// RepairStatus is what became of a fix.
type RepairStatus string

// The statuses of a Repair.
const (
	Applied RepairStatus = "applied"
	Failed  RepairStatus = "failed"
	// Planned fixes would have been applied, had the run been approved.
	Planned RepairStatus = "planned"
	Held    RepairStatus = "held"
)

// keyOf identifies a finding's fix by its steps and its warnings. An approval covers only that key, and a run
// tries each key only once.
func keyOf(f checks.Finding) string { return f.Check + "\n" + f.AllocID + "\n" + gate.Key(f.Fix) }

// RepairOptions says what a repair may do.
type RepairOptions struct {
	// Command is recorded in the journal.
	Command string
	Policy  repair.Policy
	DryRun  bool
	// Live works beside a running agent. It takes no lock on state.db, and holds back the fixes that need one.
	Live bool
	// Approve, if set, sees each round's plan and says whether to go on.
	Approve func(ctx context.Context, found *Result, plan []Repair) bool
	// Waits says that Approve takes its time, so the evidence is gathered again after it.
	Waits bool
	// starting says that the agent starts as soon as the repair is over.
	starting bool
	// restarting says that the repair is a part of a restart.
	restarting bool

	// Request, if set, takes the place of the checks' fixes.
	Request *Request
	// KeepHeartbeat sends the node's heartbeat while a prompt or a restart keeps the agent
	// stopped. Log is told of trouble with that, and must not block.
	KeepHeartbeat bool
	Log           Log
}

// resolve narrows a look to what was asked for, and makes the allocation's prefix its whole ID.
func (o *RepairOptions) resolve(result *Result) error {
	return cmp.Or(o.Request.narrow(result), resolveAlloc(result, &o.Policy))
}

// NeedsStop is the Detail of a fix that a live repair holds back.
const NeedsStop = "needs a stopped agent"

// whyHeld says why a finding's fix may not be applied, or is empty if it may.
func (o RepairOptions) whyHeld(f checks.Finding) string {
	if o.restarting && isDeferral(f) {
		// It protects what the restart puts at risk, whichever fixes were chosen.
		o.Policy.Only, o.Policy.AllocPrefix = nil, ""
	}
	why := o.Policy.Holds(f.Check, f.AllocID, f.Fix)
	if why == "" && o.Live && gate.NeedsStop(f.Fix) {
		return NeedsStop
	}
	return why
}

// RepairFlags are the flags that `repair` needs in order to apply a finding's fix.
func RepairFlags(f checks.Finding, agentRuns bool) (flags []string) {
	if agentRuns && gate.NeedsStop(f.Fix) {
		flags = []string{"--restart"}
	} else if agentRuns {
		flags = []string{"--live"}
	}
	if f.Fix.StopsTask {
		flags = append(flags, "--only="+f.Check)
	}
	return flags
}

// maxRounds is well above the longest chain of fixes that unlock one another.
const maxRounds = 12

// Repair applies the fixes that the options allow, and those that they unlock,
// as one run and, unless it is live, under one lock. The result shows what remains. It comes with
// the error, if the failure came after the node was first examined.
func (d *Doctor) Repair(ctx context.Context, o RepairOptions) (*Result, error) {
	if o.DryRun {
		result, err := d.Scan(ctx, o.Live)
		if err == nil {
			err = o.resolve(result)
		}
		if err != nil {
			return nil, err
		}
		result.Repairs = untried(result, o, nil)
		return result, nil
	}
	began := time.Now()
	s, err := d.begin(o)
	if err != nil {
		return nil, err
	}
	defer d.release(s.target)
	rounds := s.rounds
	if o.KeepHeartbeat && o.Waits {
		rounds = s.keepingHeartbeat
	}
	err = rounds(ctx)
	result, finishErr := s.finish()
	if err != nil {
		return result, err
	}
	if !s.declined && !o.restarting && result.Node.Copied == "" {
		// What cannot expire now, because of a mount, say, is tried again next time.
		_ = d.expireUntil(ctx, lastRegistered(result.Node, began))
	}
	return result, finishErr
}

func (d *Doctor) hold() (*repair.Target, error) {
	file, err := d.open(boltstate.Exclusive)
	if err == nil {
		d.Access = gather.Held
	}
	return &repair.Target{Layout: d.Layout, Host: d.Host, DB: file, Progress: d.Counter("repairing")}, err
}

// connect gives a target the clients that the last look used.
func (d *Doctor) connect(t *repair.Target) {
	if d.Cluster != nil {
		t.Nomad = d.Client()
		t.Consul, _ = d.Caller(d.Request).Consul()
	}
}

func (d *Doctor) release(t *repair.Target) {
	d.Access = gather.Beside
	if t.DB != nil {
		_ = t.DB.Close()
	}
}

// Failure is the first fix that could not be applied, or nil.
func (r *Result) Failure() error {
	for _, repair := range r.Repairs {
		if repair.Status == Failed {
			return errors.New(repair.Detail)
		}
	}
	return nil
}

// Runs lists the runs that can be looked back on.
func (d *Doctor) Runs() ([]result.PastRun, error) {
	return (&repair.Target{Layout: d.Layout}).Runs()
}
