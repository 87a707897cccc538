// Package ports tries whether this host's own TCP ports accept a connection, and lists those that listen. It sends no data.
package ports

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	// The kernel completes a connection on the host by itself, in well under a millisecond.
	connectTimeout = 100 * time.Millisecond
	// callTimeout bounds a call, however many ports it has.
	callTimeout = 300 * time.Millisecond
	// atOnce bounds the sockets that are open.
	atOnce = 256
)

// Accepting returns the places at which the ports accept a connection now.
// UDP ports are not tried.
func Accepting(ports []node.MappedPort) []netip.AddrPort {
	places := placesOf(ports, localAddresses())
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	machine.EachWith(atOnce, len(places), func(i int) {
		if connect(ctx, places[i]) != nil {
			places[i] = netip.AddrPort{}
		}
	})
	return slices.DeleteFunc(places, func(place netip.AddrPort) bool { return !place.IsValid() })
}

// Closed returns those of the places that accept no connection in several tries, each with the last error.
func Closed(places []netip.AddrPort) map[netip.AddrPort]error {
	errs, until := make([]error, len(places)), time.Now().Add(callTimeout)
	machine.EachWith(atOnce, len(places), func(i int) {
		_ = machine.Poll(context.Background(), time.Until(until), func() (bool, error) {
			errs[i] = connect(context.Background(), places[i])
			return errs[i] == nil, nil
		})
	})
	closed := map[netip.AddrPort]error{}
	for i, err := range errs {
		if err != nil {
			closed[places[i]] = err
		}
	}
	return closed
}

func connect(ctx context.Context, place netip.AddrPort) error {
	conn, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", place.String())
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// placesOf never gives an address that the host does not have, since another machine may have it by now. A port of
// every address is tried on loopback, which portmap may be told to leave out, and on the first other one of each family.
func placesOf(ports []node.MappedPort, local []netip.Addr) (places []netip.AddrPort) {
	var usual []netip.Addr
	for _, fits := range []func(netip.Addr) bool{
		func(ip netip.Addr) bool { return ip.Is4() && ip.IsLoopback() },
		func(ip netip.Addr) bool { return ip.Is4() && ip.IsGlobalUnicast() },
		func(ip netip.Addr) bool { return ip.Is6() && ip.IsGlobalUnicast() },
	} {
		if i := slices.IndexFunc(local, fits); i >= 0 {
			usual = append(usual, local[i])
		}
	}
	for _, port := range ports {
		ips := usual
		if slices.Contains(local, port.HostIP) {
			ips = []netip.Addr{port.HostIP}
		}
		for _, ip := range ips {
			if place := netip.AddrPortFrom(ip, port.HostPort); port.Takes(place) {
				places = append(places, place)
			}
		}
	}
	slices.SortFunc(places, netip.AddrPort.Compare)
	return slices.Compact(places)
}

func localAddresses() (local []netip.Addr) {
	addresses, _ := net.InterfaceAddrs() // With none, nothing is tried.
	for _, address := range addresses {
		if prefix, err := netip.ParsePrefix(address.String()); err == nil {
			local = append(local, prefix.Addr())
		}
	}
	return local
}
