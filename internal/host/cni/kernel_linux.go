package cni

import (
	"errors"
	"net"
	"net/netip"

	pluginip "github.com/containernetworking/plugins/pkg/ip"
	"github.com/coreos/go-iptables/iptables"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/statedoctor/statedoctor/internal/node"
)

// readLinks gives the state of each of the host's interfaces, by name.
func readLinks() (map[string]node.LinkState, error) {
	links, err := netlink.LinkList()
	states := make(map[string]node.LinkState, len(links))
	for _, link := range links {
		states[link.Attrs().Name] = node.LinkOffBridge
		if link.Attrs().MasterIndex != 0 {
			states[link.Attrs().Name] = node.LinkOnBridge
		}
	}
	return states, err
}

// readSubnets gives the subnets of an interface's IPv4 addresses. An interface that does not exist has none.
func readSubnets(name string) (subnets []netip.Prefix, err error) {
	link, err := netlink.LinkByName(name)
	if _, absent := errors.AsType[netlink.LinkNotFoundError](err); absent {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	addresses, err := netlink.AddrList(link, netlink.FAMILY_V4)
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.IPNet.String()); err == nil {
			subnets = append(subnets, prefix.Masked())
		}
	}
	return subnets, err
}

// masquerade writes the rules of the bridge and ptp plugins with their own code. The plugins
// themselves write them only while they make an interface.
func masquerade(backend *string, r node.CachedResult, addresses []netip.Prefix) error {
	var networks []*net.IPNet
	for _, p := range addresses {
		networks = append(networks, &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())})
	}
	return pluginip.SetupIPMasqForNetworks(backend, networks, r.Network, r.Interface, r.Owner)
}

// admit writes the rule that lets traffic in to Nomad's bridge, as the agent does for each allocation that it starts.
func admit(bridge string, address netip.Prefix) error {
	family := iptables.ProtocolIPv4
	if address.Addr().Is6() {
		family = iptables.ProtocolIPv6
	}
	tool, err := iptables.New(iptables.IPFamily(family), iptables.Timeout(int(pluginTimeout.Seconds())))
	if err != nil {
		return err
	}
	return tool.AppendUnique("filter", node.AdminChain, "-o", bridge, "-d", address.Masked().String(), "-j", "ACCEPT")
}

// readWiring follows an interface of the namespace at a path to the host.
func readWiring(sandbox, name string) (w wiring, err error) {
	ns, err := netns.GetFromPath(sandbox)
	if err != nil {
		return w, err
	}
	defer ns.Close()
	within, err := netlink.NewHandleAt(ns, unix.NETLINK_ROUTE)
	if err != nil {
		return w, err
	}
	defer within.Close()
	inside, err := within.LinkByName(name)
	if err != nil {
		return w, err
	}
	w.inside = describeLink(inside)
	routes, err := within.RouteList(inside, netlink.FAMILY_ALL)
	for _, r := range routes {
		gateway, ok := netip.AddrFromSlice(r.Gw)
		if destination, malformed := netip.ParsePrefix(r.Dst.String()); ok && malformed == nil {
			w.routes = append(w.routes, route{destination, gateway.Unmap()})
		}
	}
	if err != nil || inside.Type() != "veth" {
		return w, err
	}
	outside, err := netlink.LinkByIndex(inside.Attrs().ParentIndex)
	if err != nil {
		return w, err
	}
	if w.outside = describeLink(outside); outside.Attrs().MasterIndex == 0 {
		return w, nil
	}
	bridge, err := netlink.LinkByIndex(outside.Attrs().MasterIndex)
	if err != nil {
		return w, err
	}
	// Only the port of a Linux bridge has this.
	port, _ := netlink.LinkGetProtinfo(outside)
	w.bridge, w.hairpin = bridge.Attrs().Name, port.Hairpin
	return w, nil
}

func describeLink(link netlink.Link) cachedInterface {
	return cachedInterface{Name: link.Attrs().Name, MAC: link.Attrs().HardwareAddr.String()}
}
