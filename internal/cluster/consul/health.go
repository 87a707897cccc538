package consul

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/statedoctor/statedoctor/internal/cluster/httpapi"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Ask returns whether the cluster of the Options has a leader, without which it takes no login. A healthy cluster gets one request.
//
// It asks nothing for which the Consul agent would look up the token. A lookup that fails for want of a
// server is cached as a refusal for 30 s, and the Nomad agent has the same token.
//
// A Consul with a leader counts as ready even if it would refuse a login. One whose servers drop its packets is only
// slow, and so unknown, until its gossip has given them up.
func Ask(ctx context.Context, o Options) node.Health {
	h := node.Health{Cluster: cmp.Or(o.Cluster, node.DefaultConsul)}
	c, err := New(o)
	if err == nil {
		h.Address = c.address.String()
		h.State, err = c.state(ctx)
	}
	if err != nil {
		h.Problem = err.Error()
	}
	return h
}

// serversTried is one more than the servers that a cluster of five can do without. A Consul agent
// passes a request to one server, and moves on to the next only after that has failed.
const serversTried = 3

// state returns an error with every state but HealthReady.
func (c *Client) state(outer context.Context) (node.HealthState, error) {
	probe, ctx, cancel := c.address.Probe(outer, c.timeout)
	defer cancel()
	for try := 1; ; try++ {
		leader, err := c.api.Status().LeaderWithQueryOptions(new(api.QueryOptions).WithContext(ctx))
		reply, _ := errors.AsType[api.StatusError](err)
		_, noReply := errors.AsType[*url.Error](err)
		switch {
		case err == nil && isHostPort(leader):
			return node.HealthReady, nil
		case err == nil && leader == "", saysOneOf(reply, "No cluster leader"):
			return node.HealthLeaderless, fmt.Errorf("the Consul agent at %s has no leader", c.address)
		case saysOneOf(reply, serverFailures...) && try < serversTried:
		case saysOneOf(reply, serverFailures...), saysOneOf(reply, "No known Consul servers"):
			return node.HealthIsolated, fmt.Errorf("the Consul agent at %s reaches no Consul server", c.address)
		case httpapi.IsGatewayError(reply.Code), noReply && probe.ShowsDown(err):
			return node.HealthDown, c.explain(err)
		default:
			return node.HealthUnknown, c.explain(err)
		}
	}
}

// serverFailures are a Consul agent's words for a server that it could not connect to, or that hung up.
var serverFailures = []string{"rpc error getting client", "rpc error making call: EOF", "rpc error making call: stream closed", "connection reset by peer"}

func saysOneOf(reply api.StatusError, phrases ...string) bool {
	return reply.Code == http.StatusInternalServerError &&
		slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(reply.Body, phrase) })
}

func isHostPort(address string) bool {
	_, _, err := net.SplitHostPort(address)
	return err == nil
}
