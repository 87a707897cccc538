package checks

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// attachment is an allocation's place in its CNI network: what was set up, and the namespace that should have it.
type attachment struct {
	Result  node.CachedResult
	Sandbox node.Namespace

	node  *node.Node
	alloc *node.Alloc
}

// cachedAttachment is false unless the allocation has one cached result that says what was set up,
// and a namespace that could be read.
func cachedAttachment(n *node.Node, a *node.Alloc) (attachment, bool) {
	sandbox, ok := a.Sandbox()
	if !ok || sandbox.Unreadable != "" || len(a.Results) != 1 {
		return attachment{}, false
	}
	result := a.Results[0]
	return attachment{result, sandbox, n, a}, result.Setup != nil && len(result.Addresses) > 0 && result.Network == a.Spec().CNINetwork()
}

// attachedAs is the attachment that the allocation would have with this cached result.
func attachedAs(n *node.Node, a *node.Alloc, result node.CachedResult) attachment {
	sandbox, _ := a.Sandbox()
	return attachment{result, sandbox, n, a}
}

// hasAddresses reports whether the namespace has every address that it was given.
func (t attachment) hasAddresses() bool { return t.Sandbox.HasAll(t.Result.Addresses) }

// hasInterface reports whether the namespace has the interface that the plugins made, or one of its name.
func (t attachment) hasInterface() bool {
	return slices.ContainsFunc(t.Sandbox.Interfaces, func(nic node.Interface) bool { return nic.Name == t.Result.Interface })
}

// inOtherNamespace reports whether the interface that the plugins made still exists, but not in this namespace.
func (t attachment) inOtherNamespace() bool {
	link := t.Result.Setup.Link
	return (link == node.LinkOnBridge || link == node.LinkOffBridge) && !t.hasInterface()
}

// occupied reports whether a process other than the pause container's is in the namespace.
func (t attachment) occupied() bool {
	others := t.Sandbox.Occupants
	for _, p := range t.alloc.Processes {
		if p.Role == node.RolePause {
			others--
		}
	}
	return others > 0
}

// otherHolder names whoever else has one of its addresses, in a namespace or reserved. It is empty if nobody does.
func (t attachment) otherHolder() string {
	n := t.node
	for _, ip := range t.Result.Addresses {
		for _, other := range n.Holders(ip) {
			if other != t.alloc && (other.Spec().CNINetwork() == "" || other.Spec().CNINetwork() == t.Result.Network) {
				return other.ID
			}
		}
		for _, r := range n.ReservationsOf(ip) {
			// An older release's file may be left beside the one that counts.
			if r.Network == t.Result.Network && r.Owner != t.alloc.ID && !t.reserves(ip) {
				return cmp.Or(r.Owner, "an empty file")
			}
		}
	}
	return ""
}

// reserves reports whether host-local has reserved an address for the allocation.
func (t attachment) reserves(ip netip.Addr) bool {
	return slices.ContainsFunc(t.alloc.Reservations, func(r node.Reservation) bool { return r.IP == ip && r.Network == t.Result.Network })
}

// ruleGaps is how an allocation's firewall rules differ from what the plugins wrote.
type ruleGaps struct {
	Masquerade, Accepts bool
	// Ports get no traffic. Misdirected are the rules that send some of them to another address.
	Ports       []node.MappedPort
	Misdirected []node.PortForward
}

// none reports whether the rules are whole.
func (g ruleGaps) none() bool { return !g.Masquerade && !g.Accepts && len(g.Ports) == 0 }

