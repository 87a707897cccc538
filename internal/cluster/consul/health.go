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
			return c.withoutLeader(ctx, node.HealthLeaderless, "has no leader")
		case saysOneOf(reply, serverFailures...) && try < serversTried:
		case saysOneOf(reply, serverFailures...), saysOneOf(reply, "No known Consul servers"):
			return c.withoutLeader(ctx, node.HealthIsolated, "reaches no Consul server")
		case httpapi.IsGatewayError(reply.Code), noReply && probe.ShowsDown(err):
			return node.HealthDown, c.explain(err)
		default:
			return node.HealthUnknown, c.explain(err)
		}
	}
}

// withoutLeader finds out whether the agent still serves anything. With ACLs it cannot, unless it has the Nomad agent's token cached.
func (c *Client) withoutLeader(ctx context.Context, state node.HealthState, problem string) (node.HealthState, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout/4)
	defer cancel()
	_, err := c.api.Raw().Query("/v1/agent/self", &struct{}{}, new(api.QueryOptions).WithContext(ctx))
	if reply, _ := errors.AsType[api.StatusError](err); reply.Code == http.StatusForbidden || reply.Code == http.StatusInternalServerError {
		state, problem = node.HealthDown, problem+", and refuses requests meanwhile"
	}
	return state, fmt.Errorf("the Consul agent at %s %s", c.address, problem)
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
