package checks

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"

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
	settled: networkSettled,
	start:   atStart{harm: unchangedByStart},
	run: eachAlloc(func(n *node.Node, a *node.Alloc, found func(Finding)) {
		// Before its tasks run, the machine may still be waiting for its address.
		if n.Host.Own == nil || !a.Serves() || a.Corrupt() {
			return
		}
		listings := listingsOf(a)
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
			if f, wrong := wrongPlace(n, a, l); wrong && !slices.Contains(lost, l.Address) {
				found(f)
			}
		}
	}),
}

func lostHostAddress(n *node.Node, a *node.Alloc, ip netip.Addr, listings []listing) Finding {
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

// wrongPlace is false for a registration that is right, or whose right place is unknown.
func wrongPlace(n *node.Node, a *node.Alloc, l listing) (f Finding, wrong bool) {
	places := placesOf(a, l)
	for i, p := range places {
		if p.Whose == ofHost && n.InCloud(l.Address) {
			places[i].Addresses = nil
		}
	}
	if len(places) == 0 || slices.ContainsFunc(places, func(p place) bool { return p.fits(l) }) {
		return f, false
	}
	right := places[max(0, slices.IndexFunc(places, func(p place) bool { return p.Port == l.Port }))]
	f = Finding{
		Severity: Error, Subject: l.ID, Task: l.Services[0].Task,
		Message:  fmt.Sprintf("%s sends the clients of %s to %s, which is not where it runs.", providerName(l), l.Name, listedAt(l)),
		Advice:   "The agent registers a service afresh when its tasks restart:",
		Commands: []string{restartTaskCommand(a, l.Services[0].Task)},
	}
	if !right.fitsAddress(l) {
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
	if status := a.Local.Network; right.Whose == ofAlloc && status != nil && !right.fitsAddress(l) &&
		(node.ParseAddress(status.Address) == l.Address || node.ParseAddress(status.AddressIPv6) == l.Address) {
		adviseReplacing(a, &f, "The agent has the same old address for it.")
	}
	return f, true
}

func providerName(l listing) string {
	if l.Provider == "consul" {
		return "Consul"
	}
	return "Nomad"
}

func listedAt(l listing) string {
	if !l.Address.IsValid() {
		return "port " + strconv.Itoa(l.Port)
	}
	return net.JoinHostPort(l.Address.String(), strconv.Itoa(l.Port))
}
