package agentconf

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"

	"github.com/statedoctor/statedoctor/internal/node"
)

// CNIPaths are the directories in which the agent looks for CNI plugins. Older releases
// have only the first of the defaults.
func (c *Config) CNIPaths() []string {
	return filepath.SplitList(cmp.Or(c.CNIPath, "/opt/cni/bin:/usr/libexec/cni"))
}

// NeededPaths lists the files and directories without which the agent exits at its start.
// A relative path is left out, since it depends on where the agent is started.
// Only their presence is checked, not whether a certificate has expired.
func (c *Config) NeededPaths() []node.Needed {
	var needed []node.Needed
	add := func(setting, path string) {
		if filepath.IsAbs(path) {
			needed = append(needed, node.Needed{Kind: node.NeededFile, Setting: setting, Value: path})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.HostVolumes)) {
		if path := c.HostVolumes[name]; filepath.IsAbs(path) {
			needed = append(needed, node.Needed{Kind: node.NeededVolume, Setting: "client.host_volume." + name, Value: path})
		}
	}
	if c.TLS.HTTP || c.TLS.RPC {
		add("tls.ca_file", c.TLS.CAFile)
		add("tls.cert_file", c.TLS.CertFile)
		add("tls.key_file", c.TLS.KeyFile)
	}
	if orZero(c.Consul.SSL) {
		add("consul.ca_file", c.Consul.CAFile)
		if c.Consul.CertFile != "" && c.Consul.KeyFile != "" {
			add("consul.cert_file", c.Consul.CertFile)
			add("consul.key_file", c.Consul.KeyFile)
		}
	}
	for _, v := range c.Vaults {
		if orZero(v.Enabled) {
			add("vault.ca_file", v.CAFile)
			add("vault.cert_file", v.CertFile)
			add("vault.key_file", v.KeyFile)
		}
	}
	return needed
}

// NeededInterface is client.network_interface, unless that is a template.
func (c *Config) NeededInterface() string {
	if isTemplate(c.NetworkInterface) {
		return ""
	}
	return c.NetworkInterface
}
