package node

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
)

// CNISetup is what the plugins were asked to set up for an allocation, by its cached result.
type CNISetup struct {
	// Plugins are the types of the plugins, in order.
	Plugins []string `json:"plugins"`
	// HostLocal says that the addresses came from the host-local plugin.
	HostLocal bool `json:"host_local,omitempty"`
	// Masquerade and Accepts say that there should be rules of those kinds for each address.
	Masquerade bool         `json:"masquerade,omitempty"`
	Accepts    bool         `json:"accepts,omitempty"`
	Ports      []MappedPort `json:"ports,omitempty"`
	// MAC is that of the allocation's interface. A repair keeps it, and the agent draws a new one for each network.
	MAC string `json:"mac,omitempty"`
	// Veth is the host's end of the pair that the bridge plugin made, and Link its state now.
	Veth string    `json:"veth,omitempty"`
	Link LinkState `json:"link,omitempty"`
	// Bridge is the veth's, and Gateways are the addresses that the plugin gave it.
	Bridge   string         `json:"bridge,omitempty"`
	Gateways []netip.Prefix `json:"gateways,omitempty"`
	// Routes are those that the namespace was given.
	Routes []Route `json:"routes,omitempty"`
}

// MappedPort is a host port that the portmap plugin was asked to forward.
type MappedPort struct {
	Protocol string `json:"protocol"`
	// HostIP is zero for every address of the host, in both families.
	HostIP   netip.Addr `json:"host_ip,omitzero"`
	HostPort uint16     `json:"host_port"`
}

// Takes reports whether a TCP connection to a place on the host is for this port.
func (p MappedPort) Takes(place netip.AddrPort) bool {
	everywhere := !p.HostIP.IsValid() || p.HostIP.IsUnspecified()
	return p.Protocol == "tcp" && p.HostPort == place.Port() && (everywhere || p.HostIP == place.Addr())
}

// LinkState is the state of a veth. It is empty if it is unknown.
type LinkState string

// The states of a veth.
const (
	LinkOnBridge  LinkState = "on-bridge"
	LinkOffBridge LinkState = "off-bridge"
	LinkGone      LinkState = "gone"
)

// The firewall chains that all allocations share.
const (
	HostPortChain = "CNI-HOSTPORT-DNAT"
	HairpinChain  = "CNI-HOSTPORT-MASQ"
	ForwardChain  = "CNI-FORWARD"
	// MarkChain marks the packets that HairpinChain masquerades. It is idle if either has lost its rule.
	MarkChain = "CNI-HOSTPORT-SETMARK"
	// AdminChain has the rule by which Nomad lets traffic in to its bridge.
	AdminChain = "NOMAD-ADMIN"
)

// Reconnection is what it takes to put a live allocation's network back as it was.
type Reconnection struct {
	// Result has a Setup.
	Result CachedResult `json:"result"`
	// Sandbox is the path of the namespace.
	Sandbox    string   `json:"sandbox"`
	PluginDirs []string `json:"plugin_dirs"`
	// Interface has every plugin run again. Without it, only the rules that are named here are written.
	Interface  bool `json:"interface,omitempty"`
	Masquerade bool `json:"masquerade,omitempty"`
	Accepts    bool `json:"accepts,omitempty"`
	Ports      bool `json:"ports,omitempty"`
	// ClearPorts removes its port rules before they are written.
	ClearPorts bool `json:"clear_ports,omitempty"`
	// Had are the rules that it had before.
	Had []RuleGroup `json:"had,omitempty"`
}

// Attachment is an allocation's place in its CNI network: what was set up, and the namespace that should have it.
type Attachment struct {
	Result  CachedResult
	Sandbox Namespace

	alloc *Alloc
}

// Attachment is false unless the allocation has one cached result that says what was set up,
// and a namespace that could be read.
func (a *Alloc) Attachment() (Attachment, bool) {
	sandbox, ok := a.Sandbox()
	if !ok || sandbox.Unreadable != "" || len(a.Results) != 1 {
		return Attachment{}, false
	}
	result := a.Results[0]
	return Attachment{result, sandbox, a}, result.Setup != nil && len(result.Addresses) > 0 && result.Network == a.Spec().CNINetwork()
}

// AttachedAs is the Attachment that the allocation would have with this cached result.
func (a *Alloc) AttachedAs(result CachedResult) Attachment {
	sandbox, _ := a.Sandbox()
	return Attachment{result, sandbox, a}
}

// HasAddresses reports whether the namespace has every address that it was given.
func (t Attachment) HasAddresses() bool { return t.Sandbox.HasAll(t.Result.Addresses) }

// HasAll reports whether each of the addresses is on one of the namespace's interfaces.
func (ns Namespace) HasAll(ips []netip.Addr) bool {
	has := ns.Addresses()
	return !slices.ContainsFunc(ips, func(ip netip.Addr) bool { return !slices.Contains(has, ip) })
}

