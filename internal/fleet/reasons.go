package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/statedoctor/statedoctor/internal/text"
)

// exitNotFound is a shell's exit code for a command that it cannot find.
const exitNotFound = 127

// obstacle is why a node cannot be given the job.
type obstacle struct {
	// reason is the word for programs, and why the clause for people.
	reason, why string
	// command removes the obstacle, or shows more of it.
	command string
}

func nodeCommand(n *api.NodeListStub, words ...string) string {
	return text.Command(slices.Concat([]string{"nomad", "node"}, words, []string{n.ID})...)
}

// obstacleOf goes by the node's own record. It is nil if the node can run the job, given room.
func obstacleOf(n *api.NodeListStub) *obstacle {
	switch driver := n.Drivers["raw_exec"]; {
	case n.Status != api.NodeStatusReady:
		return &obstacle{n.Status, "the node is " + n.Status, nodeCommand(n, "status")}
	case n.Drain:
		return &obstacle{"draining", "the node is draining, so it takes no jobs", nodeCommand(n, "drain", "-monitor")}
	// This comes before ineligible, as making such a node eligible would not help.
	case driver == nil || !driver.Detected || !driver.Healthy:
		return &obstacle{"no-raw-exec", "the raw_exec driver is not enabled on the node", nodeCommand(n, "status", "-verbose")}
	case n.SchedulingEligibility == api.NodeSchedulingIneligible:
		return &obstacle{"ineligible", "the node is ineligible, so it takes no jobs", nodeCommand(n, "eligibility", "-enable")}
	}
	return nil
}

// whyNotPlaced goes by the evaluation, which only counts its failures over all the nodes.
func whyNotPlaced(n *api.NodeListStub, eval *api.Evaluation) *obstacle {
	o := &obstacle{"not-placed", "the scheduler placed no scan on the node, which may have no room for it", nodeCommand(n, "status")}
	if eval.Status != api.EvalStatusComplete {
		o.why = "the job's evaluation is " + eval.Status + ": " + eval.StatusDescription
	}
	for _, metric := range eval.FailedTGAllocs {
		if metric != nil && len(metric.DimensionExhausted) > 0 {
			o.reason, o.why = "no-room", "the node has no room for the scan (out of "+strings.Join(slices.Sorted(maps.Keys(metric.DimensionExhausted)), ", ")+")"
		}
	}
	return o
}

// whyNoReport says why a task ended without leaving a report.
func whyNoReport(t *target, stderr string) string {
	var events []*api.TaskEvent
	if state := t.alloc.TaskStates[taskName]; state != nil {
		events = state.Events
	}
	for _, event := range events {
		switch {
		case event.Type == api.TaskTerminated && event.ExitCode == exitNotFound:
			return "statedoctor is not installed on the node, or is not in the agent's PATH"
		case event.Type == api.TaskTerminated && failed(t.alloc):
			line, _, _ := strings.Cut(strings.TrimSpace(stderr), "\n")
			return strings.TrimSuffix(fmt.Sprintf("the scan failed (%s): %.200s", event.DisplayMessage, line), ": ")
		case event.Type == api.TaskDriverFailure || event.Type == api.TaskSetupFailure:
			return fmt.Sprintf("the scan could not start: %.200s", event.DisplayMessage)
		}
	}
	switch {
	case t.alloc.DesiredStatus != api.AllocDesiredStatusRun:
		return "the scan was stopped: " + cmp.Or(t.alloc.DesiredDescription, t.alloc.DesiredStatus)
	case t.readErr != nil:
		return "its report could not be read: " + t.readErr.Error()
	}
	return "the scan ended with no report"
}

// whyLate says how far a node had come when the time was up.
func whyLate(t *target, lookErr error) string {
	switch {
	case lookErr != nil:
		return lookErr.Error()
	case t.alloc == nil:
		return "the scheduler has not placed the scan"
	case t.alloc.ClientStatus == api.AllocClientStatusPending:
		return "the node has not started the scan"
	case t.readErr != nil:
		return "its report could not be read: " + t.readErr.Error()
	}
	return "the scan is still running"
}
