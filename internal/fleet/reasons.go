package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// exitNotFound is a shell's exit code for a command that it cannot find.
const exitNotFound = 127

// whyNotPlaced says why the scheduler gave the node no scan. An evaluation only
// counts its failures, so the node's own record comes first.
func whyNotPlaced(n *api.NodeListStub, eval *api.Evaluation) string {
	switch driver := n.Drivers["raw_exec"]; {
	case n.Status != api.NodeStatusReady:
		return "the node is " + n.Status
	case n.Drain:
		return "the node is draining, so it takes no jobs"
	case n.SchedulingEligibility == api.NodeSchedulingIneligible:
		return "the node is ineligible, so it takes no jobs"
	case driver == nil || !driver.Detected || !driver.Healthy:
		return "the raw_exec driver is not enabled on the node"
	}
	for _, metric := range eval.FailedTGAllocs {
		if metric != nil && len(metric.DimensionExhausted) > 0 {
			return "the node has no room for the scan (out of " + strings.Join(slices.Sorted(maps.Keys(metric.DimensionExhausted)), ", ") + ")"
		}
	}
	if eval.Status != api.EvalStatusComplete {
		return "the job's evaluation is " + eval.Status + ": " + eval.StatusDescription
	}
	return "the scheduler placed no scan on the node, which may have no room for it"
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
