package node

import (
	"net/netip"
	"slices"
)

// OwnNetwork is the host's own network namespace.
type OwnNetwork struct {
	// Links include loopback, and their addresses the link-local ones.
	Links []Link `json:"links"`
	// Unserved are the ports that containers publish, and on which nothing listens.
	Unserved []MappedPort `json:"unserved,omitempty"`
	// Adrift are, in order, the places that something listens on, but whose address no link has.
	Adrift []netip.AddrPort `json:"adrift,omitempty"`
}

// Link is one of the host's interfaces.
type Link struct {
	Interface
	// Master is the bridge that it is in.
	Master string `json:"master,omitempty"`
	// Far is the Number of the namespace that has a veth's other end.
	Far int `json:"far,omitempty"`
	// The rest is read only for a bridge. Unforwarded has the families, "ip" or "ip6", whose packets the host does not pass on from it.
	Unforwarded []string `json:"unforwarded,omitempty"`
	// Unrouted are its own subnets that the host's routes do not lead to it.
	Unrouted []Detour `json:"unrouted,omitempty"`
}

// Detour is where the host sends a subnet's packets. Via is empty if it has no route.
type Detour struct {
	Subnet netip.Prefix `json:"subnet"`
	Via    string       `json:"via,omitempty"`
}

// Routing is what decides whether a namespace's packets get anywhere, beside its interfaces.
type Routing struct {
	LoopbackDown bool `json:"loopback_down,omitempty"`
	// Destinations are those of its routes, in every table.
	Destinations []netip.Prefix `json:"destinations,omitempty"`
}

// Reaches reports whether a route covers all of a subnet.
func (r *Routing) Reaches(subnet netip.Prefix) bool {
	return slices.ContainsFunc(r.Destinations, func(d netip.Prefix) bool { return d.Bits() <= subnet.Bits() && d.Contains(subnet.Addr()) })
}

// Route is one that a namespace was given. Gateway is zero for a route to its neighbours.
type Route struct {
	Destination netip.Prefix `json:"destination"`
	Gateway     netip.Addr   `json:"gateway,omitzero"`
}

// Diversion is a rule, not an allocation's, that is the first to take a host port's traffic from other machines.
type Diversion struct {
	MappedPort
	// Target is zero for a redirection to another port of the host.
	Target netip.Addr `json:"target,omitzero"`
	Chain  Chain      `json:"chain"`
	// Words are iptables' arguments after the chain's name.
	Words []string `json:"words"`
}

// Has reports whether the interface has an address.
func (nic Interface) Has(ip netip.Addr) bool {
	return slices.ContainsFunc(nic.Addresses, func(p netip.Prefix) bool { return p.Addr() == ip })
}

// InterfaceWith returns the interface that has an address.
func (ns Namespace) InterfaceWith(ip netip.Addr) (Interface, bool) {
	i := slices.IndexFunc(ns.Interfaces, func(nic Interface) bool { return nic.Has(ip) })
	if i < 0 {
		return Interface{}, false
	}
	return ns.Interfaces[i], true
}

// wiring indexes the host's interfaces, and the namespaces that no allocation names.
type wiring struct {
	byIndex   map[int]*Link
	byName    map[string]*Link
	addresses map[netip.Addr]bool
	unnamed   map[string]Namespace
	named     map[string]bool
}

func (h *Host) indexWiring() wiring {
	w := wiring{map[int]*Link{}, map[string]*Link{}, map[netip.Addr]bool{}, map[string]Namespace{}, map[string]bool{}}
	for _, ns := range h.Namespaces {
		w.named[ns.ID] = true
	}
	for _, ns := range h.OtherNamespaces {
		w.unnamed[ns.ID] = ns
	}
	if h.Own == nil {
		return w
	}
	for i := range h.Own.Links {
		link := &h.Own.Links[i]
		w.byIndex[link.Index], w.byName[link.Name] = link, link
		for _, address := range link.Addresses {
			w.addresses[address.Addr()] = true
		}
	}
	return w
}

