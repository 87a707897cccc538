package node

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/statedoctor/statedoctor/internal/text"
)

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
	return n.unknownUserOf(ip, owner)
}

func (n *Node) holderBesides(ip netip.Addr, owner *Alloc) *Alloc {
	for _, a := range n.Holders(ip) {
		if a != owner {
			return a
		}
	}
	return nil
}

// unknownUserOf is UserOf for the namespaces that belong to no known allocation. One that has only the owner's
// processes in it counts as the owner's, as after its pause container has died.
func (n *Node) unknownUserOf(ip netip.Addr, owner *Alloc) string {
	for _, ns := range n.addresses.others[ip] {
		if owner == nil || !owner.isOnlyUserOf(ns) {
			return ns.Name()
		}
	}
	return ""
}

func (a *Alloc) isOnlyUserOf(ns Namespace) bool {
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

// networkUser names a namespace of no known allocation that has one of this allocation's addresses, or is empty. The
// reservations and rules may then serve another runtime's container, another client's task, or a task that went unrecognized.
func (a *Alloc) networkUser() string {
	n := a.node
	for _, ip := range a.givenAddresses() {
		user := n.unknownUserOf(ip, a)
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
	outside, anyInside := a.ProcessesOutside(sandbox)
	for _, p := range outside {
		onPurpose := p.NetNS == a.node.Host.NetNS ||
			slices.ContainsFunc(a.OwnContainers(p.Task), func(c Container) bool { return c.Podman == "" && !c.Joined() })
		if !onPurpose || !anyInside {
			return p.Task
		}
	}
	return ""
}

// ProcessesOutside returns the processes of those tasks that have none in a namespace, and whether any task has one there.
func (a *Alloc) ProcessesOutside(ns Namespace) (outside []Process, anyInside bool) {
	all := slices.DeleteFunc(a.TaskProcesses(""), func(p Process) bool { return !p.Strong || p.Task == "" || p.NetNS == "" })
	inside := map[string]bool{}
	for _, p := range all {
		if p.NetNS == ns.ID {
			inside[p.Task] = true
		}
	}
	return slices.DeleteFunc(all, func(p Process) bool { return inside[p.Task] }), len(inside) > 0
}

// mayBeOtherClients reports whether the allocation may belong to a second client that is stopped, and whose data directory
// was not found. Such a client would use the namespace or the cached result again. With neither, CNI has taken the network down.
func (a *Alloc) mayBeOtherClients() bool {
	return !a.Tied() && (len(a.Results)+len(a.Containers) > 0 || len(a.Addresses()) > 0)
}
