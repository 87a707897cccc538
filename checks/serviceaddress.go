package checks

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

var wrongAddress = Check{
	ID:    "service.wrong-address",
	Title: "a running allocation is listed at an address that is not its own",
	Finds: "A service, in Nomad or in Consul, has another address or port than its address_mode gives now: the host's, the " +
		"allocation's or its container's. Or an allocation's ports are at an address that the host no longer has, as after a " +
		"reboot with a new lease. That is only a notice while the node still offers the address, which may be a floating one, or " +
		"while no server can say. An address that the job sets is not judged.",
	Fixes: "You get advice. An allocation keeps its host address for life, so it must be replaced. For any other address, a " +
		"restart of its tasks is enough.",
	Symptom: "a running allocation's service gets no traffic after the machine's address has changed",
	needs:   node.State | node.Processes,
	breaks:  Error,
	settled: (*node.Alloc).NetworkSettled,
	start:   atStart{harm: remains},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		// Before its tasks run, the machine may still be waiting for its address.
		if n.Host.Own == nil || !a.Serves() || a.Corrupt() {
			return
		}
		listings := a.Listings()
		var lost []netip.Addr
		for _, port := range a.Local.Ports {
			if ip := node.ParseAddress(port.HostIP); n.HostLacks(ip) && !slices.Contains(lost, ip) {
				lost = append(lost, ip)
				found(lostHostAddress(n, a, ip, listings))
			}
		}
		// A registration follows a task's restart a moment later. The host's address does not depend on that.
		if a.InMotion() {
			return
		}
		for _, l := range listings {
			if f, wrong := misplaced(n, a, l); wrong && !slices.Contains(lost, l.Address) {
				found(f)
			}
		}
	}),
}

func lostHostAddress(n *node.Node, a *node.Alloc, ip netip.Addr, listings []node.Listing) Finding {
	f := Finding{Severity: Error, Subject: ip.String(), Evidence: []string{"no interface of the host has " + ip.String()}}
	var labels, names []string
	for _, port := range a.Local.Ports {
		if node.ParseAddress(port.HostIP) == ip {
			labels = append(labels, fmt.Sprintf("%s (%d)", port.Label, port.Value))
		}
	}
	for _, l := range listings {
		if l.Address == ip {
			names = append(names, l.Name)
		}
	}
	f.Evidence = append(f.Evidence, "its ports there: "+text.Some(labels, 5))
	f.Message = "Its ports are at " + ip.String() + ", an address that the host no longer has."
	switch {
	case len(names) > 0:
		f.Message = "Clients of " + text.Some(names, 3) + " are sent to " + ip.String() + ", an address that the host no longer has."
	case !bindsTo(n, a, ip):
		f.Severity = Notice
		f.Evidence = append(f.Evidence, "nothing is registered, forwarded or listening there, so only a task that binds to it or hands it out is affected")
	}
	adviseReplacing(a, &f, "An allocation keeps the address that it was placed at.")
	if n.MayOffer(ip) {
		f.Severity = Notice
		f.Advice = "That may be meant, as for a floating address. If it is gone for good, the node may still offer it, since the agent looks " +
			"only as it starts. Restart the agent, and then have the allocation replaced."
		f.Commands = append(restartCommands(n), stopCommand(a))
	}
	return f
}

// bindsTo reports whether one of the allocation's ports is listened on, forwarded or published at that one address of the host.
func bindsTo(n *node.Node, a *node.Alloc, ip netip.Addr) bool {
	for _, port := range a.Local.Ports {
		if _, listens := slices.BinarySearchFunc(n.Host.Own.Adrift, netip.AddrPortFrom(ip, uint16(port.Value)), netip.AddrPort.Compare); listens {
			return true
		}
	}
	there := func(p node.MappedPort) bool { return p.HostIP == ip }
	return slices.ContainsFunc(a.Results, func(r node.CachedResult) bool { return r.Setup != nil && slices.ContainsFunc(r.Setup.Ports, there) }) ||
		slices.ContainsFunc(a.OwnContainers(""), func(c node.Container) bool { return slices.ContainsFunc(c.Net.Published, there) })
}

// misplaced is false for a registration that is right, or whose right place is unknown.
func misplaced(n *node.Node, a *node.Alloc, l node.Listing) (f Finding, wrong bool) {
	places := a.Places(l)
	for i, p := range places {
		if p.Whose == node.OfHost && n.InCloud(l.Address) {
			places[i].Addresses = nil
		}
	}
	if len(places) == 0 || slices.ContainsFunc(places, func(p node.Place) bool { return p.Fits(l) }) {
		return f, false
	}
	right := places[max(0, slices.IndexFunc(places, func(p node.Place) bool { return p.Port == l.Port }))]
	f = Finding{
		Severity: Error, Subject: l.ID, Task: l.Services[0].Task,
		Message:  fmt.Sprintf("%s sends the clients of %s to %s, which is not where it runs.", providerName(l), l.Name, listedAt(l)),
		Advice:   "The agent registers a service afresh when its tasks restart:",
		Commands: []string{restartTaskCommand(a, l.Services[0].Task)},
	}
	if !right.FitsAddress(l) {
		var has []string
		for _, ip := range right.Addresses {
			has = append(has, ip.String())
		}
		f.Evidence = append(f.Evidence, "the "+right.Whose+"'s address for it is "+text.Some(has, 3))
	}
	if right.Port != 0 && right.Port != l.Port {
		f.Evidence = append(f.Evidence, "its port is "+strconv.Itoa(right.Port))
	}
	// The agent keeps the address that the group's network had when it was made.
	if status := a.Local.Network; right.Whose == node.OfAlloc && status != nil && !right.FitsAddress(l) &&
		(node.ParseAddress(status.Address) == l.Address || node.ParseAddress(status.AddressIPv6) == l.Address) {
		adviseReplacing(a, &f, "The agent has the same old address for it.")
	}
	return f, true
}

func providerName(l node.Listing) string {
	if l.Provider == "consul" {
		return "Consul"
	}
	return "Nomad"
}

func listedAt(l node.Listing) string {
	if !l.Address.IsValid() {
		return "port " + strconv.Itoa(l.Port)
	}
	return net.JoinHostPort(l.Address.String(), strconv.Itoa(l.Port))
}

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
		report := func(l node.Listing, severity Severity, task, why string) {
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
		for _, l := range a.ExtraListings() {
			report(l, Warning, "", "the allocation's job has no such service")
		}
		for _, l := range a.Listings() {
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
