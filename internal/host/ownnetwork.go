package host

import (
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
	unservedPorts = newPart(func(l *look) ([]node.MappedPort, error) {
		list, _ := docker.get(l)
		return ports.Unserved(list), nil
	})
)

// storeOwnNetwork leaves the host's network unknown if it could not be read. No fix rests on it, so that is no reason to look again.
func storeOwnNetwork(l *look, f *node.Host) error {
	if links, _ := ownLinks.get(l); len(links) > 0 {
		unserved, _ := unservedPorts.get(l)
		f.Own = &node.OwnNetwork{Links: links, Unserved: unserved}
	}
	return nil
}
