package node

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/text"
)

// Addresses returns those on its interfaces.
func (ns Namespace) Addresses() (ips []netip.Addr) {
	for _, nic := range ns.Interfaces {
		for _, prefix := range nic.Addresses {
			ips = append(ips, prefix.Addr())
		}
	}
	return ips
}

// Name is how a message refers to it.
func (ns Namespace) Name() string {
	if ns.Path == "" {
		return "the namespace with " + ns.ID
	}
	return "the namespace at " + ns.Path
}

// AddressesUnread says what could hide a namespace that has an address. It is empty if every namespace was read.
func (n *Node) AddressesUnread() string { return cmp.Or(n.namespacesUnread(), n.addresses.unread) }

func (n *Node) namespacesUnread() string {
	return when(n.Lacks(Processes|Namespaces) != "", "the host's processes and network namespaces could not all be read")
}

// UserOf names a namespace that has the address and is not the owner's, whoever made it. owner may be nil.
func (n *Node) UserOf(ip netip.Addr, owner *Alloc) string {
	if other := n.holderBesides(ip, owner); other != nil {
		return "the namespace of allocation " + text.ShortID(other.ID)
	}
	return n.strangerWith(ip, owner)
}

func (n *Node) holderBesides(ip netip.Addr, owner *Alloc) *Alloc {
	for _, a := range n.Holders(ip) {
		if a != owner {
			return a
		}
	}
	return nil
}

// strangerWith is UserOf for the namespaces that no allocation names. One that holds
// only the owner's processes is the owner's, as after its pause container has died.
func (n *Node) strangerWith(ip netip.Addr, owner *Alloc) string {
	for _, ns := range n.addresses.others[ip] {
		if owner == nil || !owner.fills(ns) {
			return ns.Name()
		}
	}
	return ""
}

func (a *Alloc) fills(ns Namespace) bool {
	own := 0
	for _, p := range a.Processes {
		if p.Strong && p.NetNS == ns.ID {
			own++
		}
	}
	return own > 0 && own == ns.Occupants && ns.ID != a.node.Host.NetNS
}

// givenAddresses are those that its reservations, rules and cached results name. Some may come twice.
func (a *Alloc) givenAddresses() (ips []netip.Addr) {
	for _, r := range a.Reservations {
		ips = append(ips, r.IP)
	}
	for _, g := range a.Rules {
		ips = append(ips, g.Addresses...)
	}
	for _, r := range a.Results {
		ips = append(ips, r.Addresses...)
	}
	return ips
}

// networkUser says which namespace of no known owner its reservations and rules are serving, or is empty.
// The ID may be another runtime's or another client's, or a task may have shed every other clue.
func (a *Alloc) networkUser() string {
	n := a.node
	for _, ip := range a.givenAddresses() {
		user := n.strangerWith(ip, a)
		if user == "" {
			continue
		}
		// If the address has gone to someone else since, its old rules serve nobody.
		reserved := n.ReservationsOf(ip)
		if len(reserved) == 0 || slices.ContainsFunc(reserved, func(r Reservation) bool { return r.Owner == a.ID || r.Owner == "" }) {
			return ip.String() + " is in use in " + user
		}
	}
	return ""
}

// poststopNeedsNetwork reports whether a poststop task has yet to run in the namespace that the allocation has now. The agent
// would not make another, as it does for an allocation that it restores.
func (a *Alloc) poststopNeedsNetwork() bool {
	_, exists := a.Sandbox()
	return exists && !a.WillRestore() && a.owesPoststop()
}

// TaskOutside names a task that runs wholly outside the allocation's namespace, where no rule or interface
// of that namespace reaches it. It is empty if there is none.
//
// A task may make namespaces of its own, so one process inside is enough. And the job may put a task in the host's network,
// or give its container another. That counts only if no task is inside.
func (a *Alloc) TaskOutside() string {
	sandbox, _ := a.Sandbox()
	tasks := slices.DeleteFunc(a.TaskProcesses(""), func(p Process) bool { return !p.Strong || p.Task == "" || p.NetNS == "" })
	inside := map[string]bool{}
	for _, p := range tasks {
		inside[p.Task] = inside[p.Task] || p.NetNS == sandbox.ID
	}
	anyInside := slices.ContainsFunc(tasks, func(p Process) bool { return inside[p.Task] })
	for _, p := range tasks {
		if inside[p.Task] {
			continue
		}
		onPurpose := p.NetNS == a.node.Host.NetNS ||
			slices.ContainsFunc(a.OwnContainers(p.Task), func(c Container) bool { return c.Podman == "" && !c.Joined() })
		if !onPurpose || !anyInside {
			return p.Task
		}
	}
	return ""
}

// Joined reports whether the container runs in another container's network namespace.
func (c Container) Joined() bool { return strings.HasPrefix(c.NetworkMode, "container:") }

// mayBeOtherClients reports whether it may belong to a client of another cluster that is stopped, and whose directory was
// not found. That client would come back to a namespace, or to a cached result, which CNI removes as it takes a network down.
func (a *Alloc) mayBeOtherClients() bool {
	return !a.Tied() && (len(a.Results)+len(a.Containers) > 0 || len(a.Addresses()) > 0)
}
