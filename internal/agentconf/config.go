// Package agentconf reads the few settings of a Nomad agent's configuration
// that say where a client keeps its state and how it reaches its servers,
// Consul, Vault, Docker and Podman.
package agentconf

import (
	"cmp"
	"maps"
	"path/filepath"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// Config is the merged configuration. Its zero value is an agent with no
// config file; the methods supply Nomad's defaults.
type Config struct {
	// Paths are the files and directories that were loaded, in order.
	Paths []string

	DataDir        string
	StateDir       string
	AllocDir       string
	AllocMountsDir string
	CNIPath        string
	CNIConfigDir   string
	BridgeSubnet   string
	BridgeSubnetV6 string
	// NetworkInterface may be a template.
	NetworkInterface string
	Plugins          Plugins

	Region string
	// These are empty where the agent uses its default.
	NodeName, Datacenter, NodeClass, NodePool string

	// Load replaces the templates in these addresses with their results.
	BindAddr      string
	HTTPAddr      string
	RPCAddr       string
	AdvertiseHTTP string
	AdvertiseRPC  string

	HTTPPort int
	RPCPort  int

	// IsServer says that the same agent runs a server.
	IsServer        bool
	BootstrapExpect int
	ServerDataDir   string
	Shutdown        node.Shutdown
	// Servers is client.servers, which the agent uses from its first moment.
	Servers []string
	// Expired are those of Servers that statedoctor wrote, and has not lately confirmed.
	Expired []string
	// RetryJoin is client.server_join.retry_join: addresses and discovery queries.
	RetryJoin []string

	// Meta is client.meta. Its values may be secret.
	Meta map[string]string
	// HostVolumes has the path of each client.host_volume block, by name.
	HostVolumes map[string]string

	TLS TLS
	// Consul is the default cluster, and OtherConsuls has one entry for each other name.
	Consul       Consul
	OtherConsuls []Consul
	// ConsulEnv has the agent's CONSUL_* variables, as far as they could be read.
	ConsulEnv map[string]string
	// Vaults has one entry for each name. Vault adds the defaults.
	Vaults []Vault
	// Templates are the client.template blocks that set anything, in order. How
	// the agent merges them depends on its release.
	Templates []node.TemplateBlock

	// Docker is what Load makes of docker.
	Docker Docker
	docker dockerSources
	Podman Podman

	// Unresolved are the settings whose address template failed. Each keeps its
	// template as its value, and the other settings are not affected.
	Unresolved []*TemplateError
}

// TLS is the agent's tls block.
type TLS struct {
	HTTP bool `hcl:"http"`
	RPC  bool `hcl:"rpc"`
	// VerifyServerHostname makes the agent require server.REGION.nomad on a
	// server's certificate. Without it, any certificate from the CA will do.
	VerifyServerHostname bool `hcl:"verify_server_hostname"`

	CAFile   string `hcl:"ca_file"`
	CertFile string `hcl:"cert_file"`
	KeyFile  string `hcl:"key_file"`
}

// merge lays a later file over c as Nomad does: the last non-empty value wins,
// a switch once on stays on, and client.servers accumulates.
func (c *Config) merge(f Config) {
	override(&c.DataDir, f.DataDir)
	override(&c.StateDir, f.StateDir)
	override(&c.AllocDir, f.AllocDir)
	override(&c.AllocMountsDir, f.AllocMountsDir)
	override(&c.CNIPath, f.CNIPath)
	override(&c.CNIConfigDir, f.CNIConfigDir)
	override(&c.BridgeSubnet, f.BridgeSubnet)
	override(&c.BridgeSubnetV6, f.BridgeSubnetV6)
	override(&c.NetworkInterface, f.NetworkInterface)
	override(&c.Region, f.Region)
	override(&c.NodeName, f.NodeName)
	override(&c.Datacenter, f.Datacenter)
	override(&c.NodeClass, f.NodeClass)
	override(&c.NodePool, f.NodePool)
	override(&c.BindAddr, f.BindAddr)
	override(&c.HTTPAddr, f.HTTPAddr)
	override(&c.RPCAddr, f.RPCAddr)
	override(&c.AdvertiseHTTP, f.AdvertiseHTTP)
	override(&c.AdvertiseRPC, f.AdvertiseRPC)
	override(&c.HTTPPort, f.HTTPPort)
	override(&c.RPCPort, f.RPCPort)
	override(&c.IsServer, f.IsServer)
	override(&c.BootstrapExpect, f.BootstrapExpect)
	override(&c.ServerDataDir, f.ServerDataDir)
	override(&c.Shutdown.Drain, f.Shutdown.Drain)
	override(&c.Shutdown.IgnoreSystemJobs, f.Shutdown.IgnoreSystemJobs)
	override(&c.Shutdown.LeaveOnInterrupt, f.Shutdown.LeaveOnInterrupt)
	override(&c.Shutdown.LeaveOnTerminate, f.Shutdown.LeaveOnTerminate)
	c.Servers, c.Expired = append(c.Servers, f.Servers...), append(c.Expired, f.Expired...)
	if len(f.RetryJoin) > 0 {
		c.RetryJoin = f.RetryJoin
	}
	if c.Meta == nil {
		c.Meta = maps.Clone(f.Meta)
	} else {
		maps.Copy(c.Meta, f.Meta)
	}
	if c.Plugins == nil {
		c.Plugins = f.Plugins
	} else {
		maps.Copy(c.Plugins, f.Plugins)
	}
	for name, path := range f.HostVolumes {
		c.addHostVolume(name, path)
	}
	override(&c.TLS.HTTP, f.TLS.HTTP)
	override(&c.TLS.RPC, f.TLS.RPC)
	override(&c.TLS.VerifyServerHostname, f.TLS.VerifyServerHostname)
	override(&c.TLS.CAFile, f.TLS.CAFile)
	override(&c.TLS.CertFile, f.TLS.CertFile)
	override(&c.TLS.KeyFile, f.TLS.KeyFile)
	c.Consul.merge(f.Consul)
	for _, block := range f.OtherConsuls {
		c.addConsul(block)
	}
	for _, block := range f.Vaults {
		c.addVault(block)
	}
	c.Templates = append(c.Templates, f.Templates...)
	c.docker.merge(f.docker)
	c.Podman.merge(f.Podman)
}

// addHostVolume replaces an earlier block of the same name.
func (c *Config) addHostVolume(name, path string) {
	if c.HostVolumes == nil {
		c.HostVolumes = map[string]string{}
	}
	c.HostVolumes[name] = path
}

func override[T comparable](old *T, later T) { *old = cmp.Or(later, *old) }

// Rebase moves every configured directory under root, for a captured node that
// was unpacked there.
func (c *Config) Rebase(root string) {
	c.CNIConfigDir = c.CNIConfigs()
	for _, dir := range []*string{&c.DataDir, &c.ServerDataDir, &c.StateDir, &c.AllocDir, &c.AllocMountsDir, &c.CNIConfigDir} {
		if *dir != "" {
			*dir = filepath.Join(root, *dir)
		}
	}
}

// CNIConfigs is the directory that defines custom CNI networks.
func (c *Config) CNIConfigs() string { return cmp.Or(c.CNIConfigDir, "/opt/cni/config") }

// Subnets are the address ranges of bridge mode.
func (c *Config) Subnets() []string {
	return strings.Fields(cmp.Or(c.BridgeSubnet, "172.26.64.0/20") + " " + c.BridgeSubnetV6)
}
