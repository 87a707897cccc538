package checks

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
	"github.com/statedoctor/statedoctor/internal/text"
)

var replayedDelete = Check{
	ID:    "service.replayed-delete",
	Title: "a finished allocation's services are deleted again at every start",
	Finds: "A finished allocation had Nomad services. At every start the agent deletes them again and logs an error, which is " +
		"harmless. Removing the allocation's records does not help while the servers still list it, because the agent fetches " +
		"it back.",
	Fixes: "Once none of the services is registered, they are taken out of the job that is stored with the allocation. Its logs " +
		"stay readable. This is safe.",
	Symptom: "attempted to delete non-existent service registration (at every start)",
	needs:   node.State,
	run: eachAlloc(func(_ *node.Node, a *node.Alloc, found func(Finding)) {
		var names []string
		for _, s := range a.Services("nomad") {
			names = append(names, s.Name)
		}
		// While the server lacks the final status or has a registration, the delete still has work to do.
		if len(names) == 0 || a.WillRestore() || a.Gone || len(a.Registrations) > 0 || a.Server != nil && !a.Finished() || a.Alive() == node.Yes {
			return
		}
		f := Finding{
			Severity: Notice, Subject: text.Some(names, 5), Evidence: []string{serverSays(a)},
			Message: "The agent will log an error at every start, deleting " + text.Some(names, 5) + " again.",
		}
		if a.Dead() && a.RegistrationsKnown() {
			f.Evidence = deathEvidence(a, "the server has no registration for it")
			f.Fix = gate.Propose("take the services out of its stored job", step.Edits(boltstate.RemoveNomadServices(a.ID)))
		} else {
			f.Advice = "It can be fixed once the server and the host show that the allocation and its services are gone."
		}
		found(f)
	}),
}

var zombieService = Check{
	ID:    "service.zombie",
	Title: "a dead allocation's Nomad service is still registered",
	Finds: "A Nomad service on this node, in any namespace, is registered for an allocation that is dead. Clients are sent to an " +
		"address where nothing listens.",
	Fixes: "The registration is deleted, which is safe. Over the HTTP API, that takes a token with submit-job in the service's " +
		"namespace.",
	Symptom: "nomad service info lists an allocation that has failed or is gone",
	needs:   provesDeath | node.Services,
	run: eachAlloc(func(_ *node.Node, a *node.Alloc, found func(Finding)) {
		if len(a.Registrations) == 0 || !a.Dead() {
			return
		}
		for _, r := range a.Registrations {
			f := Finding{
				Severity: Error, Subject: r.ID, Evidence: deathEvidence(a, "it is registered in namespace "+r.Namespace),
				Message: fmt.Sprintf("Service %s still sends clients to %s, where nothing runs.", r.Name, net.JoinHostPort(r.Address, strconv.Itoa(r.Port))),
			}
			if r.Deletable() {
				f.Fix = gate.Propose("delete the registration", step.List{step.DeleteService{Registration: r}})
			} else {
				f.Advice = "Nomad's API cannot delete an ID that contains a slash. Servers from " + node.ServerRemovesServices.String() + " drop it when they collect the allocation."
			}
			found(f)
		}
	}),
}

var consulLeftover = Check{
	ID:    "service.consul-leftover",
	Title: "a dead allocation's Consul service is still registered",
	Finds: "The local Consul agent has a service or a sidecar proxy of an allocation that is dead. Nomad's own entries, other " +
		"programs' services and another client's services are never touched. A starting agent may remove such a service by itself: Nomad 1.4.9 " +
		"does so at once if it has the allocation's record, and after a minute if not.",
	Fixes: "The service is deregistered with its checks, which is safe. If nothing shows that the allocation ran on this node, its " +
		"checks must be failing, and the fix needs confirming.",
	Symptom: "Consul lists instances of allocations that no longer exist",
	needs:   provesDeath | node.Consul,
	run: eachAlloc(func(_ *node.Node, a *node.Alloc, found func(Finding)) {
		if len(a.ConsulServices) == 0 || !a.Dead() {
			return
		}
		// A client of another cluster can share the Consul agent, even from another host. If nothing
		// ties the allocation to this node, only failing checks suggest that it is not theirs.
		if !a.Tied() && !failsEveryCheck(a.ConsulServices) {
			return
		}
		for _, s := range a.ConsulServices {
			f := Finding{
				Severity: Warning, Subject: s.ID, Evidence: deathEvidence(a),
				Message: fmt.Sprintf("Consul still lists service %s, with %s, for a dead allocation.", s.Name, text.Count(len(s.Checks), "check")),
				Fix:     gate.Propose("deregister the service and its checks", step.List{step.Deregister{ServiceID: s.ID, AllocID: a.ID}}),
			}
			found(f)
		}
	}),
}

// failsEveryCheck is false for services that have no check.
func failsEveryCheck(services []node.ConsulService) bool {
	var all []node.ConsulCheck
	for _, s := range services {
		all = append(all, s.Checks...)
	}
	return len(all) > 0 && !slices.ContainsFunc(all, func(c node.ConsulCheck) bool { return c.Status != node.Critical })
}