// HasInterface reports whether the namespace has the interface that the plugins made, or one of its name.
func (t Attachment) HasInterface() bool {
	return slices.ContainsFunc(t.Sandbox.Interfaces, func(nic Interface) bool { return nic.Name == t.Result.Interface })
}

// InOtherNamespace reports whether the interface that the plugins made still exists, but not in this namespace.
func (t Attachment) InOtherNamespace() bool {
	link := t.Result.Setup.Link
	return (link == LinkOnBridge || link == LinkOffBridge) && !t.HasInterface()
}

// Rival names whoever else has one of its addresses, in a namespace or reserved. It is empty if nobody does.
func (t Attachment) Rival() string {
	n := t.alloc.node
	for _, ip := range t.Result.Addresses {
		for _, other := range n.Holders(ip) {
			if other != t.alloc && (other.Spec().CNINetwork() == "" || other.Spec().CNINetwork() == t.Result.Network) {
				return other.ID
			}
		}
		for _, r := range n.ReservationsOf(ip) {
			// An older release's file may be left beside the one that counts.
			if r.Network == t.Result.Network && r.Owner != t.alloc.ID && !t.Reserves(ip) {
				return cmp.Or(r.Owner, "an empty file")
			}
		}
	}
	return ""
}

// Reserves reports whether host-local has reserved an address for the allocation.
func (t Attachment) Reserves(ip netip.Addr) bool {
	return slices.ContainsFunc(t.alloc.Reservations, func(r Reservation) bool { return r.IP == ip && r.Network == t.Result.Network })
}

// RuleGaps is how an allocation's firewall rules differ from what the plugins wrote.
type RuleGaps struct {
	Masquerade, Accepts bool
	// Ports get no traffic. Misdirected are the rules that send some of them to another address.
	Ports       []MappedPort
	Misdirected []PortForward
}

// None reports whether the rules are whole.
func (g RuleGaps) None() bool { return !g.Masquerade && !g.Accepts && len(g.Ports) == 0 }

// RuleGaps compares the firewall with the cached result.
func (t Attachment) RuleGaps() (gaps RuleGaps) {
	setup := t.Result.Setup
	for i, ip := range t.Result.Addresses {
		gaps.Masquerade = gaps.Masquerade || setup.Masquerade && !t.masquerades(ip)
		gaps.Accepts = gaps.Accepts || setup.Accepts && !t.accepts(ip)
		// portmap forwards to the first address of each family.
		if slices.ContainsFunc(t.Result.Addresses[:i], func(earlier netip.Addr) bool { return earlier.Is4() == ip.Is4() }) {
			continue
		}
		for _, port := range setup.Ports {
			if port.HostIP.IsValid() && port.HostIP.Is4() != ip.Is4() {
				continue
			}
			forward, ok := t.forward(port, ip)
			if ok && forward.Target.Addr() == ip {
				continue
			}
			if ok {
				gaps.Misdirected = append(gaps.Misdirected, forward)
			}
			if !slices.Contains(gaps.Ports, port) {
				gaps.Ports = append(gaps.Ports, port)
			}
		}
	}
	return gaps
}

// LosesReplies reports whether its ports lack the rules by which another allocation on Nomad's bridge gets an answer
// from them. Without those the answer goes straight over the bridge, from an address that the caller did not ask.
func (t Attachment) LosesReplies() bool {
	if t.Result.Network != BridgeNetwork {
		return false
	}
	for _, group := range t.alloc.Rules {
		for _, p := range group.Ports {
			if p.Protocol != "tcp" || p.Backend == NFTables {
				continue
			}
			port := "-p tcp -m tcp --dport " + strconv.Itoa(int(p.HostPort)) + " -j "
			has := func(jump string) bool {
				return slices.ContainsFunc(group.Rules, func(r Rule) bool {
					return r.Chain.Family == FamilyOf(p.Target.Addr()) && strings.Contains(r.Spec, port+jump) && !strings.HasPrefix(r.Spec, "-s 127.0.0.1/")
				})
			}
			if t.idle(p.Backend, p.Target.Addr(), MarkChain) || has("DNAT") && !has(MarkChain) {
				return true
			}
		}
	}
	return false
}

// FamilyOf is "ip" or "ip6".
func FamilyOf(ip netip.Addr) string {
	if ip.Is4() {
		return "ip"
	}
	return "ip6"
}

func (t Attachment) idle(backend Backend, ip netip.Addr, name string) bool {
	return slices.ContainsFunc(t.alloc.node.Host.IdleChains, func(c Chain) bool {
		return c.Backend == backend && c.Family == FamilyOf(ip) && c.Name == name
	})
}

