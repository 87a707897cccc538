package doctor

import (
	"context"
	"slices"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/step"
)

// maxRounds is well above the longest chain of fixes that unlock one another.
const maxRounds = 12

// Stage is what a caller adds to the loop. Each field may be nil.
type Stage struct {
	// Choose takes the fixes that the policy allows, and returns those of this stage.
	Choose func(plan []result.Repair) []result.Repair
	// Later reports whether a fix is only approved in this stage, and applied in the next.
	Later func(result.Repair) bool
	// Limit bounds the time of one round's changes.
	Limit func(context.Context) (context.Context, context.CancelFunc)
	// Look takes the place of Session.Look. applied is empty after a question.
	Look func(ctx context.Context, applied []result.Repair) error
}

// Run is the loop. From the latest look it applies what the policy allows, and what that
// unlocks, until nothing is left. It returns the approved fixes that are for a later stage.
func (s *Session) Run(ctx context.Context, stage Stage) (later []result.Repair, err error) {
	for round := 0; round < maxRounds && !s.DryRun; round++ {
		before, plan := len(s.Done), s.Plan()
		if stage.Choose != nil {
			plan = stage.Choose(plan)
		}
		plan, asked := s.approve(ctx, plan)
		var now []result.Repair
		later = nil
		for _, r := range plan {
			if stage.Later != nil && stage.Later(r) {
				later = append(later, r)
			} else if !asked {
				// After a question the node is looked at again first.
				now = append(now, r)
			}
		}
		if len(now) > 0 {
			err = s.applyWithin(ctx, now, stage.Limit)
		}
		if s.report(s.Done[before:]); err != nil || len(now) == 0 && !asked {
			return later, err
		}
		if stage.Look == nil {
			err = s.Look(ctx)
		} else {
			err = stage.Look(ctx, now)
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// approve returns the part of a plan that may be applied, and says whether a person has just agreed to it.
//
// One plan gets one question. The yes covers the fixes that were shown, and the safe ones that those unlock or
// that the start needs. Any other is held. Only a new plan is asked about: one whose fix has changed
// during the question, or one without which the start would go wrong.
func (s *Session) approve(ctx context.Context, plan []result.Repair) (approved []result.Repair, asked bool) {
	if s.Approve == nil {
		return plan, false
	}
	answered, show := s.Answered(), false
	unlocked := slices.ContainsFunc(s.Done, func(r result.Repair) bool { return r.Status == result.Applied })
	for _, r := range plan {
		switch urgent := r.Fix.Urgent; {
		case s.approved[r.Key], answered && r.Fix.Safety == gate.Safe && (unlocked || urgent):
		case answered && !urgent && (unlocked || !s.shown[[2]string{r.Check, r.AllocID}]):
			s.SetOutcome(r, result.Held, result.NotApproved)
			continue
		default:
			show = true
		}
		approved = append(approved, r)
	}
	if show {
		if s.Declined = !s.Approve(ctx, s.Last, approved); s.Declined {
			return nil, false
		}
	}
	for _, r := range approved {
		s.approved[r.Key], s.shown[[2]string{r.Check, r.AllocID}] = true, true
	}
	return approved, show && s.Asks
}

// Answered reports whether a person has said yes to a plan.
func (s *Session) Answered() bool { return s.Asks && len(s.approved) > 0 }

func (s *Session) report(outcomes []result.Repair) {
	if s.OnOutcome != nil && len(outcomes) > 0 {
		s.OnOutcome(outcomes)
	}
}

// verify lets a fix count as one only if the latest look no longer shows its fault.
func (s *Session) verify() {
	var failed []result.Repair
	for i := range s.Done {
		r := &s.Done[i]
		switch {
		case r.Status != result.Applied || r.WaitsFor != "" || i >= s.seen || !checks.Remains(r.Finding, s.Node(), s.Last.Findings):
		case r.Fix.Does(step.Evaluates | step.Retires):
			r.WaitsFor, r.Detail = result.Scheduler, "the servers have taken the request, and the scheduler has yet to act on it"
		default:
			r.Status, r.Detail = result.Failed, "it was done, and the fault is still there"
			failed = append(failed, *r)
		}
	}
	s.report(failed)
}
