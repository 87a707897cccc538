package ports

import (
	"slices"

	"github.com/statedoctor/statedoctor/internal/node"
)

// Unserved returns the TCP ports that Docker has published, and on which nothing listens. Docker holds each with its
// proxy, or with a socket of its own. No connection is made. If the kernel cannot be asked, there are none.
func Unserved(containers []node.Container) []node.MappedPort {
	var published []node.MappedPort
	for _, c := range containers {
		for _, port := range c.Net.Published {
			if c.Running && c.Podman == "" && port.Protocol == "tcp" {
				published = append(published, port)
			}
		}
	}
	if len(published) == 0 {
		return nil
	}
	held, err := listening()
	return slices.DeleteFunc(published, func(port node.MappedPort) bool { return err != nil || held[port.HostPort] })
}
