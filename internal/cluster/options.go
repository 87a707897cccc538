// Package cluster asks a client's Nomad servers and its local Consul agent what
// they know. It reports what was said and what could not be asked; what that
// proves is for package node to decide.
package cluster

import (
	"cmp"
	"context"
	"net"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster/httpapi"
)

// defaultAddress is the nomad CLI's.
const defaultAddress = "127.0.0.1:4646"

// Options says how to reach the cluster. What is left empty comes from the agent's config.
// Its fields do not change once it is in use.
type Options struct {
	Address  string
	Region   string
	Token    string
	HTTPAuth string
	TLS      api.TLSConfig

	ConsulAddress string

	// Dial, if set, stands in for the network.
	Dial httpapi.Dial

	self  speaker
	names resolver
}

// Caller is Options with what may differ from one look to the next. To change any of it, make another Caller.
type Caller struct {
	*Options
	Agent *agentconf.Config
	// RequestTimeout bounds each request.
	RequestTimeout time.Duration
	// Locked says that this node's agent is kept from starting, and AgentRuns that it was just seen to run.
	Locked, AgentRuns bool
	// AnyServer has Connect ask the other servers of the config only if the first fails or is slow.
	// It then confirms nothing, and finds no dead ends.
	AnyServer bool
}

// Validate refuses an address or a TLS file that the operator got wrong. Faults
// in the agent's own TLS files only make the servers unavailable.
func (o *Options) Validate() error {
	caller := &Caller{Options: o, Agent: &agentconf.Config{}}
	address, err := caller.nomadAddress(cmp.Or(o.Address, defaultAddress))
	if err == nil {
		_, err = caller.httpClient(address, o.TLS)
	}
	return err
}

func (o *Caller) region() string { return cmp.Or(o.Region, o.Agent.Region) }

func (o *Caller) certName(role string) string {
	if !o.Agent.TLS.HTTP {
		return ""
	}
	return role + "." + o.agentRegion() + ".nomad"
}

func (o *Caller) localEndpoint() endpoint {
	if o.Agent.IsServer {
		return endpoint{o.Agent.LocalHTTPAddr(), o.certName("server")}
	}
	return endpoint{o.Agent.LocalHTTPAddr(), o.certName("client")}
}

// agentRegion is the region whose servers the agent talks to.
func (o *Caller) agentRegion() string { return cmp.Or(o.Agent.Region, "global") }

// secureHTTP reports whether an address with no scheme means HTTPS.
func (o *Caller) secureHTTP() bool {
	return o.Agent.TLS.HTTP || o.TLS.CACert != "" || o.TLS.CAPath != "" || o.TLS.ClientCert != ""
}

// tokenNeedsHTTPS reports whether RPC would carry in the clear a token that HTTP would encrypt.
func (o *Caller) tokenNeedsHTTPS() bool {
	return o.Token != "" && !o.Agent.TLS.RPC && (o.secureHTTP() || strings.HasPrefix(o.Address, "https://"))
}

// AgentListens reports whether the local agent has opened its HTTP port, which
// it does once it has begun to restore its allocations.
func (o *Caller) AgentListens(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, o.RequestTimeout)
	defer cancel()
	return o.tryConnect(ctx, o.Agent.LocalHTTPAddr()) == nil
}

// tryConnect opens a TCP connection and closes it again.
func (o *Options) tryConnect(ctx context.Context, address string) error {
	conn, err := o.dial(ctx, "tcp", address)
	if err != nil {
		return httpapi.Explain(err)
	}
	_ = conn.Close()
	return nil
}

func (o *Options) dial(ctx context.Context, network, address string) (net.Conn, error) {
	if o.Dial != nil {
		return o.Dial(ctx, network, address)
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}
