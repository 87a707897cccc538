package containers

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// networkSettings is the part of an inspection that is about the container's network.
type networkSettings struct {
	SandboxKey string
	Networks   map[string]struct {
		IPAddress, GlobalIPv6Address, Gateway string
		IPPrefixLen                           int
	}
	// Ports has keys such as 80/tcp.
	Ports map[string][]struct{ HostIP, HostPort string }
}

// net describes the container's place in one of its networks.
func (d inspected) net(network string) node.ContainerNet {
	// Any other runtime, such as gVisor's, may be a kernel of its own.
	found := node.ContainerNet{Emulated: !slices.Contains([]string{"", "runc", "crun", "oci", "io.containerd.runc.v2", "nvidia"}, d.HostConfig.Runtime)}
	joined := d.NetworkSettings.Networks[network]
	if gateway := netip.PrefixFrom(node.ParseAddress(joined.Gateway), joined.IPPrefixLen); gateway.IsValid() {
		found.Gateways = []netip.Prefix{gateway}
	}
	for inside, bindings := range d.NetworkSettings.Ports {
		_, protocol, _ := strings.Cut(inside, "/")
		for _, b := range bindings {
			if port, err := strconv.ParseUint(b.HostPort, 10, 16); err == nil {
				found.Published = append(found.Published, node.MappedPort{Protocol: protocol, HostIP: node.ParseAddress(b.HostIP), HostPort: uint16(port)})
			}
		}
	}
	slices.SortFunc(found.Published, func(a, b node.MappedPort) int {
		return cmp.Or(cmp.Compare(a.HostPort, b.HostPort), cmp.Compare(a.Protocol, b.Protocol), a.HostIP.Compare(b.HostIP))
	})
	return found
}
