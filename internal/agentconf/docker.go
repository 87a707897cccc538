package agentconf

import (
	"fmt"
	"maps"
	"strconv"

	"github.com/statedoctor/statedoctor/internal/text"
)

// Docker is the configuration of the Docker driver.
type Docker struct {
	// Endpoint has no user name or password: Docker's client would send neither,
	// and would repeat both in its errors.
	Endpoint, CAFile, CertFile, KeyFile string
	// RemoveContainers is gc.container; nil means true.
	RemoveContainers *bool
}

type pluginBlock struct {
	Name   string         `hcl:",key"`
	Config map[string]any `hcl:"config"`
}

// dockerSources are the two places where the driver may be configured.
type dockerSources struct {
	// hasBlock says that there is a plugin "docker" block.
	hasBlock bool
	// plugin is that block's config, or nil. emptyConfig says that it sets nothing at all.
	plugin      *Docker
	emptyConfig bool
	// options is client.options, where docker.* are the older way.
	options map[string]string
}

// read takes one file's settings. Of two blocks in a file, the last counts.
func (d *dockerSources) read(plugins []*pluginBlock, options map[string]string) error {
	d.options = options
	var config map[string]any
	for _, p := range plugins {
		if p.Name == "docker" {
			d.hasBlock, config = true, p.Config
		}
	}
	if config == nil {
		return nil
	}
	var block struct {
		Endpoint string
		TLS      []struct{ CA, Cert, Key string }
		GC       []struct{ Container *bool }
	}
	if err := decodeLoosely(config, &block); err != nil {
		return fmt.Errorf("the docker plugin: %w", err)
	}
	d.plugin, d.emptyConfig = &Docker{Endpoint: block.Endpoint}, len(config) == 0
	for _, tls := range block.TLS {
		d.plugin.CAFile, d.plugin.CertFile, d.plugin.KeyFile = tls.CA, tls.Cert, tls.Key
	}
	for _, gc := range block.GC {
		d.plugin.RemoveContainers = gc.Container
	}
	return nil
}

// merge lays a later file over d. A config that sets anything replaces the whole
// of an earlier one, while options are merged key by key.
func (d *dockerSources) merge(f dockerSources) {
	if !d.hasBlock || f.plugin != nil && !f.emptyConfig {
		d.hasBlock, d.plugin = f.hasBlock, f.plugin
	}
	if d.options == nil {
		d.options = map[string]string{}
	}
	maps.Copy(d.options, f.options)
}

// settings picks as the agent does: once the plugin has a config block, even an
// empty one, every docker.* option is ignored.
func (d *dockerSources) settings() Docker {
	docker := d.legacy()
	if d.plugin != nil {
		docker = *d.plugin
	}
	if docker.Endpoint == "" {
		// The driver then takes its TLS files from the DOCKER_* variables as well.
		return Docker{RemoveContainers: docker.RemoveContainers}
	}
	docker.Endpoint = text.WithoutPassword(docker.Endpoint)
	return docker
}

func (d *dockerSources) legacy() Docker {
	docker := Docker{Endpoint: d.options["docker.endpoint"]}
	if cert, ok := d.options["docker.tls.cert"]; ok {
		docker.CAFile, docker.CertFile, docker.KeyFile = d.options["docker.tls.ca"], cert, d.options["docker.tls.key"]
	}
	// The agent ignores a value that is not a boolean.
	if remove, err := strconv.ParseBool(d.options["docker.cleanup.container"]); err == nil {
		docker.RemoveContainers = &remove
	}
	return docker
}
