package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/repair"
)

// Options says what one command may do.
type Options struct {
	// Command is recorded in the journal.
	Command string
	Policy  gate.Policy
	// DryRun plans, and changes nothing.
	DryRun bool
	// Request, if set, takes the place of the checks' fixes.
	Request *Request

	// Approve, if set, sees a plan before it is applied, and says whether to go on.
	Approve func(ctx context.Context, found *result.Result, plan []result.Repair) bool
	// Asks says that Approve puts a question to a person, during which the node may change.
	Asks bool

	// Log must not block.
	Log logs.Log
	// OnOutcome, if set, is told what became of fixes as soon as that is known.
	OnOutcome func([]result.Repair)
}

// Session is one command's work on the node, which is undone as one run.
type Session struct {
	*Doctor
	Options
	// Next is how the next look is asked for.
	Next gather.Request
	// Last is the latest look, as the plan goes by it.
	Last *result.Result
	// Done has the fixes that have an outcome: applied, failed or held for good.
	Done []result.Repair
	// Declined says that the operator answered no.
	Declined bool
	// UntilReboot, after Finish, says that the run's journal is under /run.
	UntilReboot bool

	target          *repair.Target
	run             *repair.Run
	tried, approved map[string]bool
	// shown has the check and the allocation of each approved fix.
	shown map[[2]string]bool
	// seen counts the entries of Done that came before the latest look.
	seen      int
	runID     string
	finishErr error
}

// Begin starts a session. It takes no lock, and writes nothing yet.
func (d *Doctor) Begin(o Options) *Session {
	target := d.Target()
	return &Session{
		Doctor: d, Options: o, Next: d.Usual, target: target, run: target.Begin(o.Command),
		tried: map[string]bool{}, approved: map[string]bool{}, shown: map[[2]string]bool{},
	}
}

// Lock keeps the agent from starting until Finish. While something else has state.db, it tries for up to wait.
func (s *Session) Lock(ctx context.Context, wait time.Duration) (err error) {
	if s.target.DB, err = s.lock(ctx, wait); err == nil {
		s.Next.Access, s.Policy.AgentRuns = gather.Held, s.Policy.AgentRuns && s.Policy.Restarts
	}
	return err
}

// Quiet ends the reports of progress, for work that must not wait for a terminal.
func (s *Session) Quiet() { s.Next.Progress, s.target.Progress = nil, nil }

// Peek takes a look that the plan does not go by.
func (s *Session) Peek(ctx context.Context) (*result.Result, error) { return s.look(ctx, s.request()) }

// request is Next, with the file that a fix may have made or replaced.
func (s *Session) request() gather.Request {
	r := s.Next
	r.File = s.target.DB
	return r
}

// Look examines the node, and plans from that.
func (s *Session) Look(ctx context.Context) error {
	found, err := s.Peek(ctx)
	if err != nil {
		return err
	}
	return s.Use(found)
}

// Use plans from a look that has just been taken.
func (s *Session) Use(found *result.Result) error {
	if s.Last == nil && s.Policy.AllocPrefix != "" {
		a, err := found.Node.Find(s.Policy.AllocPrefix)
		if err != nil {
			return err
		}
		s.Policy.AllocPrefix = a.ID
	}
	if err := s.narrow(found); err != nil {
		return err
	}
	s.seen = len(s.Done)
	return nil
}

// Revise plans from a changed copy of the latest look's facts. That is no new look, and so shows no fix to have failed.
func (s *Session) Revise(n *node.Node) error { return s.narrow(result.Of(n)) }

func (s *Session) narrow(found *result.Result) error {
	narrowed := *found
	narrowed.Findings = slices.Clone(found.Findings)
	if err := s.Request.narrow(&narrowed); err != nil {
		return err
	}
	s.Last = &narrowed
	return nil
}

// Reread is for when there is no time to look again. It shows what the fixes did to state.db, and nothing else.
func (s *Session) Reread(ctx context.Context) error {
	fresh, err := s.ReadState(ctx, s.request())
	if err != nil {
		return err
	}
	n := *s.Last.Node
	n.State = fresh.State
	n.Link()
	return s.Revise(&n)
}

// Stale reports whether a fix has been tried since the latest look.
func (s *Session) Stale() bool {
	return slices.ContainsFunc(s.Done[s.seen:], func(r result.Repair) bool { return r.Status != result.Held })
}

// Node has the facts of the latest look.
func (s *Session) Node() *node.Node { return s.Last.Node }

// untried lists the fixes of the latest look that have no outcome yet, as planned or held.
func (s *Session) untried() []result.Repair {
	repairs := []result.Repair{}
	for _, f := range s.Last.Findings {
		if f.Fix == nil {
			continue
		}
		r := result.Plan(f)
		if r.Detail = s.Policy.WhyHeld(f.Fix); r.Detail != "" {
			r.Status = result.Held
		}
		if !s.tried[r.Key] {
			repairs = append(repairs, r)
		}
	}
	return repairs
}

// Plan lists those of them that the policy allows.
func (s *Session) Plan() []result.Repair {
	return slices.DeleteFunc(s.untried(), func(r result.Repair) bool { return r.Status != result.Planned })
}

// Tried reports whether a fix has an outcome.
func (s *Session) Tried(r result.Repair) bool { return s.tried[r.Key] }

// SetOutcome notes what became of a fix, which is then not planned again.
func (s *Session) SetOutcome(r result.Repair, status result.Status, detail string) {
	// A step's error begins with the step, which may be the whole of the fix. Whoever prints the detail names the fix.
	r.Status, r.Detail, s.tried[r.Key] = status, strings.TrimPrefix(detail, r.Fix.Summary+": "), true
	s.Done = append(s.Done, r)
	if s.Request != nil && !r.Fix.OnlyDefers() {
		s.Request.tried = true
	}
}

// Finish closes the run and gives up the lock. It may be called again.
func (s *Session) Finish() (run string, err error) {
	if s.run != nil {
		s.runID, s.finishErr = s.run.Finish()
		s.UntilReboot = s.run.UntilReboot()
		if s.run = nil; s.target.DB != nil {
			_ = s.target.DB.Close()
		}
		s.target.DB, s.Next.Access = nil, gather.Beside
	}
	return s.runID, s.finishErr
}

// Result finishes the session, and says what was done and what remains. It is nil if the node was never examined.
func (s *Session) Result(failure error) (*result.Result, error) {
	run, err := s.Finish()
	if s.Last == nil {
		return nil, cmp.Or(failure, err)
	}
	s.verify()
	found := *s.Last
	found.Run, found.Repairs = run, append(append([]result.Repair{}, s.Done...), s.untried()...)
	found.UntilReboot = s.UntilReboot
	// No look came after these fixes, so what they were for is still among the findings.
	if unseen := s.Done[s.seen:]; len(unseen) > 0 {
		applied := map[string]bool{}
		for _, r := range unseen {
			applied[r.Key] = r.Status == result.Applied
		}
		found.Findings = slices.DeleteFunc(slices.Clone(found.Findings), func(f checks.Finding) bool { return applied[result.KeyOf(f)] })
	}
	return &found, cmp.Or(failure, err)
}
