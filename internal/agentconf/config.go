// Package agentconf reads the few settings of a Nomad agent's configuration
// that say where a client keeps its state and how it reaches its servers.
package agentconf

import (
	"cmp"
	"path/filepath"
	"strings"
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
	CNIConfigDir   string
	BridgeSubnet   string
	BridgeSubnetV6 string

	Region   string
	BindAddr string
	HTTPAddr string
	HTTPPort int

	// IsServer says that the same agent runs a server.
	IsServer bool
	// Servers is client.servers, which the agent uses from its first moment.
	Servers []string
	// Expired are those of Servers that statedoctor wrote, and has not lately confirmed.
	Expired []string
	// RetryJoin is client.server_join.retry_join: addresses and discovery queries.
	RetryJoin []string

	TLS    TLS
	Consul Consul
	Docker Docker
}

// TLS is the agent's tls block.
type TLS struct {
	HTTP     bool   `hcl:"http"`
	CAFile   string `hcl:"ca_file"`
	CertFile string `hcl:"cert_file"`
	KeyFile  string `hcl:"key_file"`
}

// Consul is the agent's default consul block.
type Consul struct {
	Name           string `hcl:"name"`
	Address        string `hcl:"address"`
	Token          string `hcl:"token"`
	Auth           string `hcl:"auth"`
	SSL            *bool  `hcl:"ssl"`
	VerifySSL      *bool  `hcl:"verify_ssl"`
	CAFile         string `hcl:"ca_file"`
	CertFile       string `hcl:"cert_file"`
	KeyFile        string `hcl:"key_file"`
	ServerService  string `hcl:"server_service_name"`
	ClientAutoJoin *bool  `hcl:"client_auto_join"`
}

// Docker is the configuration of the Docker driver.
type Docker struct {
	Endpoint, CAFile, CertFile, KeyFile string
	// RemoveContainers is gc.container; nil means true.
	RemoveContainers *bool
}

// merge lays a later file over c as Nomad does: the last non-empty value wins,
// a switch once on stays on, and client.servers accumulates.
func (c *Config) merge(f Config) {
	override(&c.DataDir, f.DataDir)
	override(&c.StateDir, f.StateDir)
	override(&c.AllocDir, f.AllocDir)
	override(&c.AllocMountsDir, f.AllocMountsDir)
	override(&c.CNIConfigDir, f.CNIConfigDir)
	override(&c.BridgeSubnet, f.BridgeSubnet)
	override(&c.BridgeSubnetV6, f.BridgeSubnetV6)
	override(&c.Region, f.Region)
	override(&c.BindAddr, f.BindAddr)
	override(&c.HTTPAddr, f.HTTPAddr)
	override(&c.HTTPPort, f.HTTPPort)
	override(&c.IsServer, f.IsServer)
	c.Servers, c.Expired = append(c.Servers, f.Servers...), append(c.Expired, f.Expired...)
	if len(f.RetryJoin) > 0 {
		c.RetryJoin = f.RetryJoin
	}
	override(&c.TLS.HTTP, f.TLS.HTTP)
	override(&c.TLS.CAFile, f.TLS.CAFile)
	override(&c.TLS.CertFile, f.TLS.CertFile)
	override(&c.TLS.KeyFile, f.TLS.KeyFile)
	c.Consul.merge(f.Consul)
	// A later plugin block replaces the earlier one's whole config.
	override(&c.Docker, f.Docker)
}

func (c *Consul) merge(f Consul) {
	override(&c.Address, f.Address)
	override(&c.Token, f.Token)
	override(&c.Auth, f.Auth)
	override(&c.SSL, f.SSL)
	override(&c.VerifySSL, f.VerifySSL)
	override(&c.CAFile, f.CAFile)
	override(&c.CertFile, f.CertFile)
	override(&c.KeyFile, f.KeyFile)
	override(&c.ServerService, f.ServerService)
	override(&c.ClientAutoJoin, f.ClientAutoJoin)
}

func override[T comparable](old *T, later T) { *old = cmp.Or(later, *old) }

// Rebase moves every configured directory under root, for a captured node that
// was unpacked there.
func (c *Config) Rebase(root string) {
	c.CNIConfigDir = c.CNIConfigs()
	for _, dir := range []*string{&c.DataDir, &c.StateDir, &c.AllocDir, &c.AllocMountsDir, &c.CNIConfigDir} {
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
