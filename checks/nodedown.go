package checks

import (
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

var nodeDown = Check{
	ID:    "node.down",
	Title: "the servers have marked this node down",
	Finds: "The node missed its heartbeat, so the servers count its allocations as lost. Their tasks may still be running, and the " +
		"agent stops them as soon as it reaches a server. If nothing is running and the agent is stopped, this is only a " +
		"notice.",
	Fixes: "There is no fix, since a lost allocation cannot be brought back. You get the commands that show whether replacements " +
		"are running.",
	Symptom: "node TTL expired (on the leader), or missed heartbeat",
	needs:   node.Server,
	run: func(n *node.Node, found func(Finding)) {
		if !n.Down() {
			return
		}
		var doomed, jobs []string
		lost, certain := 0, true
		for _, a := range n.Allocs() {
			// reconnect.will-stop judges whether a disconnected allocation is kept.
			if !a.WillRestore() || a.Disconnected() || a.Reported() {
				continue
			}
			if lost++; a.Alive() == node.No {
				continue
			}
			doomed, certain = append(doomed, text.Alloc(a.ID, a.Spec().Job)), certain && a.Alive() == node.Yes
			if status := jobCommand(a, "status"); a.Server != nil && len(jobs) < 5 && !slices.Contains(jobs, status) {
				jobs = append(jobs, status)
			}
		}
		f := Finding{Severity: Error, Subject: n.Name(), Evidence: []string{"the server has the node as down"}}
		if since := n.Cluster.Node.StatusUpdatedAt; !since.IsZero() {
			f.Evidence[0] += " since " + since.UTC().Format(time.RFC3339)
		}
		nodeStatus := text.Command("nomad", "node", "status", n.Identity.ID)
		still := "still running"
		if !certain {
			still = "that may still be running"
		}
		if len(doomed) > 0 {
			f.Evidence = append(f.Evidence, "lost: "+text.Some(doomed, 10))
		}
		switch {
		case n.AgentRuns():
			f.Message = "The agent is running, but its heartbeats do not reach the servers, so they have marked the node down."
			if len(doomed) > 0 {
				f.Message += " Once it reconnects, it will stop " + text.Count(len(doomed), "allocation") + " " + still + " here."
			}
			f.Advice = "Look in the agent's log for why it cannot heartbeat. These show whether replacements are running, and the node's events:"
			f.Commands = append(jobs, nodeStatus)
		case len(doomed) > 0:
			f.Message = "The servers have marked the node down. Once the agent starts, it will stop " + text.Count(len(doomed), "allocation") + " " + still + " here."
			f.Advice = "They cannot be kept. Before you start the agent, check that replacements are running, or can be placed here:"
			f.Commands = append(jobs, nodeStatus)
		case lost > 0:
			f.Severity, f.Message = Notice, "The servers have marked the node down, and given up its "+text.Count(lost, "allocation")+". No task of them is running."
			f.Advice = "Start the agent, and the node takes work again."
		default:
			return
		}
		found(f)
	},
}
