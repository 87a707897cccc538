package agentconf

import (
	"cmp"
	"slices"

	"github.com/hashicorp/hcl/hcl/ast"

	"github.com/statedoctor/statedoctor/internal/node"
)

// defaultVaultAddress is used whatever VAULT_ADDR says: the agent ignores that variable.
const defaultVaultAddress = "https://vault.service.consul:8200"

// Vault is the vault blocks of one name, merged. Their token is never read.
type Vault struct {
	Name       string `hcl:"name"`
	Enabled    *bool  `hcl:"enabled"`
	Address    string `hcl:"address"`
	Namespace  string `hcl:"namespace"`
	CAFile     string `hcl:"ca_file"`
	CAPath     string `hcl:"ca_path"`
	CertFile   string `hcl:"cert_file"`
	KeyFile    string `hcl:"key_file"`
	ServerName string `hcl:"tls_server_name"`
	SkipVerify *bool  `hcl:"tls_skip_verify"`
}

// Vault returns the settings of a Vault cluster, and whether the agent uses it.
func (c *Config) Vault(name string) (Vault, bool) {
	for _, v := range c.Vaults {
		if v.Name == name {
			v.Address = cmp.Or(v.Address, defaultVaultAddress)
			return v, orZero(v.Enabled)
		}
	}
	return Vault{}, false
}

func decodeVaults(c *Config, top *ast.ObjectList) error {
	blocks, err := decodeBlocks[Vault](top, "vault")
	for _, block := range blocks {
		block.Name = cmp.Or(block.Name, node.DefaultVault)
		c.addVault(block)
	}
	return err
}

// addVault lays a block over the earlier ones of its name.
func (c *Config) addVault(f Vault) {
	i := slices.IndexFunc(c.Vaults, func(v Vault) bool { return v.Name == f.Name })
	if i < 0 {
		c.Vaults = append(c.Vaults, f)
		return
	}
	v := &c.Vaults[i]
	override(&v.Enabled, f.Enabled)
	override(&v.Address, f.Address)
	override(&v.Namespace, f.Namespace)
	override(&v.CAFile, f.CAFile)
	override(&v.CAPath, f.CAPath)
	override(&v.CertFile, f.CertFile)
	override(&v.KeyFile, f.KeyFile)
	override(&v.ServerName, f.ServerName)
	override(&v.SkipVerify, f.SkipVerify)
}
