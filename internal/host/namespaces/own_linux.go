package namespaces

import (
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/statedoctor/statedoctor/internal/node"
)

// ReadOwn reads the interfaces of this process's own namespace. It needs no privilege.
func ReadOwn() ([]node.Link, error) {
	handle, err := netlink.NewHandle(unix.NETLINK_ROUTE)
	if err != nil {
		return nil, err
	}
	defer handle.Close()
	links, addresses, err := listLinks(handle, func(netlink.Addr) bool { return true })
	if err != nil {
		return nil, err
	}
	names := make(map[int]string, len(links))
	for _, link := range links {
		names[link.Attrs().Index] = link.Attrs().Name
	}
	found := make([]node.Link, len(links))
	for i, link := range links {
		own := node.Link{Interface: describe(link, addresses), Master: names[link.Attrs().MasterIndex], Far: int(int32(link.Attrs().NetNsID)) - noNumber}
		if link.Type() == "bridge" {
			own.Unforwarded = unforwarded(own.Name)
			// A bridge in a VRF has routes of its own.
			if own.Master == "" {
				own.Unrouted = detours(handle, own.Interface, names)
			}
		}
		found[i] = own
	}
	return found, nil
}

func unforwarded(bridge string) (families []string) {
	// IPv6 has one switch for all interfaces.
	for family, setting := range map[string]string{"ip": "ipv4/conf/" + bridge, "ip6": "ipv6/conf/all"} {
		if value, err := os.ReadFile("/proc/sys/net/" + setting + "/forwarding"); err == nil && strings.TrimSpace(string(value)) == "0" {
			families = append(families, family)
		}
	}
	slices.Sort(families)
	return families
}

// detours asks the kernel for the way to the bridge's next neighbour in each of its subnets. No packet is sent.
func detours(handle *netlink.Handle, bridge node.Interface, names map[int]string) (found []node.Detour) {
	for _, address := range bridge.Addresses {
		neighbour := address.Addr().Next()
		if !neighbour.IsGlobalUnicast() || !address.Contains(neighbour) {
			continue
		}
		switch routes, err := handle.RouteGet(neighbour.AsSlice()); {
		case errors.Is(err, unix.ENETUNREACH), errors.Is(err, unix.EHOSTUNREACH):
			found = append(found, node.Detour{Subnet: address.Masked()})
		case err == nil && len(routes) > 0 && routes[0].Type == unix.RTN_UNICAST && routes[0].LinkIndex != bridge.Index:
			found = append(found, node.Detour{Subnet: address.Masked(), Via: names[routes[0].LinkIndex]})
		}
	}
	return found
}
