package checks

import (
	"fmt"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// An agent offers its stored identity token with every request, valid or not. Servers that know the node let it
// register with an expired one, and refuse all else: a heartbeat, and the requests of a restore that outrun the
// registration. An agent with no token offers its secret, which they take at once.
//
// By default a token lasts 24 h and is renewed with a third of that left, so it can expire after 8 h with no server.

const tokenSubject = "identity token"

func knownNode(n *node.Node) bool { return n.Cluster != nil && n.Cluster.Node != nil }

func checkNodeToken(n *node.Node, found func(Finding)) {
	if !n.TokenSpent() {
		return
	}
	f := Finding{
		Severity: Warning, Subject: tokenSubject, Evidence: tokenEvidence(n),
		Message: "The node's identity token has expired, so the servers will refuse its requests until it has registered again.",
	}
	agentRuns := n.AgentRuns()
	drop := step.Edits(boltstate.Delete(boltstate.IdentityPath()))
	if knownNode(n) {
		switch {
		case agentRuns:
			f.Severity, f.Message = Error, "The node's identity token has expired, so the servers refuse its heartbeats until it registers again, as at a restart."
		case slices.ContainsFunc(n.Allocs(), asksAsTheNode):
			f.Severity, f.Message = Error, "The node's identity token has expired, so the servers will refuse the agent as it restores allocations, and those may fail."
		}
		if n.Reach.SecretRefused || n.Identity.SecretFile != node.IDSound {
			f.Advice = "Put the node's secret-id right first. Without the token, the agent has only that to offer."
		} else {
			f.Fix = gate.Propose("drop the token, so that the node uses its secret", drop)
		}
		found(f)
		return
	}
	if n.Cluster != nil {
		// While servers take the token, it is the node's way back in with no introduction. One
		// that another cluster signed is no lockout yet: a starting agent gives that up by itself.
		if said := n.Credentials(); !said.TokenAcceptedAt.IsZero() || !n.TokenExpired() && !agentRuns {
			return
		}
		f.Severity = Error
		f.Message = "The node's identity token has expired and the servers have forgotten the node, so they will refuse it."
		f.Evidence = append(f.Evidence, "if the agent is given an introduction token, that one must still be valid")
	}
	// Servers that have forgotten the node refuse its secret too. Registering afresh works whether they have or not.
	f.Fix = gate.Propose("drop the token, and have the node register as it did at first", drop, step.Edits(boltstate.Delete(boltstate.RegistrationPath())))
	found(f)
}

func tokenEvidence(n *node.Node) (evidence []string) {
	said, expires := n.Credentials(), n.State.Identity.Expires.UTC().Format(time.RFC3339)
	if said.TokenRefused {
		evidence = append(evidence, n.Reach.Address+" refuses it")
	}
	if n.TokenExpired() {
		evidence = append(evidence, fmt.Sprintf("it expired at %s, by this machine's clock", expires))
	} else {
		evidence = append(evidence, fmt.Sprintf("it is meant to last until %s, so a clock is wrong or its signing key is gone", expires))
	}
	if said.SecretAccepted {
		evidence = append(evidence, "the servers know the node, and accept its secret")
	}
	return evidence
}

func asksAsTheNode(a *node.Alloc) bool { return len(a.NeedsServer()) > 0 }

// stopsAsThisNode is true of every error of node.identity but one: a node that the servers know can still register with an expired token.
func stopsAsThisNode(n *node.Node, f Finding) bool { return f.Subject != tokenSubject || !knownNode(n) }

func identityHarm(st Start, f Finding, a *node.Alloc) Effect {
	switch {
	case f.Severity == Error && stopsAsThisNode(st.Node, f):
		return Effect{Harm: Lost, Why: clause(f.Message)}
	case f.Subject != tokenSubject:
		return Effect{Harm: MayFail, Why: clause(f.Message)}
	case asksAsTheNode(a):
		return Effect{Harm: MayFail, Why: "the node's identity token has expired, and its restore may ask the servers before the agent has a new one"}
	}
	return Effect{}
}
