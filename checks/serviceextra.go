package checks

import (
	"fmt"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

var extraService = Check{
	ID:    "service.extra",
	Title: "a running allocation has a registration that it should not have",
	Finds: "Nomad or Consul lists a service of a running allocation that its job no longer has, lists it a second time, or " +
		"lists it for a task that has ended. Clients are sent where nothing may listen. It runs only beside an agent that has " +
		"been ready for 10 s.",
	Fixes: "You get the command that removes the registration. The agent puts Consul's right by itself within 30 s, so that " +
		"finding may pass.",
	Symptom: "a service lists an allocation twice, or one whose job no longer has that service",
	needs:   node.State | node.Server | node.Processes,
	start:   atStart{harm: costsNothing},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		// A job that is deferred, damaged or behind the servers' is not the one that the services came from.
		if n.InTouchFor() < node.SettleTime || !a.Serves() || a.Deferred() || a.Corrupt() || a.Server == nil || len(a.Server.Differences) > 0 {
			return
		}
		report := func(l listing, severity Severity, task, why string) {
			f := Finding{
				Severity: severity, Subject: l.ID, Task: task, Evidence: []string{serverSays(a)},
				Message: fmt.Sprintf("%s still sends the clients of %s to %s, although %s.", providerName(l), l.Name, listedAt(l), why),
				Advice:  "Remove the registration:", Commands: []string{text.Command("consul", "services", "deregister", "-id="+l.ID)},
			}
			if l.Provider == "nomad" {
				f.Commands = []string{text.Command("nomad", "service", "delete", "-namespace="+a.Local.Namespace, "--", l.Name, l.ID)}
			}
			found(f)
		}
		for _, l := range extraListings(a) {
			report(l, Warning, "", "the allocation's job has no such service")
		}
		for _, l := range listingsOf(a) {
			if len(l.Services) > 0 && !slices.ContainsFunc(l.Services, func(s boltstate.Service) bool { return !taskHasEnded(a, s.Task) }) {
				report(l, Error, l.Services[0].Task, "task "+l.Services[0].Task+" has ended")
			}
		}
	}),
}

func taskHasEnded(a *node.Alloc, name string) bool {
	task := a.Local.Task(name)
	return task != nil && task.State == boltstate.TaskDead && !a.HasRunner(name)
}
