package checks

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

var noServers = Check{
	ID:    "start.no-servers",
	Title: "the agent will fail allocations if it starts while no server answers",
	Finds: "The servers have no leader or accept no connections, and an allocation cannot be restored without one. It needs " +
		"one if it has Nomad services, a template or secret that asks Nomad, an expired workload identity, or a CSI volume that " +
		"is not mounted. If the agent starts now, the allocation fails and its tasks are killed. prestart also runs this check " +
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
	run: eachUnmet(node.OnVault, "Vault is back", func(u node.Unmet) string {
		return "It may fail if the agent starts now: it uses Vault, which is " + string(u.Health.State) + "."
	}),
}

var consulOut = Check{
	ID:    "start.consul",
	Title: "the agent will fail allocations if it starts while Consul is down or has no leader",
	Finds: "The Consul agent does not answer or has no leader, and an allocation that the agent will restore needs it. Before Nomad " +
		"1.10.5 the agent logs in to Consul for each workload identity at every start, and kills the tasks if that one try " +
		"fails. Later releases do so only if they have no token stored, as after an upgrade or a rescue. On any release, an " +
		"Envoy sidecar needs the Consul agent, and a template that asks Consul kills its task when it runs out of retries.",
	Fixes: "prestart waits for Consul, and sends the node's heartbeat while it waits. If that keeps other allocations down, it waits " +
		"only for --hold. It does not wait if systemd starts Consul only after the agent.",
	Symptom: "failed to derive Consul token for service",
	needs:   node.State,
	start:   atStart{from: Error, harm: consulHarm},
	run: eachUnmet(node.OnConsul, "Consul has a leader", func(u node.Unmet) string {
		switch {
		case u.HoldsRescue:
			return "It cannot be rescued now: its " + u.What + " would need Consul, and " + consulTrouble(u.Health) + "."
		case u.Retries > 0:
			return "It will fail if the agent starts now and the outage outlasts the retries of its " + u.What + ": " + consulTrouble(u.Health) + "."
		}
		return "It will fail if the agent starts now: its " + u.What + " get one try, and " + consulTrouble(u.Health) + "."
	}),
}

func consulTrouble(h node.Health) string {
	if h.State == node.HealthDown {
		return "Consul is down"
	}
	return "Consul has no leader"
}

func consulHarm(_ Start, _ Finding, a *node.Alloc) Effect {
	switch unmet := a.Unmet(node.OnConsul, node.AnyOutage); {
	case len(unmet) == 0, unmet[0].HoldsRescue:
		// The check that would rescue it says what becomes of it.
		return Effect{}
	case unmet[0].Retries > 0:
		return Effect{MayFail, consulTrouble(unmet[0].Health) + ", and it fails if that outlasts the retries of its " + unmet[0].What}
	default:
		return Effect{Fails, consulTrouble(unmet[0].Health) + ", and its " + unmet[0].What + " get one try as the agent starts"}
	}
}

// eachUnmet reports each allocation that an outage of Vault or Consul would fail, by the need that fails first.
func eachUnmet(on node.Dependency, until string, message func(node.Unmet) string) func(*node.Node, func(Finding)) {
	return eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		unmet := a.Unmet(on, node.AnyOutage)
		if len(unmet) == 0 {
			return
		}
		cluster := unmet[0].Health
		f := Finding{Severity: Error, Subject: cluster.Address, Evidence: []string{cluster.Problem}, Message: message(unmet[0])}
		if cluster.HeldUnit == "" {
			f.Advice, f.Commands = adviseToWait(n, until, "--timeout=10m", "--hold=10m")
		} else {
			f.Message += " No wait can help, since systemd starts " + cluster.HeldUnit + " only after the agent."
			f.Advice = "Take away the ordering that puts " + cluster.HeldUnit + " after the agent's unit."
		}
		found(f)
	})
}

func serversHarm(_ Start, f Finding, a *node.Alloc) Effect {
	needs := a.NeedsServer()
	// Only a group's service fails the restore. A task's keeps its old registration.
	if !slices.ContainsFunc(a.Services("nomad"), func(s boltstate.Service) bool { return s.Task == "" }) {
		needs = slices.DeleteFunc(needs, func(what string) bool { return what == "Nomad services" })
	}
	switch {
	case len(needs) == 0:
		return Effect{}
	case f.Severity == Error:
		return Effect{Harm: Fails, Why: "the servers are out, and its " + strings.Join(needs, " and ") + " need one"}
	}
	return Effect{Harm: MayFail, Why: "it fails unless the agent reaches a leader within seconds, and " + f.Evidence[0]}
}

var slowDiscovery = Check{
	ID:    "start.slow-discovery",
	Title: "the agent may restore allocations before it has found a server",
	Finds: "The config lists no servers, so the agent finds them with a retry_join query or through Consul. If that takes more " +
		"than a few seconds, the allocations that cannot be restored without a server fail.",
	Fixes: "The servers' addresses are written to statedoctor-servers.hcl in the agent's config directory. This needs confirming. " +
		"prestart --write-servers keeps such a file up to date.",
	Symptom: `group_services" failed: no servers`,
	needs:   node.State,
	run: func(n *node.Node, found func(Finding)) {
		var exposed []string
		for _, a := range n.Allocs() {
			if len(a.NeedsServer()) > 0 || a.Deferred() {
				exposed = append(exposed, text.ShortID(a.ID))
			}
		}
		if n.Settings.Discovery == "" || len(exposed) == 0 {
			return
		}
		f := Finding{
			Severity: Warning, Subject: "client.servers",
			Message: fmt.Sprintf("Servers are found only through %s. If that is slow, %s will fail.",
				n.Settings.Discovery, text.Count(len(exposed), "allocation")),
			Evidence: []string{"their setup needs a server: " + text.Some(exposed, 10)},
		}
		if f.Fix = writeServers(n); f.Fix == nil {
			f.Advice = "Add client { servers = [...] } to the agent's config. prestart --write-servers FILE keeps such a file fresh."
		}
		found(f)
	},
}

func writeServers(n *node.Node) *gate.Fix {
	if n.Settings.ConfigDir == "" || n.Lacks(node.Server|node.Directories) != "" {
		return nil
	}
	write, err := step.WriteServers(filepath.Join(n.Settings.ConfigDir, "statedoctor-servers.hcl"), n.Cluster.Peers, false)
	if err != nil {
		return nil
	}
	return gate.Propose("write the servers' addresses to "+write.Path, step.List{write})
}
