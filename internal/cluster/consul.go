package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/sourcegraph/conc/iter"

	"github.com/statedoctor/statedoctor/internal/cluster/consul"
	"github.com/statedoctor/statedoctor/internal/cluster/rpc"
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

// discover returns the RPC addresses of the servers that Consul lists, or none if Consul cannot be asked.
// Like the agent, it turns to the other datacenters only if Consul's own has none. All of it has the time of one request.
func (s *search) discover(ctx context.Context) []string {
	c, err := s.Consul()
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, s.RequestTimeout)
	defer cancel()
	if addrs, err := c.Servers(ctx, ""); len(addrs) > 0 || errors.Is(err, errSilent) {
		return addrs
	}
	// The agent asks them one by one in a random order, so it may end up with the servers of any.
	others, _ := c.OtherDatacenters(ctx)
	// One that does not answer must not use up the time in which a leader can be reached.
	foundLeader := sync.OnceFunc(func() { time.AfterFunc(headStart, cancel) })
	return askEach(others, func(datacenter string) []string {
		addrs, _ := c.Servers(ctx, datacenter)
		return s.leadingToRegion(ctx, addrs, foundLeader)
	})
}

// leadingToRegion leaves out the servers of another region that say they cannot pass a request on to the
// agent's. Their answers would be taken for the agent's cluster, or hide its outage.
func (s *search) leadingToRegion(ctx context.Context, addrs []string, foundLeader func()) []string {
	if s.noRPC != nil {
		return addrs
	}
	ctx, cancel := context.WithTimeout(ctx, stragglerTime)
	defer cancel()
	return askEach(addrs[:min(len(addrs), maxServers)], func(addr string) []string {
		server := &rpcRoute{conn: rpc.NewConn(addr, s.dial, s.tls), region: s.agentRegion(), timeout: s.RequestTimeout}
		// A server answers a stale read for its own region by itself.
		switch leader, err := server.leader(ctx, true); {
		case says(err, "No path to region", "failed to get conn"):
			return nil
		case err == nil && leader != "":
			foundLeader()
		}
		return []string{addr}
	})
}

// askEach asks side by side, and joins the answers in order.
func askEach(items []string, ask func(string) []string) []string {
	return slices.Concat(iter.Mapper[string, []string]{MaxGoroutines: 8}.Map(items, func(item *string) []string { return ask(*item) })...)
}
