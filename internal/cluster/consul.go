package cluster

import (
	"context"

	"github.com/statedoctor/statedoctor/internal/cluster/consul"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Consul talks to the local Consul agent.
type Consul = consul.Client

// Consul returns a client set up as the Nomad agent's is, with the flag laid over it.
func (o *Caller) Consul() (*Consul, error) {
	return consul.New(o.ConsulOptions(node.DefaultConsul))
}

// ConsulOptions says how to reach one of the agent's Consul clusters.
func (o *Caller) ConsulOptions(cluster string) consul.Options {
	return consul.Options{Cluster: cluster, Address: o.ConsulAddress, Agent: o.Agent, Timeout: o.RequestTimeout, Dial: o.Dial}
}

// discover returns the RPC addresses of the servers that Consul lists, or none
// if Consul cannot be asked.
func (o *Caller) discover(ctx context.Context) []string {
	c, err := o.Consul()
	if err != nil {
		return nil
	}
	addrs, _ := c.Servers(ctx)
	return addrs
}
