package doctor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/repair"
)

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
	// lookUntil, if set, is when the next look must end, however long state.db takes to read.
	lookUntil time.Time
}

// begin takes the lock, unless the repair is live. The caller releases the target.
func (d *Doctor) begin(o RepairOptions) (*session, error) {
	hold := d.hold
	if o.Live {
		hold = d.beside
	}
	target, err := hold()
	if err != nil {
		return nil, err
	}
	return d.sessionOf(target.Begin(o.Command), o), nil
}

func (d *Doctor) sessionOf(run *repair.Run, o RepairOptions) *session {
	return &session{Doctor: d, options: o, target: run.Target, run: run, tried: map[string]bool{}, approved: map[string]bool{}}
}

// finish closes the run. The result is nil if the node was never examined.
func (s *session) finish() (*Result, error) {
	id, err := s.run.Finish()
	if s.result != nil {
		s.result.Run, s.result.Repairs = id, append(slices.Clone(s.done), untried(s.result, s.options, s.tried)...)
		if s.result.Repairs == nil {
			s.result.Repairs = []Repair{}
		}
	}
	return s.result, err
}

// plan lists the fixes of the last look that the policy allows and that have not been tried.
func (s *session) plan() []Repair {
	return slices.DeleteFunc(untried(s.result, s.options, s.tried), func(r Repair) bool { return r.Status != Planned })
}

// settled notes what became of a fix, which is then not planned again.
func (s *session) settled(r Repair, status RepairStatus, detail string) {
	r.Status, r.Detail, s.tried[r.key] = status, detail, true
	s.done = append(s.done, r)
	if request := s.options.Request; request != nil && !isDeferral(r.Finding) {
		request.tried = true
	}
}

func (s *session) rounds(ctx context.Context) error {
	for round := 0; ; round++ {
		if err := s.examine(ctx); err != nil {
			return err
		}
		plan := s.plan()
		if len(plan) == 0 || round == maxRounds {
			return nil
		}
		if s.options.Approve != nil && slices.ContainsFunc(plan, func(r Repair) bool { return !s.approved[r.key] }) {
			if s.declined = !s.options.Approve(ctx, s.result, plan); s.declined {
				return nil
			}
			for _, r := range plan {
				s.approved[r.key] = true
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

func (s *session) examine(ctx context.Context) error {
	result, err := s.judge(ctx)
	if err != nil {
		return err
	}
	if s.result == nil || s.options.Request != nil {
		if err := s.options.resolve(result); err != nil {
			return err
		}
	}
	s.result = result
	return context.Cause(ctx)
}

func (s *session) judge(ctx context.Context) (*Result, error) {
	if s.options.Live {
		return s.Scan(ctx, true)
	}
	r := s.Request
	r.File, r.Starting = s.target.DB, s.options.starting
	if !s.lookUntil.IsZero() {
		r.Budget = time.Until(s.lookUntil)
	}
	n, err := s.Look(ctx, r)
	if n == nil {
		return nil, err
	}
	return Judge(n), nil
}

func (s *session) apply(ctx context.Context, plan []Repair) error {
	if s.target.DB == nil && !s.options.Live {
		if err := s.refuseAgent(true, true); err != nil {
			return err
		}
	}
	s.connect(s.target)
	fixes := make([]*repair.Fix, len(plan))
	for i, r := range plan {
		fixes[i] = r.Fix
	}
	failures, err := s.run.Apply(ctx, fixes)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(fixes, writesConfig) {
		if fresh, err := agentconf.Load(s.Config().Paths); err == nil {
			config := *s.Config()
			config.Servers, config.Templates = fresh.Servers, fresh.Templates
			s.UseConfig(&config)
		}
	}
	for i, r := range plan {
		switch {
		case failures[i] == nil:
			s.settled(r, Applied, "")
		case errors.Is(context.Cause(ctx), errLeftForLater):
			s.settled(r, Held, errLeftForLater.Error())
		case s.options.Live && errors.Is(failures[i], fsutil.ErrChanged):
			s.settled(r, Held, failures[i].Error())
		default:
			s.settled(r, Failed, failures[i].Error())
		}
	}
	return nil
}

func writesConfig(f *repair.Fix) bool {
	return slices.ContainsFunc(gate.Steps(f), func(s step.Step) bool {
		_, writes := s.(step.WriteConfig)
		return writes
	})
}

// untried lists the fixes that this run has not yet tried, as planned or held.
func untried(result *Result, o RepairOptions, tried map[string]bool) []Repair {
	repairs := []Repair{}
	for _, f := range result.Findings {
		if f.Fix == nil {
			continue
		}
		r := Repair{Finding: f, Status: Planned, Actions: f.Fix.Actions(), Detail: o.whyHeld(f), key: keyOf(f)}
		if r.Detail != "" {
			r.Status = Held
		}
		if !tried[r.key] {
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
