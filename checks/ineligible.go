package checks

import (
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

// drainMargin is how long the servers may take to end a drain that has reached its deadline, or has nothing left to move.
const drainMargin = 2 * time.Minute

var nodeIneligible = Check{
	ID:    "node.ineligible",
	Title: "the node takes no work, and nobody asked for that",
	Finds: "The agent is running and the node is ineligible, because drain_on_shutdown drained it as the agent last stopped, or " +
		"because the servers rejected too many plans for it. It also finds a drain that has not ended 2 minutes after its deadline " +
		"or its last allocation. A node that a person or a job drained or made ineligible is not reported.",
	Fixes: "A node that only its own shutdown drained is made eligible, once you confirm. That needs no token on servers that let a node " +
		"drain itself; with ACLs on, its undo takes one with node:write. If that drain is still going, or nothing shows that the node " +
		"was eligible before it, you get the command.",
	Symptom: "the node is ready and ineligible, and runs nothing",
	needs:   node.Server,
	start:   atStart{harm: costsNothing},
	run: func(n *node.Node, found func(Finding)) {
		agent, runs := n.Agent()
		record := n.Cluster.Node
		if !n.Live || !runs || record.Status != node.NodeReady || record.Eligible {
			return
		}
		why, drain := n.WhyIneligible(), record.Drain
		f := Finding{
			Severity: Warning, Subject: n.Name(), Evidence: []string{"the servers have the node as ineligible"},
			Commands: []string{text.Command("nomad", "node", "eligibility", "-enable", n.Identity.ID)},
		}
		byShutdown := why == node.ByShutdown || why == node.ByShutdownOrPerson
		if byShutdown {
			f.Evidence = append(f.Evidence, "the drain of "+drain.Started.UTC().Format(time.RFC3339)+` has the agent's message, "shutting down"`)
		}
		if record.Draining {
			f.Commands = []string{text.Command("nomad", "node", "drain", "-disable", "-yes", n.Identity.ID)}
		}
		switch {
		case record.Draining && drainIsStuck(n):
			f.Message = "The node's drain should have ended, and has not, so the node cannot be made eligible."
			f.Evidence = append(f.Evidence, "the drain last changed at "+drain.Updated.UTC().Format(time.RFC3339))
			f.Advice = "This ends the drain and lets the node take work. To keep work off it, add -keep-ineligible:"
		// An agent that is older than its own drain is still stopping. Both times are rounded down to the second.
		case byShutdown && agent.Started.Before(drain.Started.Add(-time.Second)) && (record.Draining || n.Now.Sub(drain.Updated) < node.SettleTime):
			return
		case byShutdown && record.Draining:
			f.Message = "The drain that the agent began as it last stopped is still going. It will stop the node's allocations, and leave the node ineligible."
			f.Advice = "Unless somebody wants the node drained, end that:"
		case record.Draining:
			return
		case why == node.ByRejectedPlans:
			f.Message = "The servers made the node ineligible because they kept rejecting plans for it, so it takes no new work."
			f.Advice = `The leader's log gives the cause, after "plan for node rejected". It is often a port that two allocations have. Once that is put right:`
		case why == node.ByShutdownOrPerson:
			f.Message = "The node takes no work: the agent drained it as it last stopped, and Nomad does not make it eligible again."
			f.Evidence = append(f.Evidence, "a person may have made it ineligible already: another drain came first, or the node's last ten events do not show")
			f.Advice = "Unless the node is meant to stay empty:"
		case why == node.ByShutdown:
			f.Severity, f.Message = Error, "The node takes no work: the agent drained it as it last stopped, and Nomad does not make it eligible again."
			f.Fix = gate.Propose("make the node eligible", step.List{step.MakeEligible{NodeID: n.Identity.ID, Drained: drain.Started}})
			f.Advice = "This does so by hand:"
		default:
			return
		}
		found(f)
	},
}

func drainIsStuck(n *node.Node) bool {
	drain := n.Cluster.Node.Drain
	if drain == nil {
		return false
	}
	recent := func(t time.Time) bool { return n.Now.Sub(t) < drainMargin }
	// At the deadline the servers stop all that is left, and end the drain without waiting for that.
	if !drain.Deadline.IsZero() && !recent(drain.Deadline) {
		return true
	}
	return !recent(drain.Updated) && n.Cluster.AllocProblem == "" && n.Lacks(node.State) == "" &&
		!slices.ContainsFunc(n.Allocs(), func(a *node.Alloc) bool {
			return a.Server != nil && (!a.Server.Finished() || recent(a.Server.Modified))
		})
}
