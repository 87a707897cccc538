package node

// VaultState says whether a task could log in to a Vault cluster now.
type VaultState string

// The states of a Vault cluster.
const (
	// VaultUnknown means that statedoctor could not tell: its TLS settings did
	// not work, its time ran out, or the agent's config does not name the cluster.
	VaultUnknown VaultState = ""
	// VaultReady is an active node, or a standby that knows the active one.
	VaultReady VaultState = "ready"
	// VaultSealed includes a Vault that was never initialized.
	VaultSealed VaultState = "sealed"
	// VaultDown is a Vault that cannot be reached, or has no node that takes a login.
	VaultDown VaultState = "down"
)

// DefaultVault is the name of the cluster in a vault block that has no name.
const DefaultVault = "default"

// Vault is what one of the agent's Vault clusters said about its health.
type Vault struct {
	// Cluster is the name of the agent's vault block.
	Cluster string `json:"cluster"`
	// Address has no user name or password.
	Address string     `json:"address,omitempty"`
	State   VaultState `json:"state,omitempty"`
	// Problem explains any state but VaultReady, as a clause that names Vault.
	Problem string `json:"problem,omitempty"`
}
