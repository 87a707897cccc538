package checks

import (
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

var noServers = Check{
	ID:    "start.no-servers",
	Title: "the agent will fail allocations if it starts while no server answers",
	Finds: "No server has a leader or accepts connections, and an allocation cannot be restored without one. That is so if it has " +
		"Nomad services, a template or secret that asks Nomad, an expired workload identity, or a CSI volume that is not " +
		"mounted. If the agent starts now, the allocation fails and its tasks are killed. prestart also runs this check " +
		"whenever it cannot confirm that the agent will reach a leader at once.",
	Fixes: "The Nomad services are deferred: the agent restores the allocation without them, and registers them once it reaches a " +
		"server. This is safe. It is not done for a group with a disconnect block, whose services might never come back. " +
		"For the other needs, prestart waits for a leader, unless a template's own retries last longer than it would wait.",
	Symptom: `pre-run hook "group_services" failed`,
	needs:   node.State,
	start:   atStart{from: Notice, harm: serversHarm},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		var f Finding
		switch {
		case n.Reach.Outage != "" && !n.Settings.IsServer && len(a.NeedsServer()) > 0:
			f = Finding{
				Severity: Error, Evidence: []string{n.Reach.Outage},
				Message: "It will fail if the agent starts now: its " + strings.Join(a.NeedsServer(), " and ") + " need a server.",
			}
			if slices.Equal(a.NeedsServer(), []string{"templates"}) {
				f.Message = "It will fail if the agent starts now and the outage outlasts the retries of its templates."
			}
		case n.Starting && !n.Reach.Confirmed && a.CanDefer():
			f = Finding{
				Severity: Warning, Evidence: []string{whyUnconfirmed(n)},
				Message: "It will fail if the agent does not reach a leader within seconds: its Nomad services need one.",
			}
		default:
			return
		}
		if a.CanDefer() {
			f.Fix = gate.Propose("defer its Nomad services until the agent reaches a server", step.Edits(boltstate.DeferServices(a.ID)))
		} else {
			f.Advice, f.Commands = adviseToWait(n, "the cluster has a leader", "--require-server")
		}
		found(f)
	}),
}

// adviseToWait offers prestart as the way to wait, on a node where it would.
func adviseToWait(n *node.Node, until string, flags ...string) (advice string, commands []string) {
	advice = "Start the agent only once " + until + ". "
	if n.Given.Observing {
		return advice + "prestart will not wait for that, since the hooks only observe on this node.", nil
	}
	return advice + "This command waits for that:", []string{n.Command(append([]string{"prestart"}, flags...)...)}
}

func whyUnconfirmed(n *node.Node) string {
	switch {
	case n.Offline:
		return "no server was asked"
	case n.Settings.IsServer:
		return "the agent is a server itself, and has no leader until it has started"
	case n.Settings.Discovery != "":
		return "the agent must first find its servers through " + n.Settings.Discovery
	case n.Reach.Leader:
		return "not every server in the agent's config led to the leader in time"
	}
	return "no leader answered in time: " + n.Reach.Problem
}

var vaultOut = Check{
	ID:    "start.vault",
	Title: "the agent will fail allocations if it starts while Vault is sealed or down",
	Finds: "Vault is sealed or does not answer, and a task that the agent will restore needs it. After a reboot, the task's login " +
		"to Vault fails at once. After a restart of the agent the task keeps its token, but is killed if it has a Vault " +
		"template that runs out of retries.",
	Fixes:   "prestart waits for Vault, and sends the node's heartbeat while it waits. If that keeps other allocations down, it waits only for --hold.",
	Symptom: "Vault: failed to derive vault token",
	needs:   node.State,
	start:   atStart{from: Error, harm: onError(Fails, "it needs Vault, which is sealed or down")},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		if vault, missing := a.MissingVault(); missing {
			f := Finding{
				Severity: Error, Subject: vault.Address, Evidence: []string{vault.Problem},
				Message: "It may fail if the agent starts now: it uses Vault, which is " + string(vault.State) + ".",
			}
			f.Advice, f.Commands = adviseToWait(n, "Vault is back", "--timeout=10m", "--hold=10m")
			found(f)
		}
	}),
}
