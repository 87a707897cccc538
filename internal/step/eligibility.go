package step

import (
	"context"
	"time"

	"github.com/statedoctor/statedoctor/internal/text"
)

// MakeEligible lets the scheduler place work on a node that its own shutdown drained.
type MakeEligible struct {
	NodeID string `json:"node_id"`
	// Drained is when that drain began.
	Drained time.Time `json:"drained"`
}

var _ = declare[MakeEligible]("make-eligible", agentMayRun)

func (s MakeEligible) String() string  { return "make node " + text.ShortID(s.NodeID) + " eligible" }
func (MakeEligible) Phase() Phase      { return phaseCluster }
func (MakeEligible) Effects() []Effect { return effect(MakesEligible, "") }

// MayBeMade is false, so that an undo does not take back what somebody else did meanwhile.
func (MakeEligible) MayBeMade() bool { return false }

func (s MakeEligible) Apply(ctx context.Context, env *Env) error {
	if env.Nomad == nil {
		return errNoServer
	}
	return env.Nomad.MakeEligible(ctx, s.NodeID, s.Drained)
}

func (s MakeEligible) Revert(ctx context.Context, env *Env) error {
	err := errNoServer
	if env.Nomad != nil {
		err = env.Nomad.MakeIneligible(ctx, s.NodeID)
	}
	if err != nil {
		return Kept(err.Error() + "; run `" + text.Command("nomad", "node", "eligibility", "-disable", s.NodeID) + "`, with a token that may write nodes if ACLs are on")
	}
	return nil
}

func (s MakeEligible) Reversal(*Env) Reversal {
	return Reversal{
		Verb: Verb{"make", "made"}, Object: "node " + text.ShortID(s.NodeID) + " ineligible",
		Cost: "The node takes no new work. What has been placed on it meanwhile keeps running.",
	}
}
