package consul

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net"
	"strconv"
)

// Servers returns the RPC addresses of the Nomad servers in a datacenter, the nearest first. An empty name is Consul's own.
func (c *Client) Servers(ctx context.Context, datacenter string) ([]string, error) {
	q, cancel := c.query(ctx)
	defer cancel()
	q.AllowStale, q.Datacenter, q.Near = true, datacenter, "_agent"
	entries, _, err := c.api.Catalog().Service(c.serverService, "rpc", q)
	if err != nil {
		return nil, c.explain(err)
	}
	var addrs []string
	for _, e := range entries {
		if e != nil {
			addrs = append(addrs, net.JoinHostPort(cmp.Or(e.ServiceAddress, e.Address), strconv.Itoa(e.ServicePort)))
		}
	}
	return addrs, nil
}

// mostOtherDatacenters is how many the agent asks at one try, beside its own.
const mostOtherDatacenters = 8

// OtherDatacenters names those that the agent asks for servers after Consul's own, the nearest first.
// If there are too many, it picks at random as the agent does, so that a later try finds the rest.
func (c *Client) OtherDatacenters(ctx context.Context) ([]string, error) {
	q, cancel := c.query(ctx)
	defer cancel()
	var names []string
	// The library's own call takes no context.
	if _, err := c.api.Raw().Query("/v1/catalog/datacenters", &names, q); err != nil {
		return nil, c.explain(err)
	}
	if names = names[min(1, len(names)):]; len(names) > mostOtherDatacenters {
		rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		names = names[:mostOtherDatacenters]
	}
	return names, nil
}
