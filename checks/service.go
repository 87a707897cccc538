package checks

import (
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/cluster"
	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/text"
	"github.com/statedoctor/statedoctor/repair"
)

var replayedDelete = Check{
	ID:    "service.replayed-delete",
	Title: "a finished allocation's services are deleted again at every start",
	Finds: "A finished allocation with Nomad services. At every start the agent deletes them again and logs an error. " +
		"It is harmless. Pruning does not help while the server lists the allocation: the agent fetches it back.",
	Fixes:   "Safe, once the server has none of the services: take them out of the job stored with the allocation. Its logs stay readable.",
	Symptom: "attempted to delete non-existent service registration (at every start)",
	needs:   evidence.State,
	run: eachAlloc(func(n *evidence.Node, a *evidence.Alloc, found func(Finding)) {
		var names []string
		for _, s := range a.Services("nomad") {
			names = append(names, s.Name)
		}
		// While the server lacks the final status or has a registration, the delete still has work to do.
		if len(names) == 0 || a.WillRestore() || a.Gone || len(a.Registrations) > 0 || a.Server != nil && !a.Finished() || a.Alive() == evidence.Yes {
			return
		}
		f := Finding{
			Severity: Notice, Subject: text.Some(names, 5), Evidence: []string{serverSays(a)},
			Message: "The agent will log an error at every start, deleting " + text.Some(names, 5) + " again.",
		}
		if a.Dead() && slices.Contains(n.Cluster.ServiceNamespaces, a.Local.Namespace) {
			f.Evidence = deathEvidence(a, "the server has no registration for it")
			f.Fix = repair.New("take the services out of its stored job", repair.Edit(boltstate.RemoveNomadServices(a.ID))).SafeIf(true)
		} else {
			f.Advice = "It can be fixed once the server and the host show that the allocation and its services are gone."
		}
		found(f)
	}),
}

var zombieService = Check{
	ID:      "service.zombie",
	Title:   "a dead allocation's Nomad service is still registered",
	Finds:   "A registration on this node, in any namespace, whose allocation is dead. Clients are sent to an address where nothing listens.",
	Fixes:   "Safe: delete the registration. The token needs submit-job in its namespace.",
	Symptom: "nomad service info lists an allocation that has failed or is gone",
	needs:   provesDeath | evidence.Services,
	run: eachAlloc(func(_ *evidence.Node, a *evidence.Alloc, found func(Finding)) {
		if len(a.Registrations) == 0 || !a.Dead() {
			return
		}
		for _, r := range a.Registrations {
			f := Finding{
				Severity: Error, Subject: r.ID, Evidence: deathEvidence(a, "it is registered in namespace "+r.Namespace),
				Message: fmt.Sprintf("Service %s still sends clients to %s, where nothing runs.", r.Name, net.JoinHostPort(r.Address, strconv.Itoa(r.Port))),
			}
			if r.Deletable() {
				f.Fix = repair.New("delete the registration", repair.DeleteService(r)).SafeIf(true)
			} else {
				f.Advice = "Nomad's API cannot delete an ID that contains a slash. Servers from 1.8 drop it when they collect the allocation."
			}
			found(f)
		}
	}),
}

var consulLeftover = Check{
	ID:    "service.consul-leftover",
	Title: "a dead allocation's Consul service is still registered",
	Finds: "A service or sidecar proxy in the local Consul agent whose allocation is dead. " +
		"Nomad's own entries, other programs' services and another client's are never touched.",
	Fixes:   "Safe: deregister it, with its checks. If nothing shows that it ran on this node, its checks must be failing, and it needs confirming.",
	Symptom: "Consul lists instances of allocations that no longer exist",
	needs:   provesDeath | evidence.Consul,
	run: eachAlloc(func(_ *evidence.Node, a *evidence.Alloc, found func(Finding)) {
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
				Fix:     repair.New("deregister the service and its checks", repair.DeregisterService(s.ID)).SafeIf(a.Tied()),
			}
			if !a.Tied() {
				f.Evidence = append(f.Evidence, "nothing shows that it ran on this node, so it may be another cluster's")
			}
			found(f)
		}
	}),
}

// failsEveryCheck is false for services that have no check.
func failsEveryCheck(services []cluster.ConsulService) bool {
	var all []cluster.ConsulCheck
	for _, s := range services {
		all = append(all, s.Checks...)
	}
	return len(all) > 0 && !slices.ContainsFunc(all, func(c cluster.ConsulCheck) bool { return c.Status != "critical" })
}
