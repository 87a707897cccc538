package checks

import (
	"math/big"
	"net/netip"
	"slices"

	"github.com/statedoctor/statedoctor/internal/node"
)

// rangeOf returns the host-local range of a network that an address lies in.
func rangeOf(n *node.Node, network string, ip netip.Addr) (node.Range, bool) {
	var ranges []node.Range
	if known := n.Network(network); known != nil {
		ranges = slices.Clone(known.Ranges)
	}
	for _, subnet := range n.Settings.Subnets {
		if prefix, err := netip.ParsePrefix(subnet); err == nil && network == node.BridgeNetwork {
			ranges = append(ranges, node.Range{Subnet: prefix})
		}
	}
	i := slices.IndexFunc(ranges, func(r node.Range) bool { return r.Subnet.Contains(ip) })
	if i < 0 {
		return node.Range{}, false
	}
	return ranges[i], true
}

// isAssigned reports whether an address in the allocation's namespace came from
// host-local, and not from another IPAM plugin or from the task itself.
func isAssigned(n *node.Node, a *node.Alloc, r node.Reservation) bool {
	if _, ok := rangeOf(n, r.Network, r.IP); ok {
		return true
	}
	// The bridge's subnet may be set in a config that was not given.
	return r.Network == node.BridgeNetwork && slices.ContainsFunc(a.Results, func(result node.CachedResult) bool {
		return slices.Contains(result.Addresses, r.IP)
	})
}

// rangeUsage is how full a range is.
type rangeUsage struct {
	Subnet      netip.Prefix
	Taken, Size uint64
}

// countRanges counts the reservations, and returns a function that gives the
// usage of the range that one of them lies in.
func countRanges(n *node.Node) func(node.Reservation) (rangeUsage, bool) {
	type key struct {
		dir    string
		subnet netip.Prefix
	}
	taken := map[key]uint64{}
	for _, r := range n.Host.Reservations {
		if in, ok := rangeOf(n, r.Network, r.IP); ok {
			taken[key{r.Dir, in.Subnet}]++
		}
	}
	return func(r node.Reservation) (rangeUsage, bool) {
		in, ok := rangeOf(n, r.Network, r.IP)
		if !ok {
			return rangeUsage{}, false
		}
		return rangeUsage{in.Subnet, taken[key{r.Dir, in.Subnet}], rangeSize(in)}, true
	}
}

// rangeSize leaves out the network and broadcast addresses and the gateway,
// and stops counting at what no node could fill.
func rangeSize(r node.Range) uint64 {
	number := func(ip netip.Addr) *big.Int { return new(big.Int).SetBytes(ip.AsSlice()) }
	base := number(r.Subnet.Masked().Addr())
	first := new(big.Int).Add(base, big.NewInt(2))
	last := new(big.Int).Lsh(big.NewInt(1), uint(r.Subnet.Addr().BitLen()-r.Subnet.Bits()))
	last.Add(last, base).Sub(last, big.NewInt(1))
	if r.Subnet.Addr().Is4() {
		last.Sub(last, big.NewInt(1))
	}
	if r.Start.IsValid() && number(r.Start).Cmp(first) > 0 {
		first = number(r.Start)
	}
	if r.End.IsValid() {
		last = number(r.End)
	}
	size := last.Sub(last, first).Add(last, big.NewInt(1))
	switch {
	case size.Sign() <= 0:
		return 1
	case !size.IsUint64():
		return 1<<64 - 1
	}
	return size.Uint64()
}
