package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/repair"
)

// Repair is a finding that has a fix, and what became of the fix.
type Repair struct {
	checks.Finding
	Status  RepairStatus `json:"status"`
	Actions []string     `json:"actions"`
	// Detail is why it failed or was held back.
	Detail string `json:"detail,omitempty"`
}

// RepairStatus is what became of a fix.
type RepairStatus string

// The statuses of a Repair.
const (
	Applied RepairStatus = "applied"
	Failed  RepairStatus = "failed"
	// Planned fixes would have been applied, had the run been given leave.
	Planned RepairStatus = "planned"
	Held    RepairStatus = "held"
)

// key tells fixes apart, so that leave for one is not leave for a changed one.
func (r Repair) key() string {
	return r.Check + "\n" + r.AllocID + "\n" + strings.Join(r.Actions, "\n")
}

// RepairOptions says what a repair may do.
type RepairOptions struct {
	// Command is recorded in the journal.
	Command string
	Policy  repair.Policy
	DryRun  bool
	// Approve, if set, sees each round's plan and says whether to go on.
	Approve func(found *Result, plan []Repair) bool
	// Waits says that Approve takes its time, so the evidence is gathered again after it.
	Waits bool
}

// maxRounds is well above the longest chain of fixes that unlock one another.
const maxRounds = 12

// Repair applies the fixes that the options allow, and those that they unlock,
// under one lock and as one run. The result shows what remains. It comes with
// the error, if the failure came after the node was first examined.
func (d *Doctor) Repair(ctx context.Context, o RepairOptions) (*Result, error) {
	if o.DryRun {
		result, err := d.Scan(ctx, false)
		if err == nil {
			err = resolveAlloc(result, &o.Policy)
		}
		if err != nil {
			return nil, err
		}
		result.Repairs = untried(result, o.Policy, nil)
		return result, nil
	}
	target, err := d.hold()
	if err != nil {
		return nil, err
	}
	defer release(target)
	s := &session{Doctor: d, options: o, target: target, run: target.Begin(o.Command), tried: map[string]bool{}, approved: map[string]bool{}}
	err = s.rounds(ctx)
	id, finishErr := s.run.Finish()
	if s.result == nil {
		return nil, err
	}
	s.result.Run, s.result.Repairs = id, append(s.done, untried(s.result, s.options.Policy, s.tried)...)
	if s.result.Repairs == nil {
		s.result.Repairs = []Repair{}
	}
	if err != nil {
		return s.result, err
	}
	if !s.declined && s.result.Node.Copied == "" {
		// What cannot expire now, because of a mount, say, is tried again next time.
		_ = target.Expire(time.Now())
	}
	return s.result, finishErr
}

func (d *Doctor) hold() (*repair.Target, error) {
	file, err := d.open(boltstate.Exclusive)
	return &repair.Target{Layout: d.Layout, Host: d.Host, DB: file, Progress: d.Counter("repairing")}, err
}

func release(t *repair.Target) {
	if t.DB != nil {
		_ = t.DB.Close()
	}
}

// session is a repair in progress.
type session struct {
	*Doctor
	options RepairOptions
	target  *repair.Target
	run     *repair.Run

	result          *Result
	done            []Repair
	tried, approved map[string]bool
	declined        bool
}

func (s *session) rounds(ctx context.Context) error {
	for round := 0; ; round++ {
		if err := s.examine(ctx, round == 0); err != nil {
			return err
		}
		plan := slices.DeleteFunc(untried(s.result, s.options.Policy, s.tried), func(r Repair) bool { return r.Status != Planned })
		if len(plan) == 0 || round == maxRounds {
			return nil
		}
		if s.options.Approve != nil && slices.ContainsFunc(plan, func(r Repair) bool { return !s.approved[r.key()] }) {
			if s.declined = !s.options.Approve(s.result, plan); s.declined {
				return nil
			}
			for _, r := range plan {
				s.approved[r.key()] = true
			}
			if s.options.Waits {
				continue
			}
		}
		if err := s.apply(ctx, plan); err != nil {
			return err
		}
	}
}

func (s *session) examine(ctx context.Context, first bool) error {
	n, err := s.Read(s.target.DB)
	if err != nil {
		return err
	}
	s.Gather(ctx, n)
	result := Judge(n)
	if first {
		if err := resolveAlloc(result, &s.options.Policy); err != nil {
			return err
		}
	}
	s.result = result
	return context.Cause(ctx)
}

func (s *session) apply(ctx context.Context, plan []Repair) error {
	if s.target.DB == nil {
		if err := s.refuseAgent(true); err != nil {
			return err
		}
	}
	if s.Cluster != nil {
		s.target.Nomad = s.Client()
		s.target.Consul, _ = s.Cluster.Consul()
	}
	fixes := make([]*repair.Fix, len(plan))
	for i, r := range plan {
		fixes[i] = r.Fix
	}
	failures, err := s.run.Apply(ctx, fixes)
	if err != nil {
		return err
	}
	// A fix may have given the agent its servers' addresses.
	if fresh, err := agentconf.Load(s.Config.Paths); err == nil {
		s.Config.Servers = fresh.Servers
	}
	for i, r := range plan {
		r.Status, s.tried[r.key()] = Applied, true
		if failures[i] != nil {
			r.Status, r.Detail = Failed, failures[i].Error()
		}
		s.done = append(s.done, r)
	}
	return nil
}

// untried lists the fixes that this run has not yet tried, as planned or held.
func untried(result *Result, policy repair.Policy, tried map[string]bool) []Repair {
	repairs := []Repair{}
	for _, f := range result.Findings {
		if f.Fix == nil {
			continue
		}
		r := Repair{Finding: f, Status: Planned, Actions: f.Fix.Actions(), Detail: policy.Holds(f.Check, f.AllocID, f.Fix)}
		if r.Detail != "" {
			r.Status = Held
		}
		if !tried[r.key()] {
			repairs = append(repairs, r)
		}
	}
	return repairs
}

// resolveAlloc turns the policy's prefix into one allocation's whole ID.
func resolveAlloc(result *Result, policy *repair.Policy) error {
	if policy.AllocPrefix == "" {
		return nil
	}
	a, err := result.Node.Find(policy.AllocPrefix)
	if err == nil {
		policy.AllocPrefix = a.ID
	}
	return err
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

// Undo reverts a run; see repair.Target.Undo.
func (d *Doctor) Undo(ctx context.Context, id string, force bool) (*repair.Undone, error) {
	target, err := d.hold()
	if err != nil {
		return nil, err
	}
	defer release(target)
	return target.Undo(ctx, id, force)
}

// Runs lists the runs that can be looked back on.
func (d *Doctor) Runs() ([]repair.PastRun, error) {
	return (&repair.Target{Layout: d.Layout}).Runs()
}
