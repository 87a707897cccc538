package host

import (
	"errors"
	"strings"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

var nftFamilies = map[nftables.TableFamily]string{
	nftables.TableFamilyIPv4: "ip",
	nftables.TableFamilyIPv6: "ip6",
	nftables.TableFamilyINet: "inet",
}

// nftTables lists the tables of nf_tables that hold a chain of the plugins.
func nftTables() ([]table, error) {
	chains, err := new(nftables.Conn).ListChains()
	if errors.Is(err, unix.EPROTONOSUPPORT) || errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.EINVAL) {
		return nil, nil // a kernel without nf_tables
	} else if err != nil {
		return nil, err
	}
	var tables []table
	for _, chain := range chains {
		switch family, name := nftFamilies[chain.Table.Family], chain.Table.Name; {
		case family == "":
		case name == nftMasqTable || name == nftPortTable:
			tables = append(tables, table{NFTables, family, name})
		case family != "inet" && (name == "nat" || name == "filter") && strings.HasPrefix(chain.Name, "CNI-"):
			tables = append(tables, table{IPTablesNFT, family, name})
		}
	}
	return distinctTables(tables), nil
}

// forgetUDPFlows drops the tracked flows that removed rules had redirected. A UDP client that
// keeps sending would otherwise stay pinned to the dead address. The rules are gone either
// way, so as in the portmap plugin a failure here is not an error.
func forgetUDPFlows(ports []PortForward) {
	for _, p := range ports {
		if p.Protocol != "udp" {
			continue
		}
		family := netlink.InetFamily(unix.AF_INET6)
		if p.Target.Addr().Is4() {
			family = unix.AF_INET
		}
		_, _ = netlink.ConntrackDeleteFilters(netlink.ConntrackTable, family, redirected(p))
	}
}

// redirected matches the UDP flows that a forward has rewritten.
type redirected PortForward

func (p redirected) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	return flow.Forward.Protocol == unix.IPPROTO_UDP && flow.Forward.DstPort == p.HostPort &&
		flow.Reverse.SrcPort == p.Target.Port() && flow.Reverse.SrcIP.Equal(p.Target.Addr().AsSlice()) &&
		!flow.Forward.DstIP.Equal(flow.Reverse.SrcIP)
}