// ruleGaps compares the firewall with the cached result.
func (t attachment) ruleGaps() (gaps ruleGaps) {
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

// losesReplies reports whether its ports lack the rules by which another allocation on Nomad's bridge gets an answer
// from them. Without those the answer goes straight over the bridge, from an address that the caller did not ask.
func (t attachment) losesReplies() bool {
	if t.Result.Network != node.BridgeNetwork {
		return false
	}
	for _, group := range t.alloc.Rules {
		for _, p := range group.Ports {
			if p.Protocol != "tcp" || p.Backend == node.NFTables {
				continue
			}
			port := "-p tcp -m tcp --dport " + strconv.Itoa(int(p.HostPort)) + " -j "
			has := func(jump string) bool {
				return slices.ContainsFunc(group.Rules, func(r node.Rule) bool {
					return r.Chain.Family == node.FamilyOf(p.Target.Addr()) && strings.Contains(r.Spec, port+jump) && !strings.HasPrefix(r.Spec, "-s 127.0.0.1/")
				})
			}
			if chainIsIdle(t.node, p.Backend, p.Target.Addr(), node.MarkChain) || has("DNAT") && !has(node.MarkChain) {
				return true
			}
		}
	}
	return false
}

// chainIsIdle reports whether traffic to an address no longer reaches a shared chain, or the chain has lost Nomad's rule.
func chainIsIdle(n *node.Node, backend node.Backend, ip netip.Addr, name string) bool {
	return slices.ContainsFunc(n.Host.IdleChains, func(c node.Chain) bool {
		return c.Backend == backend && c.Family == node.FamilyOf(ip) && c.Name == name
	})
}

func (t attachment) masquerades(ip netip.Addr) bool {
	var enters, rewrites bool
	for _, group := range t.alloc.Rules {
		for _, r := range group.Rules {
			switch {
			case r.Chain.Backend == node.NFTables:
				if strings.Contains(r.Spec, `"masquerade"`) && strings.Contains(r.Spec, `"`+ip.String()+`"`) {
					return true
				}
			case r.Chain.Family == node.FamilyOf(ip):
				enters = enters || strings.HasPrefix(r.Spec, "-s "+ip.String()+"/") && r.Chain.Name == "POSTROUTING"
				rewrites = rewrites || strings.HasSuffix(r.Spec, "-j MASQUERADE")
			}
		}
	}
	return enters && rewrites
}

// accepts reports whether some back end has both of the firewall plugin's rules, where traffic reaches them.
func (t attachment) accepts(ip netip.Addr) bool {
	specs := map[node.Backend]string{}
	for _, group := range t.node.AcceptRules(ip) {
		for _, r := range group.Rules {
			backend := r.Chain.Backend
			if chainIsIdle(t.node, backend, ip, node.ForwardChain) || t.Result.Network == node.BridgeNetwork && chainIsIdle(t.node, backend, ip, node.AdminChain) {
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

// inForce reports whether traffic reaches a forward's chain.
func inForce(n *node.Node, p node.PortForward) bool {
	return !chainIsIdle(n, p.Backend, p.Target.Addr(), node.HostPortChain)
}

// forward returns the first of the allocation's own rules that a port's traffic meets, in ip's family.
func (t attachment) forward(port node.MappedPort, ip netip.Addr) (first node.PortForward, ok bool) {
	for _, group := range t.alloc.Rules {
		for _, p := range group.Ports {
			fits := p.Protocol == port.Protocol && p.HostPort == port.HostPort && p.Target.Addr().Is4() == ip.Is4() &&
				(!p.HostIP.IsValid() || p.HostIP == port.HostIP)
			if fits && !chainIsIdle(t.node, p.Backend, ip, node.HostPortChain) && !chainIsIdle(t.node, p.Backend, ip, node.HairpinChain) && (!ok || p.Order < first.Order) {
				first, ok = p, true
			}
		}
	}
	return first, ok
}

// reconnection closes the gaps in its rules, and makes its interface again if that is asked for.
func (t attachment) reconnection(withInterface bool) node.Reconnection {
	n, gaps := t.node, t.ruleGaps()
	r := node.Reconnection{
		Result: t.Result, Sandbox: t.Sandbox.Path, PluginDirs: n.Settings.CNIPath, Interface: withInterface,
		Masquerade: gaps.Masquerade, Accepts: gaps.Accepts, Ports: len(gaps.Ports) > 0, ClearPorts: len(gaps.Misdirected) > 0,
	}
	had := slices.Clone(t.alloc.Rules)
	for _, ip := range t.Result.Addresses {
		had = append(had, n.AcceptRules(ip)...)
	}
	for _, group := range had {
		// With nftables, portmap adds to the rules that are there instead of keeping them.
		if (r.Ports || withInterface) && slices.ContainsFunc(group.Ports, func(p node.PortForward) bool { return p.Backend == node.NFTables }) {
			r.ClearPorts = true
		}
		// Their order changes as other allocations come and go, and would make this another plan.
		group.Ports = nil
		r.Had = append(r.Had, group)
	}
	return r
}

// attachmentOf is false unless all that it takes to compare a network with its cached result was read. The
// firewall is read only in the host's own network namespace, so if it was read, the list of veths is the host's
// too.
func attachmentOf(n *node.Node, a *node.Alloc) (attachment, bool) {
	t, ok := cachedAttachment(n, a)
	return t, ok && n.Host.Sources.CNI.Known() && n.Host.Sources.Firewall.Status == node.ReadOK
}

// transparentPlugins have no rules in the host's firewall, apart from those that a repair writes again.
var transparentPlugins = []string{
	"loopback", "bridge", "ptp", "macvlan", "ipvlan", "vlan", "host-device", "dummy", "tap",
	"firewall", "portmap", "bandwidth", "tuning", "sbr", "vrf", "consul-cni",
}

// mayFilter names the plugins that may have restricted the allocation's traffic with rules that are gone too.
func mayFilter(t attachment) []string {
	return slices.DeleteFunc(slices.Clone(t.Result.Setup.Plugins), func(plugin string) bool { return slices.Contains(transparentPlugins, plugin) })
}
