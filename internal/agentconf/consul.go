package agentconf

import (
	"cmp"

	"github.com/hashicorp/hcl/hcl/ast"
)

// Consul is the agent's default consul block.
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

// decodeConsul skips the named blocks, which are for other Consul clusters.
func decodeConsul(c *Config, top *ast.ObjectList) error {
	blocks, err := decodeBlocks[Consul](top, "consul")
	for _, block := range blocks {
		if cmp.Or(block.Name, "default") == "default" {
			c.Consul.merge(block)
		}
	}
	return err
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
