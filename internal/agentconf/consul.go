package agentconf

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/hcl/ast"

	"github.com/statedoctor/statedoctor/internal/node"
)

// Consul is the consul blocks of one name, merged.
type Consul struct {
	Name           string `hcl:"name"`
	Address        string `hcl:"address"`
	Token          string `hcl:"token"`
	Auth           string `hcl:"auth"`
	Namespace      string `hcl:"namespace"`
	SSL            *bool  `hcl:"ssl"`
	VerifySSL      *bool  `hcl:"verify_ssl"`
	CAFile         string `hcl:"ca_file"`
	CertFile       string `hcl:"cert_file"`
	KeyFile        string `hcl:"key_file"`
	ServerService  string `hcl:"server_service_name"`
	ClientAutoJoin *bool  `hcl:"client_auto_join"`
}

// ConsulCluster returns the settings of a Consul cluster, and whether the agent has it. An empty
// name is the default cluster, which it always has. The others take nothing from that one's block.
func (c *Config) ConsulCluster(name string) (Consul, bool) {
	if cmp.Or(name, node.DefaultConsul) == node.DefaultConsul {
		block := c.Consul
		block.Name = node.DefaultConsul
		return block, true
	}
	i := slices.IndexFunc(c.OtherConsuls, func(other Consul) bool { return other.Name == name })
	if i < 0 {
		return Consul{}, false
	}
	return c.OtherConsuls[i], true
}

// ConsulVariables picks from an agent's environment what says how it reaches Consul. It is nil if nothing does.
func ConsulVariables(environment iter.Seq2[string, string]) (picked map[string]string) {
	for name, value := range environment {
		if !strings.HasPrefix(name, "CONSUL_") {
			continue
		}
		if picked == nil {
			picked = map[string]string{}
		}
		picked[name] = value
	}
	return picked
}

// AddressSetting is the name of the block's address, for Problem.
func (c Consul) AddressSetting() string {
	if cmp.Or(c.Name, node.DefaultConsul) == node.DefaultConsul {
		return ConsulAddressSetting
	}
	return ConsulAddressSetting + " of the cluster " + c.Name
}

func decodeConsul(c *Config, top *ast.ObjectList) error {
	blocks, err := decodeBlocks[Consul](top, "consul")
	for _, block := range blocks {
		c.addConsul(block)
	}
	return err
}

// addConsul lays a block over the earlier ones of its name.
func (c *Config) addConsul(f Consul) {
	switch i := slices.IndexFunc(c.OtherConsuls, func(other Consul) bool { return other.Name == f.Name }); {
	case cmp.Or(f.Name, node.DefaultConsul) == node.DefaultConsul:
		c.Consul.merge(f)
	case i >= 0:
		c.OtherConsuls[i].merge(f)
	default:
		c.OtherConsuls = append(c.OtherConsuls, f)
	}
}

func (c *Consul) merge(f Consul) {
	override(&c.Address, f.Address)
	override(&c.Token, f.Token)
	override(&c.Auth, f.Auth)
	override(&c.Namespace, f.Namespace)
	override(&c.SSL, f.SSL)
	override(&c.VerifySSL, f.VerifySSL)
	override(&c.CAFile, f.CAFile)
	override(&c.CertFile, f.CertFile)
	override(&c.KeyFile, f.KeyFile)
	override(&c.ServerService, f.ServerService)
	override(&c.ClientAutoJoin, f.ClientAutoJoin)
}
