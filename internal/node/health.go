package node

import (
	"cmp"
	"slices"
)

// HealthState says whether a task could log in to a Vault or Consul cluster now.
type HealthState string

// The states of a Health.
const (
	// HealthUnknown means that statedoctor could not tell: its TLS settings did
	// not work, its time ran out, or the agent's config does not name the cluster.
	HealthUnknown HealthState = ""
	// HealthReady is a Vault that is active or knows the active node, or a Consul that has a leader.
	HealthReady HealthState = "ready"
	// HealthSealed includes a Vault that was never initialized.
	HealthSealed HealthState = "sealed"
	// HealthLeaderless is a Consul whose servers have no leader. They still serve stale reads.
	HealthLeaderless HealthState = "leaderless"
	// HealthIsolated is a Consul agent that reaches no server. It still says what it knows by itself.
	HealthIsolated HealthState = "isolated"
	// HealthDown cannot be reached, or is a Vault with no node that takes a login.
	HealthDown HealthState = "down"
)

// The names of the clusters of a vault block and of a consul block that have no name.
const (
	DefaultVault  = "default"
	DefaultConsul = "default"
)

// Health is what one of the agent's Vault or Consul clusters said about its health.
type Health struct {
	// Cluster is the name of the agent's vault or consul block.
	Cluster string `json:"cluster"`
	// Address has no user name or password.
	Address string      `json:"address,omitempty"`
	State   HealthState `json:"state,omitempty"`
	// Problem explains any state but HealthReady, as a clause that names Vault or Consul.
	Problem string `json:"problem,omitempty"`
	// HeldUnit is a unit of Consul that systemd starts only after the agent, so that no wait can bring it. Only prestart looks.
	HeldUnit string `json:"held_unit,omitempty"`
}

// Out reports whether the cluster is known to take no login now.
func (h Health) Out() bool { return h.State != HealthUnknown && h.State != HealthReady }

// Ready reports whether the cluster was seen to be able to take a login.
func (h Health) Ready() bool { return h.State == HealthReady }

// Unasked returns those of the named clusters that have no answer yet, each once.
func Unasked(answers []Health, clusters []string) (names []string) {
	for _, name := range clusters {
		if !slices.Contains(names, name) && !slices.ContainsFunc(answers, func(h Health) bool { return h.Cluster == name }) {
			names = append(names, name)
		}
	}
	return names
}

// ConsulCluster returns what a Consul cluster said. One that was not asked is unknown. An empty name is the default cluster.
func (n *Node) ConsulCluster(name string) Health {
	name = cmp.Or(name, DefaultConsul)
	if i := slices.IndexFunc(n.ConsulClusters, func(h Health) bool { return h.Cluster == name }); i >= 0 {
		return n.ConsulClusters[i]
	}
	if n.ConsulLeader && name == DefaultConsul {
		return Health{Cluster: name, State: HealthReady}
	}
	return Health{Cluster: name}
}
