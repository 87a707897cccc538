package node

import (
	"net/netip"
	"slices"
)

// Network is everything that an allocation's network has left on the host.
type Network struct {
	AllocID string
	// Containers are its pause container and, before it, the exited task
	// containers that point to it and so could never start again.
	Containers   []Container
	Namespaces   []Namespace
	Rules        []RuleGroup
	Results      []CachedResult
	Reservations []Reservation
}

// addressBook says who uses each address.
type addressBook struct {
	wiring
	// holders have the address on an interface.
	holders map[netip.Addr][]*Alloc
	// others have it too, and no allocation names them. unread is why that list may be short.
	others map[netip.Addr][]Namespace
	unread string
	// reservations include other runtimes'.
	reservations map[netip.Addr][]Reservation
	// accepts are the firewall plugin's rules, which name nothing but the address.
	accepts map[netip.Addr][]RuleGroup
}

func (n *Node) indexAddresses() addressBook {
	book := addressBook{
		wiring:  n.Host.indexWiring(),
		holders: map[netip.Addr][]*Alloc{}, others: map[netip.Addr][]Namespace{},
		reservations: map[netip.Addr][]Reservation{}, accepts: map[netip.Addr][]RuleGroup{},
	}
	for _, ns := range n.Host.OtherNamespaces {
		if ns.Unreadable != "" {
			book.unread = "not every network namespace could be read (" + ns.Unreadable + ")"
		}
		for _, ip := range ns.Addresses() {
			book.others[ip] = append(book.others[ip], ns)
		}
	}
	for _, ns := range n.Host.Namespaces {
		// What is not mounted there, such as a link, keeps no namespace alive.
		if ns.Unreadable != "" && ns.Mounted {
			book.unread = "not every network namespace could be read (" + ns.Unreadable + ")"
		}
	}
	for _, a := range n.sorted {
		for _, ip := range a.Addresses() {
			book.holders[ip] = append(book.holders[ip], a)
		}
	}
	for _, r := range n.Host.Reservations {
		book.reservations[r.IP] = append(book.reservations[r.IP], r)
	}
	for _, g := range n.Host.RuleGroups {
		if g.Owner == "" && len(g.Addresses) == 1 {
			book.accepts[g.Addresses[0]] = append(book.accepts[g.Addresses[0]], g)
		}
	}
	return book
}

// Holders returns the allocations, of any client, whose namespace has the address.
func (n *Node) Holders(ip netip.Addr) []*Alloc { return n.addresses.holders[ip] }

// ReservationsOf returns the files that reserve an address, in any network.
func (n *Node) ReservationsOf(ip netip.Addr) []Reservation { return n.addresses.reservations[ip] }

// AcceptRules returns the firewall plugin's rules for an address, which name no owner.
func (n *Node) AcceptRules(ip netip.Addr) []RuleGroup { return n.addresses.accepts[ip] }

// Sandbox returns the allocation's network namespace, if it has one now.
func (a *Alloc) Sandbox() (Namespace, bool) {
	i := slices.IndexFunc(a.Namespaces, func(ns Namespace) bool { return ns.Mounted })
	if i < 0 {
		return Namespace{}, false
	}
	return a.Namespaces[i], true
}

// Addresses returns those that its namespace has now.
func (a *Alloc) Addresses() []netip.Addr {
	var ips []netip.Addr
	for _, ns := range a.Namespaces {
		for _, ip := range ns.Addresses() {
			if !slices.Contains(ips, ip) {
				ips = append(ips, ip)
			}
		}
	}
	return ips
}

// NetworkGone reports whether the allocation certainly has no namespace, as
// after a reboot, so that nothing can be using its address.
func (a *Alloc) NetworkGone() bool {
	_, exists := a.Sandbox()
	return !exists && a.node.Host.Sources.Namespaces.Known() && a.Alive() == No &&
		!slices.ContainsFunc(a.Containers, func(c Container) bool { return c.Running })
}

// Network collects what must go for the allocation's network to be released. An address that
// another allocation has stays reserved, until that one takes the reservation over.
func (a *Alloc) Network() Network {
	net := Network{AllocID: a.ID, Rules: slices.Concat(a.Rules, a.acceptRules())}
	net.Results = slices.DeleteFunc(slices.Clone(a.Results), func(r CachedResult) bool { return r.Unreadable != "" })
	net.Reservations = slices.DeleteFunc(slices.Clone(a.Reservations), func(r Reservation) bool { return a.node.holderBesides(r.IP, a) != nil })
	for _, ns := range a.Namespaces {
		if ns.ContainerID == "" {
			net.Namespaces = append(net.Namespaces, ns)
		}
	}
	if i := slices.IndexFunc(a.Containers, func(c Container) bool { return c.Pause }); i >= 0 {
		net.Containers = append(slices.DeleteFunc(a.ExitedContainers(), a.restartsWithoutServers), a.Containers[i])
	}
	return net
}

// acceptRules returns the comment-less rules for its addresses, except where
// the address may since have gone to someone else.
func (a *Alloc) acceptRules() []RuleGroup {
	n := a.node
	// With a definition unread, only an allocation of bridge mode has all its rivals' reservations in view.
	if !n.Host.Sources.CNI.Known() || n.AddressesUnread() != "" || len(n.Host.UnreadNetworks) > 0 && a.Spec().CNINetwork() != BridgeNetwork {
		return nil
	}
	ips := append(a.Addresses(), a.givenAddresses()...)
	slices.SortFunc(ips, netip.Addr.Compare)
	stranger := func(other *Alloc) bool { return other != a && (other == nil || !other.Abandoned()) }
	var groups []RuleGroup
	for _, ip := range slices.Compact(ips) {
		reserved := slices.ContainsFunc(n.ReservationsOf(ip), func(r Reservation) bool { return stranger(n.Alloc(r.Owner)) })
		if !reserved && !slices.ContainsFunc(n.Holders(ip), stranger) && n.unknownUserOf(ip, a) == "" {
			groups = append(groups, n.addresses.accepts[ip]...)
		}
	}
	return groups
}
