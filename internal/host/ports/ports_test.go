package ports

import (
	"fmt"
	"net/netip"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

func TestOnlyTheHostsOwnAddressesAreTried(t *testing.T) {
	ip := netip.MustParseAddr
	local := []netip.Addr{ip("127.0.0.1"), ip("::1"), ip("192.0.2.11"), ip("fe80::1"), ip("2001:db8::1"), ip("198.51.100.1")}
	const everywhere = "[127.0.0.1:80 192.0.2.11:80 [2001:db8::1]:80]"
	for name, c := range map[string]struct {
		protocol string
		hostIP   netip.Addr
		want     string
	}{
		"every address":            {"tcp", netip.Addr{}, everywhere},
		"the unspecified address":  {"tcp", netip.IPv4Unspecified(), everywhere},
		"one address":              {"tcp", ip("198.51.100.1"), "[198.51.100.1:80]"},
		"an address that has gone": {"tcp", ip("192.0.2.12"), "[]"},
		"UDP":                      {"udp", netip.Addr{}, "[]"},
	} {
		port := node.MappedPort{Protocol: c.protocol, HostIP: c.hostIP, HostPort: 80}
		if got := fmt.Sprint(placesOf([]node.MappedPort{port, port}, local)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
