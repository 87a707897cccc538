package host

import (
	"net/netip"

	"github.com/statedoctor/statedoctor/internal/host/namespaces"
	"github.com/statedoctor/statedoctor/internal/host/ports"
	"github.com/statedoctor/statedoctor/internal/node"
)

var (
	ownLinks = newPart(func(l *look) ([]node.Link, error) {
		if here, _ := vantage.get(l); here.OtherNetwork || !l.host.Live() {
			return nil, nil
		}
		return namespaces.ReadOwn()
	})
	// This comes after Docker's answer, so that a port which was published by then is seen.
	listeners = newPart(func(l *look) ([]netip.AddrPort, error) {
		if _, _ = docker.get(l); !l.host.Live() {
			return nil, nil
		}
		return ports.Listening()
	})
)

// storeOwnNetwork leaves the host's network unknown if it could not be read. No fix rests on it, so that is no reason to look again.
func storeOwnNetwork(l *look, f *node.Host) error {
	if links, _ := ownLinks.get(l); len(links) > 0 {
		f.Own = &node.OwnNetwork{Links: links}
		if places, err := listeners.get(l); err == nil {
			f.Own.Unserved, f.Own.Adrift = ports.Unserved(f.Containers, places), ports.Adrift(links, places)
		}
	}
	return nil
}
