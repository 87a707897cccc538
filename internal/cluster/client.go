package cluster

import (
	"context"
	"errors"
	"slices"

	"github.com/statedoctor/statedoctor/internal/cluster/rpc"
)

// Client talks to one cluster, by the ways that Connect found. Its methods may be called side by side.
type Client struct {
	options *Caller
	address string
	// http, if there is one, is asked first, and conn only for what it denies.
	http *httpRoute
	conn *rpc.Conn
	// agentsServer says that the agent itself would connect to conn, and
	// agentsAPI that http is at the agent's own address.
	agentsServer, agentsAPI bool
	// opened has the connections that Connect made, by address, and nil where it could make none.
	opened map[string]*rpc.Conn

	learnt *learnt
}

// For returns a client that asks over the same connections on behalf of another Caller of the same Options.
func (c *Client) For(caller *Caller) *Client {
	other := *c
	if other.options = caller; c.http != nil {
		other.http = new(*c.http)
		other.http.timeout = caller.RequestTimeout
	}
	return &other
}

// ThroughAgent reports whether the node's credentials can go only to its own agent. Caller.AgentRuns matters only then.
func (c *Client) ThroughAgent() bool { return !c.agentsServer && c.agentsAPI }

// overRPC returns the route that offers a token to the server.
func (c *Client) overRPC(token string) *rpcRoute {
	return &rpcRoute{conn: c.conn, region: c.options.agentRegion(), token: token, timeout: c.options.RequestTimeout}
}

// operatorRPC is the route with the operator's token, or with none.
func (c *Client) operatorRPC() *rpcRoute {
	if c.options.tokenNeedsHTTPS() {
		return c.overRPC("")
	}
	return c.overRPC(c.options.Token)
}

// operator is the route that does not speak as the node.
func (c *Client) operator() route {
	if c.http != nil {
		return c.http
	}
	return c.operatorRPC()
}

// nodeRPC lists the routes that speak as the node over RPC.
func (c *Client) nodeRPC() []*rpcRoute {
	if !c.agentsServer {
		return nil
	}
	var routes []*rpcRoute
	for _, token := range c.options.self.tokens() {
		routes = append(routes, c.overRPC(token))
	}
	return routes
}

// nodeHTTP lists the routes that speak as the node to its own agent. While that
// agent is stopped, any program could be listening on its port.
func (c *Client) nodeHTTP() []*httpRoute {
	if !c.ThroughAgent() || !c.options.AgentRuns {
		return nil
	}
	var routes []*httpRoute
	for _, token := range c.options.self.tokens() {
		routes = append(routes, c.http.withToken(token))
	}
	return routes
}

// routes lists every route, in the order in which to try them.
func (c *Client) routes() []route {
	var asNode []route
	for _, r := range c.nodeRPC() {
		asNode = append(asNode, r)
	}
	for _, r := range c.nodeHTTP() {
		asNode = append(asNode, r)
	}
	if c.http != nil {
		return slices.Insert(asNode, 0, c.operator())
	}
	return append(asNode, c.operator())
}

// nodeToken is the node's credential that a route offers, or empty if it is the operator's route.
func (c *Client) nodeToken(r route) string {
	var token string
	switch r := r.(type) {
	case *rpcRoute:
		token = r.token
	case *httpRoute:
		token = r.token
	}
	if token == c.options.Token {
		return ""
	}
	return token
}

// errNoCredentials is the outcome of a call that only the node may make, when nothing can speak as the node.
var errNoCredentials = &callError{"Permission denied"}

// asNode makes a call that every node may make, and notes each credential that is denied.
func asNode[T any](c *Client, question func(*rpcRoute) (T, error)) (answer T, err error) {
	err = errNoCredentials
	for _, r := range c.nodeRPC() {
		if answer, err = question(r); !isDenied(err) {
			break
		}
		c.options.self.refuse(r.token)
	}
	return answer, err
}

// wholeRecords fetches allocations as the node. A denial says nothing of the credential:
// from Nomad 2.0.1, one allocation of another node pool has the whole request refused.
func wholeRecords[Alloc any](ctx context.Context, c *Client, ids []string) (reply allocsReply[Alloc], err error) {
	err = errNoCredentials
	for _, r := range c.nodeRPC() {
		if reply, err = allocs[Alloc](ctx, r, ids); isDenied(err) {
			continue
		}
		// The call takes any node's secret, and before Nomad 1.7 anyone's. Every release with tokens checks them.
		if r.token != c.options.self.credentials().Secret {
			c.options.self.heard(r.token, err)
		}
		break
	}
	return reply, err
}

// readNode returns the node's record, and the routes with the one that gave it in front.
func (c *Client) readNode(ctx context.Context, id string) (*wireNode, []route, error) {
	routes := c.routes()
	var denied []route
	w, err := ask(routes, func(r route) (*wireNode, error) {
		w, err := r.node(ctx, id)
		if token := c.nodeToken(r); isDenied(err) && token != "" {
			c.options.self.refuse(token)
			routes = slices.DeleteFunc(slices.Clone(routes), func(other route) bool { return other == r })
		} else if isDenied(err) {
			denied = append(denied, r)
		}
		return w, err
	})
	if err == nil && w != nil && w.ID != id {
		err = errors.New("sent something other than this node's record")
	}
	return w, append(slices.DeleteFunc(routes, func(r route) bool { return slices.Contains(denied, r) }), denied...), err
}
