package agentconf

import (
	"fmt"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// Podman is the configuration of the Podman driver.
type Podman struct {
	// Sockets is nil without a plugin block, and one empty string if the block names no socket.
	Sockets []string
	node.PodmanSettings
	// configured says that the block's config sets anything.
	configured bool
}

// read takes one file's block. A plugin is named after its file, which is
// nomad-driver-podman unless the operator has renamed it.
// Drivers before 0.5.0 have recover_stopped on by default, which cannot be seen from here.
func (p *Podman) read(plugins []*pluginBlock) error {
	for _, plugin := range plugins {
		if !strings.Contains(plugin.Name, "podman") {
			continue
		}
		type socket struct {
			Path string `hcl:"socket_path"`
		}
		var block struct {
			SocketPath     string `hcl:"socket_path"`
			Socket         []socket
			RecoverStopped bool `hcl:"recover_stopped"`
			GC             []struct{ Container *bool }
		}
		if err := decodeLoosely(plugin.Config, &block); err != nil {
			return fmt.Errorf("the podman plugin: %w", err)
		}
		*p = Podman{configured: len(plugin.Config) > 0, PodmanSettings: node.PodmanSettings{RecoverStopped: block.RecoverStopped}}
		if len(block.Socket) == 0 {
			block.Socket = []socket{{block.SocketPath}}
		}
		for _, s := range block.Socket {
			p.Sockets = append(p.Sockets, text.WithoutPassword(s.Path))
		}
		for _, gc := range block.GC {
			p.KeepContainers = gc.Container != nil && !*gc.Container
		}
	}
	return nil
}

// merge lays a later file over p. A config that sets anything replaces the whole of an earlier one.
func (p *Podman) merge(later Podman) {
	if p.Sockets == nil || later.configured {
		*p = later
	}
}
