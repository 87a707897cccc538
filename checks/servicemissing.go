package checks

import (
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// deferralTime is how long an agent that has registered may take to fetch the jobs that
// were deferred. It waits up to a minute after a failed request for its allocations.
const deferralTime = 90 * time.Second

var serviceMissing = Check{
	ID:    "service.missing",
	Title: "a running allocation's service is not registered",
	Finds: "An allocation is running, but its service is not registered in Nomad or in Consul, so clients cannot find it. The " +
		"servers delete a node's Nomad services when it misses a heartbeat, and the agent does not register them again. The " +
		"check also finds a Consul service that lacks its sidecar proxy or a check, and deferred services that are still " +
		"missing 90 s after the agent registered. It runs only beside an agent that has been ready for 10 s, since a starting " +
		"agent registers every service. For a group with a shutdown_delay it is a notice unless the node has missed a " +
		"heartbeat, because `nomad alloc restart` takes the services away for that long and records nothing.",
	Fixes: "For Nomad services the agent is restarted, which keeps the tasks running and needs confirming. Or restart the allocation. " +
		"For Consul you get advice: the agent itself tries again every 30 s.",
	Symptom: "No service registrations found",
	needs:   node.State | node.Server | node.Services | node.Processes,
	breaks:  Error,
	start:   atStart{harm: costsNothing, mended: isRegistered},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		if n.InTouchFor() < node.SettleTime || a.Server == nil || !a.Server.Wanted() || a.Server.ClientStatus != node.Running || a.Alive() == node.No {
			return
		}
		checkConsulListings(n, a, found)
		f := Finding{Severity: Error, Evidence: []string{serverSays(a)}}
		switch missing := a.UnregisteredServices(); {
		case a.Deferred() && n.AgentRegistered() && n.InTouchFor() >= deferralTime:
			f.Subject = text.Some(a.Local.DeferredServices, 5)
			f.Message = "The agent has not fetched its deferred Nomad services again, so it neither registers nor checks them: " + f.Subject + "."
			f.Evidence = append(f.Evidence, "the agent has been connected to the servers for "+n.InTouchFor().Round(time.Second).String())
		case len(missing) > 0:
			f.Subject = text.Some(node.ServiceNames(missing), 5)
			f.Message = "It is running, but clients cannot find it. These Nomad services are not registered: " + f.Subject + "."
			explainMissing(n, a, missing, &f)
		default:
			return
		}
		f.Fix, f.Advice = gate.ProposeRestart(), "A restart of the agent registers them again. So does a restart of the allocation's tasks:"
		f.Commands = []string{restartTaskCommand(a, "")}
		if a.Deferred() {
			f.Advice = "Restart the agent while the servers have a leader. Or replace the allocation:"
			f.Commands = []string{stopCommand(a)}
		}
		found(f)
	}),
}

func isRegistered(a *node.Alloc) bool {
	return a.Server != nil && !a.Server.Wanted() || a.RegistrationsKnown() && !a.Deferred() && len(a.UnregisteredServices()) == 0
}

// explainMissing adds the cause, if it is known.
func explainMissing(n *node.Node, a *node.Alloc, missing []boltstate.Service, f *Finding) {
	missed := n.Cluster.Node.MissedHeartbeatAt
	agent, _ := n.Agent()
	switch {
	case missed.After(a.Server.Created) && missed.After(agent.Started):
		f.Evidence = append(f.Evidence, "the node missed a heartbeat at "+missed.UTC().Format(time.RFC3339)+", and the servers then delete its services")
	default:
		allowForRestart(a, missing, f)
	}
}

// allowForRestart lowers a finding if the agent may have taken the group's services away for a
// restart: it records nothing until the group's shutdown_delay is over.
func allowForRestart(a *node.Alloc, missing []boltstate.Service, f *Finding) {
	if a.Local.ShutdownDelay > 0 && !slices.ContainsFunc(missing, func(s boltstate.Service) bool { return s.Task != "" }) {
		f.Severity = Notice
		f.Message += " That is normal for " + a.Local.ShutdownDelay.String() + ", its shutdown_delay, if it is being restarted."
	}
}

func checkConsulListings(n *node.Node, a *node.Alloc, found func(Finding)) {
	gaps := consulGapsOf(n, a)
	report := func(severity Severity, services []boltstate.Service, cost string) {
		if len(services) == 0 {
			return
		}
		f := Finding{
			Severity: severity, Subject: text.Some(node.ServiceNames(services), 5), Evidence: []string{serverSays(a)},
			Advice: "The agent registers them again within 30 s, unless Consul refuses: look for \"failed to update services in Consul\" in " +
				"its log. If only this allocation's stay away, have it replaced.",
			Commands: []string{stopCommand(a)},
		}
		f.Message = cost + ": " + f.Subject + "."
		allowForRestart(a, services, &f)
		found(f)
	}
	report(Error, gaps.Services, "It is running, but clients cannot find it. These Consul services are not registered")
	report(Error, gaps.Proxies, "The mesh cannot reach it. The sidecar proxies of these Consul services are not registered")
	report(Warning, gaps.Checks, "Consul would not notice if it failed. These services lack some of their checks")
}
