package checks

import (
	"slices"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

var agentCrashLoop = Check{
	ID:    "agent.crash-loop",
	Title: "the agent does not stay up",
	Finds: "The agent has ended by itself, and systemd is starting it again, waits to, or has given up. Its tasks run on with " +
		"nobody to manage them, and the servers replace them once the node has missed its heartbeat. An agent that is up, but " +
		"has crashed three times or more and last did so within 10 minutes, is a notice. One that was stopped by hand is not " +
		"reported. Nor is one that has crashed under Restart=no, or that has no systemd unit: it counts as stopped. Just after " +
		"an automatic restart, a scan watches the agent for up to 10 s.",
	Fixes: "It has no fix of its own. If another finding keeps the agent from starting, `statedoctor repair` stops the unit, applies " +
		"that fix and starts the unit again. Otherwise you get the command that explains the agent's log.",
	Symptom: "Main process exited, or Start request repeated too quickly",
	run: func(n *node.Node, found func(Finding)) {
		status := n.AgentStatus
		agent, _ := n.Agent()
		shaky := status.State == node.StateRunning && status.Restarts >= loopRestarts && n.Now.Sub(agent.Started) < 2*longWait
		if status.State != node.StateCrashLoop && !shaky {
			return
		}
		f := Finding{
			Severity: Error, Subject: status.Unit, Message: "The agent keeps exiting, and systemd keeps starting it again.",
			Advice: "No fix is known for the cause. Have the agent's log explained:",
			Commands: []string{
				text.Command("journalctl", "--unit", status.Unit, "--lines", "500") + " | statedoctor explain -",
			},
		}
		switch {
		case shaky:
			f.Severity, f.Message = Notice, "The agent is running, but has crashed several times, and last did so minutes ago."
		case status.GaveUp:
			f.Message = "The agent kept exiting, and systemd has given up starting it."
		case status.Restarts <= 1:
			f.Message = "The agent has exited, and systemd is starting it again."
		}
		if status.Restarts > 0 {
			f.Evidence = []string{"systemd has restarted " + status.Unit + " " + text.Count(status.Restarts, "time")}
		}
		found(f)
	},
}

// explainCrashLoop points the crash loop's advice at a finding that keeps the agent from starting, if there is one.
func explainCrashLoop(n *node.Node, findings []Finding) {
	at := slices.IndexFunc(findings, func(f Finding) bool { return f.Check == agentCrashLoop.ID })
	if at < 0 {
		return
	}
	loop := &findings[at]
	causes := slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return !Start{Node: n}.StopsAgent(f) })
	if i := slices.IndexFunc(causes, func(f Finding) bool { return f.Fix == nil }); i >= 0 {
		loop.Advice, loop.Commands = "The finding "+causes[i].Check+" keeps it from starting. Follow the advice there.", nil
	} else if len(causes) > 0 {
		loop.Advice = "The finding " + causes[0].Check + " keeps it from starting. This stops the unit, repairs that, and starts the unit again:"
		loop.Commands = []string{n.Command("repair")}
	}
}
