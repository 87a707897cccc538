package checks

import (
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

var lostFingerprint = Check{
	ID:    "node.lost-fingerprint",
	Title: "the node no longer offers what one of its running allocations needs",
	Finds: "For 20 s the node has told the servers that a running task's driver is undetected or unhealthy, or that it lacks the " +
		"allocation's bridge or CNI network, or Consul for its services. The scheduler places nothing of that kind here, and " +
		"can stop a system job at its next evaluation.",
	Fixes:   "You get advice: the command that shows the driver's health, or a restart of the agent once the network or Consul is back.",
	Symptom: "missing drivers, or missing network, in a job's placement failures",
	needs:   node.State | node.Server,
	start:   atStart{harm: costsNothing},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		offers := n.Cluster.Node.Fingerprint
		if offers == nil || n.InTouchFor() < syncMargin || !a.WillRestore() || a.Server == nil || !a.Server.Wanted() || a.LocalStatus() != node.Running {
			return
		}
		lacks := func(subject, what, advice string, commands ...string) {
			found(Finding{
				Severity: Warning, Subject: subject, Evidence: []string{serverSays(a)}, Advice: advice, Commands: commands,
				Message: "The node no longer offers " + what + ", so the allocation cannot be updated or replaced here.",
			})
		}
		var down []string
		for _, t := range a.TasksToRun() {
			if t.State == boltstate.TaskRunning && driverIsDown(n, t.Driver) && !slices.Contains(down, t.Driver) {
				down = append(down, t.Driver)
				lacks(t.Driver, "the "+t.Driver+" driver", "The agent may be unable to stop or restart its tasks. This shows the driver's health:", nodeStatusCommand(n))
			}
		}
		if mode := a.Spec().NetworkMode; a.Spec().CNINetwork() != "" && !slices.Contains(offers.NetworkModes, mode) {
			lacks(mode, "network mode "+mode, "Put back the network's file in cni_config_dir, or load the bridge module. "+restartAdvice, restartCommands(n)...)
		}
		if len(a.Services("consul")) > 0 && !offers.Consul {
			lacks("consul", "Consul", "See that the Consul agent answers, which Nomad checks every 15 s. This shows the node's attributes:", nodeStatusCommand(n))
		}
	}),
}

func driverIsDown(n *node.Node, driver string) bool {
	offers := n.Cluster.Node.Fingerprint
	return offers != nil && !slices.Contains(offers.Drivers, driver)
}