func (t Attachment) masquerades(ip netip.Addr) bool {
	var enters, rewrites bool
	for _, group := range t.alloc.Rules {
		for _, r := range group.Rules {
			switch {
			case r.Chain.Backend == NFTables:
				if strings.Contains(r.Spec, `"masquerade"`) && strings.Contains(r.Spec, `"`+ip.String()+`"`) {
					return true
				}
			case r.Chain.Family == FamilyOf(ip):
				enters = enters || strings.HasPrefix(r.Spec, "-s "+ip.String()+"/") && r.Chain.Name == "POSTROUTING"
				rewrites = rewrites || strings.HasSuffix(r.Spec, "-j MASQUERADE")
			}
		}
	}
	return enters && rewrites
}

// accepts reports whether some back end has both of the firewall plugin's rules, where traffic reaches them.
func (t Attachment) accepts(ip netip.Addr) bool {
	specs := map[Backend]string{}
	for _, group := range t.alloc.node.addresses.accepts[ip] {
		for _, r := range group.Rules {
			backend := r.Chain.Backend
			if t.idle(backend, ip, ForwardChain) || t.Result.Network == BridgeNetwork && t.idle(backend, ip, AdminChain) {
				continue
			}
			if first, seen := specs[backend]; seen && first != r.Spec {
				return true
			}
			specs[backend] = r.Spec
		}
	}
	return false
}

// InForce reports whether traffic reaches a forward's chain.
func (n *Node) InForce(p PortForward) bool {
	return !slices.Contains(n.Host.IdleChains, Chain{Backend: p.Backend, Family: FamilyOf(p.Target.Addr()), Table: "nat", Name: HostPortChain})
}

// forward returns the first of the allocation's own rules that a port's traffic meets, in ip's family.
func (t Attachment) forward(port MappedPort, ip netip.Addr) (first PortForward, ok bool) {
	for _, group := range t.alloc.Rules {
		for _, p := range group.Ports {
			fits := p.Protocol == port.Protocol && p.HostPort == port.HostPort && p.Target.Addr().Is4() == ip.Is4() &&
				(!p.HostIP.IsValid() || p.HostIP == port.HostIP)
			if fits && !t.idle(p.Backend, ip, HostPortChain) && !t.idle(p.Backend, ip, HairpinChain) && (!ok || p.Order < first.Order) {
				first, ok = p, true
			}
		}
	}
	return first, ok
}

// Reconnection closes the gaps in its rules, and makes its interface again if that is asked for.
func (t Attachment) Reconnection(withInterface bool) Reconnection {
	n, gaps := t.alloc.node, t.RuleGaps()
	r := Reconnection{
		Result: t.Result, Sandbox: t.Sandbox.Path, PluginDirs: n.Settings.CNIPath, Interface: withInterface,
		Masquerade: gaps.Masquerade, Accepts: gaps.Accepts, Ports: len(gaps.Ports) > 0, ClearPorts: len(gaps.Misdirected) > 0,
	}
	had := slices.Clone(t.alloc.Rules)
	for _, ip := range t.Result.Addresses {
		had = append(had, n.addresses.accepts[ip]...)
	}
	for _, group := range had {
		// With nftables, portmap adds to the rules that are there instead of keeping them.
		if (r.Ports || withInterface) && slices.ContainsFunc(group.Ports, func(p PortForward) bool { return p.Backend == NFTables }) {
			r.ClearPorts = true
		}
		// Their order changes as other allocations come and go, and would make this another plan.
		group.Ports = nil
		r.Had = append(r.Had, group)
	}
	return r
}

// MeantToRun reports whether the agent runs the allocation, and no server is known to want that to end.
func (a *Alloc) MeantToRun() bool {
	return a.WillRestore() && !a.Finished() && (a.Server == nil || a.Server.Wanted())
}

// NetworkSettled reports whether the agent is done with setting the allocation's network up,
// and has not begun to take it down. Its tasks may come and go meanwhile, and they do if it is broken.
func (a *Alloc) NetworkSettled() bool {
	if !a.MeantToRun() || slices.Contains(a.node.Changing, a.ID) {
		return false
	}
	return a.RunsTasks() || slices.ContainsFunc(a.Local.Tasks, func(t boltstate.Task) bool {
		return t.State == boltstate.TaskPending && len(t.Events) > 0 && t.Events[len(t.Events)-1].Type == "Restarting"
	})
}

// RunsTasks reports whether a task that Nomad started is alive. An operator's shell does not count.
func (a *Alloc) RunsTasks() bool {
	return len(a.OwnContainers("")) > 0 || slices.ContainsFunc(a.TaskProcesses(""), func(p Process) bool { return p.Strong })
}

// Occupied reports whether a process other than the pause container's is in the namespace.
func (t Attachment) Occupied() bool {
	others := t.Sandbox.Occupants
	for _, p := range t.alloc.Processes {
		if p.Role == RolePause {
			others--
		}
	}
	return others > 0
}
