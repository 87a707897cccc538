package cluster

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"time"

	"github.com/hashicorp/go-version"
	"github.com/sourcegraph/conc/iter"

	"github.com/statedoctor/statedoctor/internal/cluster/httpapi"
)

// connectTimeout is how long a server gets to take a connection. It covers one lost packet.
const connectTimeout = 1200 * time.Millisecond

// serverList is the region's servers, as one of them lists them.
type serverList struct {
	// reached and unreached divide their RPC addresses by whether this machine can connect.
	reached, unreached []string
	// asked is the address of the one that gave the list, if it is known.
	asked string
	// version is the oldest release, if it is known.
	version string
	// reader is the route that was allowed to read nodes, if one was.
	reader route
}

// ServerAddrs returns the RPC addresses at which this machine reaches the region's servers, sorted.
func (c *Client) ServerAddrs(ctx context.Context) ([]string, error) {
	list, err := c.listServers(ctx)
	return list.reached, fromServer(err)
}

// listServers asks once for each Connect, unless that fails.
func (c *Client) listServers(ctx context.Context) (serverList, error) {
	c.learnt.mu.Lock()
	defer c.learnt.mu.Unlock()
	if c.learnt.servers != nil {
		return *c.learnt.servers, nil
	}
	list, addrs, err := c.askForServers(ctx)
	if err != nil {
		return serverList{}, err
	}
	slices.Sort(addrs)
	addrs = slices.Compact(addrs)
	connecting, cancel := context.WithTimeout(ctx, min(connectTimeout, c.options.RequestTimeout/2))
	defer cancel()
	accepts := iter.Mapper[string, bool]{MaxGoroutines: maxServers}.Map(addrs, func(addr *string) bool {
		conn, tried := c.opened[*addr]
		return conn != nil || !tried && c.options.tryConnect(connecting, *addr) == nil
	})
	if ctx.Err() != nil {
		return serverList{}, httpapi.Explain(ctx.Err())
	}
	for i, addr := range addrs {
		if accepts[i] {
			list.reached = append(list.reached, addr)
		} else {
			list.unreached = append(list.unreached, addr)
		}
	}
	c.learnt.servers = &list
	return list, nil
}

// askForServers prefers the gossip pool, which has the addresses that servers
// advertise to clients. Raft has those that they use among themselves.
func (c *Client) askForServers(ctx context.Context) (list serverList, addrs []string, err error) {
	routes := c.routes()
	if c.conn != nil {
		// The node's credentials may follow this list, so it comes from the agent's server.
		// The route that reads it is later passed on to an agent, and so must not be the
		// identity token's: the agent would ask for its policies, and Nomad 1.11's server
		// then takes it for a workload's token, without looking.
		routes = []route{c.operatorRPC()}
		if secret := c.options.self.credentials().Secret; secret != "" && c.agentsServer {
			routes = slices.Insert(routes, 0, route(c.overRPC(secret)))
		}
	}
	pool, err := ask(routes, func(r route) (wireMembers, error) {
		list.reader = r
		return r.members(ctx)
	})
	if err != nil {
		list.reader = nil
	}
	var oldest *version.Version
	for _, m := range pool.Members {
		if err != nil || m.Status != "alive" || m.Tags["region"] != cmp.Or(c.options.region(), pool.ServerRegion) {
			continue
		}
		if v, err := version.NewVersion(m.Tags["build"]); err == nil && (oldest == nil || v.LessThan(oldest)) {
			oldest, list.version = v, v.Core().String()
		}
		if host, port := m.Tags["rpc_addr"], m.Tags["port"]; host != "" && port != "" {
			addrs = append(addrs, net.JoinHostPort(host, port))
			if m.Name == pool.ServerName+"."+pool.ServerRegion {
				list.asked = addrs[len(addrs)-1]
			}
		}
	}
	if len(addrs) == 0 && !errors.Is(err, errSilent) {
		addrs, err = ask(routes, func(r route) ([]string, error) { return r.raftPeers(ctx) })
	}
	return list, addrs[:min(len(addrs), maxServers)], err
}
