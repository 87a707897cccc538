package cluster

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

type wireNodeResources struct {
	Networks     []struct{ IP, Mode string }
	NodeNetworks []struct{ Addresses []struct{ Address string } }
}

func (w *wireNode) addresses() node.NodeAddresses {
	var offered, cloud []string
	if r := w.NodeResources; r != nil {
		for _, network := range r.Networks {
			offered = append(offered, network.IP)
		}
		for _, network := range r.NodeNetworks {
			for _, a := range network.Addresses {
				offered = append(offered, a.Address)
			}
		}
	}
	for name, value := range w.Attributes {
		if strings.HasPrefix(name, "unique.platform.") {
			cloud = append(cloud, value)
		}
	}
	return node.NodeAddresses{Offered: addressesAmong(offered), Cloud: addressesAmong(cloud)}
}

func addressesAmong(texts []string) (ips []netip.Addr) {
	for _, text := range texts {
		if ip, err := netip.ParseAddr(text); err == nil {
			ips = append(ips, ip.Unmap())
		}
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return slices.Compact(ips)
}
