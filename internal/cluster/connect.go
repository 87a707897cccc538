// Package cluster asks a client's Nomad servers and its local Consul agent what
// they know. It reports what was said and what could not be asked; what that
// proves is for package evidence to decide.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/statedoctor/statedoctor/internal/agentconf"
)

// defaultAddress is the nomad CLI's.
const defaultAddress = "127.0.0.1:4646"

// Options says how to reach the cluster. What is left empty comes from Agent.
type Options struct {
	Address  string
	Region   string
	Token    string
	HTTPAuth string
	TLS      api.TLSConfig

	ConsulAddress string
	Agent         *agentconf.Config

	// Patience bounds each request.
	Patience time.Duration
	// Dial, if set, stands in for the network.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Validate refuses an address or a TLS file that the operator got wrong. Faults
// in the agent's own TLS files only make the servers unavailable.
func (o *Options) Validate() error {
	if o.Address != "" {
		if _, err := parseAddress(o.Address, false); err != nil {
			return err
		}
	}
	_, _, err := o.httpClient(&url.URL{}, o.TLS)
	return err
}

// endpoint is one place where the HTTP API may be.
type endpoint struct {
	address string
	// serverName is the name on its certificate, if its address is not.
	serverName string
}

// Reach is the outcome of looking for a leader.
type Reach struct {
	// Address is the API that named a leader; empty if none did.
	Address string `json:"address,omitempty"`
	// Outage is the evidence that the cluster is down, as opposed to merely
	// out of this program's reach.
	Outage string `json:"outage,omitempty"`
	// Problem is why no API could be used.
	Problem string `json:"problem,omitempty"`
	// Refused says that something did answer, so trying again will not help.
	Refused bool `json:"refused,omitempty"`
}

// errNoLeader is a server's own word that it has no leader.
var errNoLeader = errors.New("reports no leader")

// Connect finds an API that has a leader: the given address, then the agent and
// the servers that its config names, then those that Consul lists. The
// client is nil if there is none.
func Connect(ctx context.Context, o *Options) (*Client, Reach) {
	servers := o.Agent.ServerAddrs()
	// A host that drops packets would use up the caller's time before its
	// RPC port was tried, so the two are tried side by side.
	rpcCtx, stop := context.WithCancel(ctx)
	defer stop()
	var rpcUp bool
	var rpcProbe sync.WaitGroup
	rpcProbe.Go(func() { rpcUp = o.anyAccepts(rpcCtx, servers) })

	s := search{options: o}
	var client *Client
	// If the agent has another port, whatever has the default one is a neighbour.
	if local := o.localEndpoint(); o.Address == "" && (local.address == defaultAddress || o.Agent.HTTPAddrOf(defaultAddress) != defaultAddress) {
		client = s.try(ctx, local)
	}
	if client == nil {
		client = s.try(ctx, endpoint{address: cmp.Or(o.Address, defaultAddress)})
	}
	// An address that the operator gave is not overruled once it has answered.
	fallBack := o.Address == "" || !s.answered
	if client == nil && fallBack {
		client = s.try(ctx, append(o.serverEndpoints(servers), o.localEndpoint())...)
	}
	var discovered []string
	if client == nil && fallBack && o.Agent.UsesConsulDiscovery() {
		discovered = o.discover(ctx)
		client = s.try(ctx, o.serverEndpoints(discovered)...)
	}
	if client != nil {
		return client, Reach{Address: client.address}
	}

	rpcProbe.Wait()
	reach := Reach{Problem: strings.Join(s.problems, "; "), Refused: s.refused, Outage: s.noLeader}
	if o.Agent.ServersMayHaveMoved() {
		servers = nil
	}
	known := slices.Concat(servers, discovered)
	if reach.Outage == "" && len(known) > 0 && !rpcUp && !o.mayAccept(ctx, discovered) {
		reach.Outage = "no server accepts connections on its RPC port: " + strings.Join(known, ", ")
	}
	return nil, reach
}

func (o *Options) region() string { return cmp.Or(o.Region, o.Agent.Region) }

func (o *Options) certName(role string) string {
	if !o.Agent.TLS.HTTP {
		return ""
	}
	return role + "." + cmp.Or(o.Agent.Region, "global") + ".nomad"
}

func (o *Options) localEndpoint() endpoint {
	if o.Agent.IsServer {
		return endpoint{o.Agent.LocalHTTPAddr(), o.certName("server")}
	}
	return endpoint{o.Agent.LocalHTTPAddr(), o.certName("client")}
}

func (o *Options) serverEndpoints(rpcAddrs []string) []endpoint {
	var endpoints []endpoint
	for _, addr := range rpcAddrs {
		endpoints = append(endpoints, endpoint{o.Agent.HTTPAddrOf(addr), o.certName("server")})
	}
	return endpoints
}

// search collects what went wrong at each endpoint.
type search struct {
	options           *Options
	tried             []string
	problems          []string
	noLeader          string
	answered, refused bool
}

// try asks endpoints side by side, and returns the first that has a leader.
func (s *search) try(ctx context.Context, endpoints ...endpoint) *Client {
	endpoints = slices.DeleteFunc(endpoints, func(e endpoint) bool { return slices.Contains(s.tried, e.address) })
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type result struct {
		client *Client
		err    error
	}
	results := make(chan result, len(endpoints))
	for _, e := range endpoints {
		s.tried = append(s.tried, e.address)
		go func() {
			client, err := s.options.open(ctx, e)
			results <- result{client, err}
		}()
	}
	var problems []string
	for range endpoints {
		r := <-results
		switch {
		case r.err == nil:
			return r.client
		case errors.Is(r.err, errNoLeader):
			s.noLeader = r.err.Error()
		case !errors.Is(r.err, errSilent):
			s.answered, s.refused = true, s.refused || IsRefusal(r.err)
		}
		problems = append(problems, r.err.Error())
	}
	slices.Sort(problems)
	s.problems = append(s.problems, problems...)
	return nil
}

// open returns a client for an endpoint that names a leader.
func (o *Options) open(ctx context.Context, e endpoint) (*Client, error) {
	client, err := o.newClient(e)
	if err != nil {
		return nil, err
	}
	// A stale read is answered at once; a consistent one waits 5 s for a leader.
	var leader string
	_, err = client.get(ctx, "/v1/status/leader", url.Values{"stale": {""}}, &leader)
	if (err == nil && leader == "") || replied(err, 500, "No cluster leader") {
		err = errNoLeader
	}
	if err != nil {
		return nil, fmt.Errorf("%s %w", client.address, err)
	}
	return client, nil
}

// AgentListens reports whether the local agent has opened its HTTP port, which
// it does once it has begun to restore its allocations.
func (o *Options) AgentListens(ctx context.Context) bool {
	return o.anyAccepts(ctx, []string{o.Agent.LocalHTTPAddr()})
}

// mayAccept is anyAccepts, except that having no time left to try is no evidence.
func (o *Options) mayAccept(ctx context.Context, addrs []string) bool {
	return len(addrs) > 0 && (ctx.Err() != nil || o.anyAccepts(ctx, addrs))
}

// anyAccepts reports whether any of the addresses takes a TCP connection.
func (o *Options) anyAccepts(ctx context.Context, addrs []string) bool {
	ctx, cancel := context.WithTimeout(ctx, o.Patience)
	defer cancel()
	accepted := make(chan bool, len(addrs))
	for _, addr := range addrs {
		go func() {
			conn, err := o.dial(ctx, "tcp", addr)
			if err == nil {
				_ = conn.Close()
			}
			accepted <- err == nil
		}()
	}
	for range addrs {
		if <-accepted {
			return true
		}
	}
	return false
}

func (o *Options) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if o.Dial != nil {
		return o.Dial(ctx, network, address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// parseAddress accepts a URL, or a bare host with or without a port.
func parseAddress(address string, secure bool) (*url.URL, error) {
	address = strings.TrimSpace(address)
	bare := !strings.Contains(address, "://")
	if bare && secure {
		address = "https://" + address
	} else if bare {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	switch {
	case err != nil:
		// The library's message repeats the address, password and all.
		return nil, errors.New("the Nomad address is neither a URL nor HOST:PORT")
	case u.Scheme == "unix":
		return u, nil
	case u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, fmt.Errorf("the Nomad address %s is not an http, https or unix address", u.Redacted())
	case bare && u.Port() == "":
		u.Host = net.JoinHostPort(u.Hostname(), "4646")
	}
	return &url.URL{Scheme: u.Scheme, User: u.User, Host: u.Host}, nil
}
