package ports

import (
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

func TestAPublishedPortIsServedWhileSomethingListens(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	place := netip.MustParseAddrPort(listener.Addr().String())
	published := []node.MappedPort{{Protocol: "tcp", HostPort: place.Port()}}
	containers := []node.Container{{Running: true, Net: node.ContainerNet{Published: published}}}
	places, err := Listening()
	if err != nil {
		t.Skip("this kernel does not list its sockets:", err)
	}
	if !slices.Contains(places, place) || Unserved(containers, places) != nil {
		t.Errorf("%s is not seen to be served", place)
	}
	if got := Unserved(containers, nil); !slices.Equal(got, published) {
		t.Errorf("with no listener, got %v", got)
	}
}

func TestOnlyAListenerAtALostAddressIsAdrift(t *testing.T) {
	links := []node.Link{{Interface: node.Interface{Addresses: []netip.Prefix{netip.MustParsePrefix("192.0.2.12/24")}}}}
	var places []netip.AddrPort
	for _, text := range []string{"192.0.2.11:80", "192.0.2.12:80", "0.0.0.0:81", "127.0.0.53:53", "[::]:82"} {
		places = append(places, netip.MustParseAddrPort(text))
	}
	if got := Adrift(links, places); !slices.Equal(got, places[:1]) {
		t.Errorf("got %v", got)
	}
}
