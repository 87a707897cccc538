package firewall

import (
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/statedoctor/statedoctor/internal/node"
)

// forgetUDPFlows drops the tracked flows that removed rules had redirected. A UDP client that
// keeps sending would otherwise stay pinned to the dead address. The rules are gone either
// way, so as in the portmap plugin a failure here is not an error.
func forgetUDPFlows(ports []node.PortForward) {
	byFamily := map[netlink.InetFamily]redirects{unix.AF_INET: {}, unix.AF_INET6: {}}
	for _, p := range ports {
		family := netlink.InetFamily(unix.AF_INET6)
		if p.Target.Addr().Is4() {
			family = unix.AF_INET
		}
		if p.Protocol == "udp" {
			byFamily[family][redirect{p.HostPort, p.Target}] = true
		}
	}
	// Each call reads every flow of the family.
	for family, filter := range byFamily {
		if len(filter) > 0 {
			_, _ = netlink.ConntrackDeleteFilters(netlink.ConntrackTable, family, filter)
		}
	}
}

type redirect struct {
	hostPort uint16
	target   netip.AddrPort
}

// redirects matches the UDP flows that any of a set of forwards has rewritten.
type redirects map[redirect]bool

func (set redirects) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	target, _ := netip.AddrFromSlice(flow.Reverse.SrcIP)
	return flow.Forward.Protocol == unix.IPPROTO_UDP && !flow.Forward.DstIP.Equal(flow.Reverse.SrcIP) &&
		set[redirect{flow.Forward.DstPort, netip.AddrPortFrom(target.Unmap(), flow.Reverse.SrcPort)}]
}
