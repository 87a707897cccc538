package ports

import (
	"net/netip"

	"github.com/statedoctor/statedoctor/internal/node"
)

// Unserved returns the TCP ports that Docker has published, and on which nothing listens. Docker holds each with its
// proxy, or with a socket of its own.
func Unserved(containers []node.Container, listening []netip.AddrPort) (found []node.MappedPort) {
	held := map[uint16]bool{}
	for _, place := range listening {
		held[place.Port()] = true
	}
	for _, c := range containers {
		for _, port := range c.Net.Published {
			if c.Running && c.Podman == "" && port.Protocol == "tcp" && !held[port.HostPort] {
				found = append(found, port)
			}
		}
	}
	return found
}

// Adrift returns the places that are listened on, but whose address no interface has.
func Adrift(links []node.Link, listening []netip.AddrPort) (found []netip.AddrPort) {
	has := map[netip.Addr]bool{}
	for _, link := range links {
		for _, address := range link.Addresses {
			has[address.Addr()] = true
		}
	}
	for _, place := range listening {
		if ip := place.Addr(); ip.IsGlobalUnicast() && !has[ip] {
			found = append(found, place)
		}
	}
	return found
}
