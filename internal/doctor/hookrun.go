package doctor

import (
	"context"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/repair"
)

// hookRun holds the changes that a hook makes without a finding to lead to them. They pass the same gate and go
// in the same kind of journal.
type hookRun struct {
	*Doctor
	log     Log
	staging Staging
	target  *repair.Target
	run     *repair.Run
}

// beginHook starts a run that holds no lock, and so can apply only what needs no stopped agent.
func (d *Doctor) beginHook(command string, log Log, staging Staging) *hookRun {
	target := &repair.Target{Layout: d.Layout, Host: d.Host}
	return &hookRun{Doctor: d, log: log, staging: staging, target: target, run: target.Begin(command)}
}

// refusal is a reason not to apply a fix unattended.
type refusal string

func (r refusal) Error() string { return string(r) }

// apply carries out a fix if the gate and the staging allow it. If not, the error is a
// refusal. origin is the zero value for a change that no check led to.
func (h *hookRun) apply(ctx context.Context, n *node.Node, origin gate.Origin, proposed *gate.Fix) error {
	decision := gate.Decide(n, proposed)
	if decision.Fix == nil {
		return refusal(decision.Refusal)
	}
	policy := h.staging.policy()
	if origin.Check == "" {
		policy.Only = nil
	}
	switch held := policy.Holds(origin.Check, origin.AllocID, decision.Fix); {
	case held != "":
		return refusal(strings.Join(append([]string{held}, decision.Warnings...), "; "))
	case h.staging.DryRun:
		return errDryRun
	}
	gate.SetOrigin(decision.Fix, origin)
	h.connect(h.target)
	failures, err := h.run.Apply(ctx, []*repair.Fix{decision.Fix})
	if err != nil {
		return err
	}
	return failures[0]
}

// storeToken keeps an identity token that a heartbeat brought, since the old one may stop
// working. fit adapts the fix before it is applied. It reports whether the token was stored.
func (h *hookRun) storeToken(ctx context.Context, n *node.Node, token string, fit func(*gate.Fix) *gate.Fix) bool {
	if token == "" || len(n.State.Damage) > 0 || h.target.DB == nil {
		return false
	}
	fix := gate.Propose("store the node's new identity token", step.Edits(boltstate.PutNodeToken(token)))
	err := h.apply(context.WithoutCancel(ctx), n, gate.Origin{}, fit(fix))
	if err != nil {
		h.log.Printf(LogWarning, "the node's new identity token could not be stored: %s", err)
	}
	return err == nil
}

// finish completes the journal, and returns the run's ID if anything was changed.
func (h *hookRun) finish() string {
	id, err := h.run.Finish()
	if err != nil {
		h.log.Printf(LogWarning, "the journal of this run could not be completed: %s", err)
	}
	return id
}
