package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sourcegraph/conc/iter"

	"github.com/statedoctor/statedoctor/internal/node"
)

// wireSelf is the part of /v1/agent/self that has the heartbeat settings.
type wireSelf struct {
	Config struct{ Server wireServer }
}

// wireServer has zero for a default.
type wireServer struct {
	Enabled                                               bool
	HeartbeatGrace, MinHeartbeatTTL, FailoverHeartbeatTTL time.Duration
}

// Heartbeats reads the servers' heartbeat settings.
func (c *Client) Heartbeats(ctx context.Context) (*node.Heartbeats, error) {
	server, err := c.serverSettings(ctx)
	if err != nil {
		return nil, err
	}
	usual := node.DefaultHeartbeats
	return &node.Heartbeats{MinTTL: cmp.Or(server.MinHeartbeatTTL, usual.MinTTL), Grace: cmp.Or(server.HeartbeatGrace, usual.Grace)}, nil
}

// serverSettings reads those of the first server that shows them. Only a server's own
// HTTP API does, and with ACLs on only to a token with agent read.
func (c *Client) serverSettings(ctx context.Context) (wireServer, error) {
	var apis []*httpRoute
	if c.http != nil {
		apis = append(apis, c.http)
	}
	// A token that was given for an HTTPS address is not sent to the servers in the clear.
	if c.options.secureHTTP() || !strings.HasPrefix(c.options.Address, "https://") {
		servers, _ := c.listServers(ctx) // With none listed, the error below says so.
		for _, addr := range servers.reached {
			if api, err := c.options.newHTTPRoute(endpoint{c.options.Agent.HTTPAddrOf(addr), c.options.certName("server")}); err == nil {
				apis = append(apis, api)
			}
		}
	}
	type answer struct {
		self wireSelf
		err  error
	}
	answers := iter.Mapper[*httpRoute, answer]{MaxGoroutines: maxServers + 1}.Map(apis, func(api **httpRoute) answer {
		self, err := get[wireSelf](ctx, *api, "/v1/agent/self", nil)
		return answer{self, err}
	})
	failure := errors.New("no server's HTTP API was found")
	for i, a := range answers {
		switch server := a.self.Config.Server; {
		case isDenied(a.err):
			failure = errors.New("reading them takes a token with agent read")
		case a.err != nil:
			failure = fmt.Errorf("%s %w", apis[i].address, a.err)
		case server.Enabled:
			return server, nil
		}
	}
	return wireServer{}, failure
}

// BridgePlugin returns the version of the CNI bridge plugin in the node's record, which may be empty.
func (c *Client) BridgePlugin(ctx context.Context, nodeID string) (*string, error) {
	w, _, err := c.readNode(ctx, nodeID)
	if err != nil || w == nil {
		return nil, fromServer(err)
	}
	return new(w.Attributes["plugins.cni.version.bridge"]), nil
}

// OpenNodes counts the region's nodes that are ready and eligible.
func (c *Client) OpenNodes(ctx context.Context) (int, error) {
	open, err := (&gathering{Client: c, routes: c.routes()}).openNodes(ctx, []string{"*"})
	return *open, fromServer(err)
}