// LinkNamed returns one of the host's interfaces, or nil.
func (n *Node) LinkNamed(name string) *Link { return n.addresses.byName[name] }

// HostEnd returns the other end of a namespace's veth, or nil if that is not known to be the host's.
// Every namespace has indexes of its own, and a rootless container's veth ends in another than the host's.
func (n *Node) HostEnd(ns Namespace, nic Interface) *Link {
	if link := n.addresses.byIndex[nic.Peer]; link != nil && link.Peer == nic.Index && (ns.AllocID != "" || ns.Number != 0 && link.Far == ns.Number) {
		return link
	}
	return nil
}

// LinkWithSameAddress returns the host's end of another veth in the same bridge that leads to the same address, or nil.
// Two allocations that both live are left to the check of their reservations.
func (n *Node) LinkWithSameAddress(veth *Link, ip netip.Addr) *Link {
	others := slices.Clone(n.addresses.others[ip])
	for _, a := range n.Holders(ip) {
		if a.Abandoned() {
			others = append(others, a.Namespaces...)
		}
	}
	for _, ns := range others {
		nic, has := ns.InterfaceWith(ip)
		if end := n.HostEnd(ns, nic); has && !nic.Down && end != nil && end != veth && !end.Down && end.Master != "" && end.Master == veth.Master {
			return end
		}
	}
	return nil
}

// HostLacks reports whether an address is known to be on none of the host's interfaces, and is not one that its cloud passes on to it.
func (n *Node) HostLacks(ip netip.Addr) bool {
	return n.Host.Own != nil && ip.IsValid() && !ip.IsLoopback() && !ip.IsUnspecified() && !n.addresses.addresses[ip] && !n.InCloud(ip)
}

// InCloud reports whether the node's cloud says that an address is the node's.
func (n *Node) InCloud(ip netip.Addr) bool {
	return n.distrust == "" && slices.Contains(n.Cluster.Node.Addresses.Cloud, ip)
}

// MayOffer reports whether the node may still give an address to new allocations.
func (n *Node) MayOffer(ip netip.Addr) bool {
	return n.distrust != "" || slices.Contains(n.Cluster.Node.Addresses.Offered, ip)
}

// NamespaceOf returns the namespace of a process that is neither in an allocation's nor in the host's.
// It is false if that is not known.
func (n *Node) NamespaceOf(p Process) (Namespace, bool) {
	if p.NetNS == "" || p.NetNS == n.Host.NetNS || n.addresses.named[p.NetNS] {
		return Namespace{}, false
	}
	if ns, listed := n.addresses.unnamed[p.NetNS]; listed {
		return ns, true
	}
	// One with no interface is not listed.
	return Namespace{ID: p.NetNS}, n.Host.Own != nil && n.AddressesUnread() == ""
}

// ContainerNamespace is NamespaceOf for a container's first process.
func (a *Alloc) ContainerNamespace(c Container) (Namespace, bool) {
	i := slices.IndexFunc(a.Processes, func(p Process) bool { return p.PID == c.PID })
	if i < 0 {
		return Namespace{}, false
	}
	return a.node.NamespaceOf(a.Processes[i])
}

// AddressesOf returns a container's own addresses, as its engine or its namespace has them.
func (a *Alloc) AddressesOf(c Container) []netip.Addr {
	ns, _ := a.ContainerNamespace(c)
	ips := ns.Addresses()
	for _, text := range []string{c.Address, c.AddressIPv6} {
		if ip := ParseAddress(text); ip.IsValid() && !slices.Contains(ips, ip) {
			ips = append(ips, ip)
		}
	}
	return ips
}

// ParseAddress is zero for a name, or for no text.
func ParseAddress(text string) netip.Addr {
	ip, _ := netip.ParseAddr(text)
	return ip.Unmap().WithZone("")
}
