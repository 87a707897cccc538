package doctor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"syscall"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/gather"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/step"
)

// Refusal is a reason for which a fix is held, and has not failed. As the cause of a Stage's Limit, it holds what is cut off.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// errDryRun is why a fix that would have been applied was not.
const errDryRun = Refusal("this is a dry run")

func (s *Session) applyWithin(ctx context.Context, plan []result.Repair, limit func(context.Context) (context.Context, context.CancelFunc)) error {
	if limit != nil {
		var cancel context.CancelFunc
		ctx, cancel = limit(ctx)
		defer cancel()
	}
	fixes := make([]*gate.Fix, len(plan))
	for i, r := range plan {
		fixes[i] = r.Fix
	}
	failures, err := s.apply(ctx, fixes)
	// If the journal cannot be written, only these fixes fail. What follows, such as a wait, may need no disk.
	if _, unwritable := errors.AsType[syscall.Errno](err); unwritable {
		for _, r := range plan {
			s.SetOutcome(r, result.Failed, err.Error())
		}
		return nil
	} else if err != nil {
		return err
	}
	for i, r := range plan {
		switch cutOff, held := errors.AsType[Refusal](context.Cause(ctx)); {
		case failures[i] == nil && s.Next.Access != gather.Held && s.Next.Agent.State != node.StateStopped && r.Fix.Does(step.AddsConfig):
			r.WaitsFor = result.AgentRestart
			s.SetOutcome(r, result.Applied, "it is written, and waiting for a restart of the agent")
		case failures[i] == nil:
			s.SetOutcome(r, result.Applied, "")
		case held:
			s.SetOutcome(r, result.Held, cutOff.Error())
		case s.Next.Access != gather.Held && errors.Is(failures[i], fsutil.ErrChanged):
			s.SetOutcome(r, result.Held, failures[i].Error())
		default:
			s.SetOutcome(r, result.Failed, failures[i].Error())
		}
	}
	return nil
}

// apply is the one way by which a fix reaches the node. It returns each one's failure.
func (s *Session) apply(ctx context.Context, fixes []*gate.Fix) ([]error, error) {
	if s.Next.Access == gather.Held && s.target.DB == nil {
		if err := s.refuseAgent(ctx, false); err != nil {
			return nil, err
		}
	}
	if s.Cluster != nil {
		s.target.Nomad = s.Client()
		s.target.Consul, _ = s.Caller(s.Next).Consul()
	}
	failures, err := s.run.Apply(ctx, fixes)
	if slices.ContainsFunc(fixes, func(f *gate.Fix) bool { return f.Does(step.AddsConfig | step.NamesServers | step.RemovesServersFile) }) {
		if config, err := s.Agent.LoadConfig(); err == nil {
			s.UseConfig(config)
		}
	}
	return failures, err
}

// Propose applies one change outside the loop, if the gate allows it on these facts and the policy does too. If
// they do not, the error is a Refusal. f needs only a Fix; with a Check, the outcome is listed in Done.
func (s *Session) Propose(ctx context.Context, n *node.Node, f checks.Finding) (err error) {
	decision := gate.Decide(n, f.Fix)
	if err = Refusal(decision.Refusal); decision.Fix != nil {
		f.Fix = decision.Fix
		f.Fix.Origin = gate.Origin{Check: f.Check, AllocID: f.AllocID, Job: f.Job}
		err = s.applyOne(ctx, decision)
	}
	if f.Check == "" {
		return err
	}
	// A failed fix may be tried again, and then only its last outcome counts.
	r := result.Plan(f)
	s.Done = slices.DeleteFunc(s.Done, func(earlier result.Repair) bool { return earlier.Status == result.Failed && earlier.Key == r.Key })
	s.seen = min(s.seen, len(s.Done))
	switch _, refused := errors.AsType[Refusal](err); {
	case err == nil:
		s.SetOutcome(r, result.Applied, "")
	case errors.Is(err, errDryRun):
		s.SetOutcome(r, result.Planned, "")
	case refused:
		s.SetOutcome(r, result.Held, err.Error())
	default:
		s.SetOutcome(r, result.Failed, err.Error())
	}
	return err
}

func (s *Session) applyOne(ctx context.Context, decision gate.Decision) error {
	if held := s.Policy.WhyHeld(decision.Fix); held != "" {
		return Refusal(strings.Join(append([]string{held}, decision.Warnings...), "; "))
	}
	if s.DryRun {
		return errDryRun
	}
	failures, err := s.apply(ctx, []*gate.Fix{decision.Fix})
	if err != nil {
		return err
	}
	return failures[0]
}

// StoreToken keeps an identity token that a heartbeat brought, since the old one may stop working. fit,
// if set, adapts the fix before it is applied. It reports whether the token was stored.
func (s *Session) StoreToken(ctx context.Context, token string, fit func(*gate.Fix) *gate.Fix) bool {
	if token == "" || s.Last == nil || len(s.Node().State.Damage) > 0 || s.target.DB == nil {
		return false
	}
	fix := gate.Propose("store the node's new identity token", step.Edits(boltstate.PutNodeToken(token)))
	if fit != nil {
		fix = fit(fix)
	}
	err := s.Propose(context.WithoutCancel(ctx), s.Node(), checks.Finding{Fix: fix})
	if err != nil {
		s.Log.Printf(logs.Warning, "the node's new identity token could not be stored: %s", err)
	}
	return err == nil
}

// Undo reverts a run, under the lock if the session has it.
func (s *Session) Undo(ctx context.Context, id string, force bool) (*result.Undone, error) {
	if s.Cluster != nil {
		s.target.Connect = func(ctx context.Context) *cluster.Client {
			s.Connect(ctx, s.Next)
			return s.Client()
		}
	}
	return s.target.Undo(ctx, id, force)
}
