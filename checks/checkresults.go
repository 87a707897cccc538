package checks

import (
	"cmp"
	"fmt"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

// ownerlessResults finds the check results of allocations that state.db no longer has.
func ownerlessResults(n *node.Node, found func(Finding)) {
	var owners []string
	strays := map[string][]boltstate.Edit{}
	for _, result := range n.State.CheckResults {
		if id := result.AllocID; n.State.Alloc(id) == nil {
			if strays[id] == nil {
				owners = append(owners, id)
			}
			strays[id] = append(strays[id], boltstate.Delete(result.Path()))
		}
	}
	for _, id := range owners {
		found(Finding{
			Severity: Notice, AllocID: id, Subject: "check_results", Evidence: []string{"state.db has no such allocation"},
			Message: "Nothing will ever remove " + text.Count(len(strays[id]), "stored check result") + " of this allocation.",
			Fix:     gate.Propose("delete the check results", step.Edits(strays[id]...)),
		})
	}
}

// staleResults finds the results for which the agent runs no check. It tries to stop that check at the next in-place
// update, and panics. Until then it counts the result towards the allocation's health.
func staleResults(n *node.Node, a *node.Alloc, found func(Finding)) {
	// The fix for a bad record may write another job, and sees to the results itself.
	if len(a.CheckResults) == 0 || a.NeedsServerCopy() {
		return
	}
	var edits []boltstate.Edit
	seen := map[boltstate.Mismatch]bool{}
	f := Finding{Severity: Warning, Subject: "check_results"}
	for _, result := range a.CheckResults {
		if result.Mismatch == "" || result.Mismatch == boltstate.MismatchPossible && (!n.Starting || worthKeeping(a, result)) {
			continue
		}
		seen[result.Mismatch], edits = true, append(edits, boltstate.Delete(result.Path()))
		// The check's name is left out, as it may hold a value of the node's metadata.
		f.Evidence = append(f.Evidence, fmt.Sprintf("result %.8s (%s): %s", result.CheckID, cmp.Or(result.Status, "no status"), mismatches[result.Mismatch]))
	}
	if len(edits) == 0 || node.DropsStaleResults.In(n.ClientVersion()) == node.Yes {
		return
	}
	const cost = " The job's next in-place update would then panic the agent."
	switch {
	case seen[boltstate.MismatchStale] && n.AgentRuns():
		f.Message = "The agent holds the result of a check that it does not run, and the job's next in-place update will panic it. " +
			"A restart alone does not mend that: the result must be deleted while the agent is stopped."
	case seen[boltstate.MismatchStale]:
		f.Message = "A stored check result belongs to no check of the job, and the agent will load it." + cost
	case seen[boltstate.MismatchAtStart]:
		f.Message = "A check gets a new ID at this start, and the agent will keep its old result too." + cost
	default:
		f.Message = "A check may get a new ID at this start, and the agent would keep its old result too." + cost
	}
	f.Fix = gate.Propose("delete "+text.Count(len(edits), "check result")+", as the agent stores new ones", step.Edits(edits...))
	found(f)
}

var mismatches = map[boltstate.Mismatch]string{
	boltstate.MismatchStale:    "no check of the job has its ID now",
	boltstate.MismatchAtStart:  "its check's ID changes with the node's settings or Nomad's release",
	boltstate.MismatchPossible: "its check's ID depends on something that only the starting agent knows",
}

// worthKeeping reports whether it could do harm to delete a result that may still be right. With no result, the check is
// pending for half an interval, which check_restart counts as a failure. And a deployment would count a failing allocation
// as healthy until the agent has set its checks up.
func worthKeeping(a *node.Alloc, result boltstate.CheckResult) bool {
	if result.Status != "success" {
		return a.Local.Deploy == nil || a.Local.Deploy.Healthy == nil
	}
	if result.PendingRisk != boltstate.RiskEarlierRestart {
		return result.PendingRisk != ""
	}
	for _, t := range a.TasksToRun() {
		if (t.Hook == "" || t.Sidecar) && !a.SeenRunning(t.Name) {
			return true
		}
	}
	return false
}
