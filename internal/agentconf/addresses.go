package agentconf

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

// Nomad's default ports.
const (
	defaultHTTPPort = 4646
	defaultRPCPort  = "4647"
)

// ServerAddrs lists the RPC address of every server that the config names
// outright. Discovery queries are left out: running one is the agent's job.
func (c *Config) ServerAddrs() []string {
	var addrs []string
	for _, entry := range slices.Concat(c.Servers, c.RetryJoin) {
		if entry = strings.TrimSpace(entry); entry == "" || isQuery(entry) {
			continue
		}
		if _, _, err := net.SplitHostPort(entry); err != nil {
			entry = net.JoinHostPort(strings.Trim(entry, "[]"), defaultRPCPort)
		}
		if !slices.Contains(addrs, entry) {
			addrs = append(addrs, entry)
		}
	}
	return addrs
}

// ServersMayHaveMoved reports whether the agent can find servers by a query, and
// every address that it has besides has expired. Their silence then shows no outage.
func (c *Config) ServersMayHaveMoved() bool {
	return slices.ContainsFunc(c.RetryJoin, isQuery) &&
		!slices.ContainsFunc(c.ServerAddrs(), func(addr string) bool { return !slices.Contains(c.Expired, addr) })
}

// Discovery names how the agent finds its servers if the config has no address
// of one, and is empty otherwise. It never quotes a query, which can hold
// cloud credentials.
func (c *Config) Discovery() string {
	switch {
	case len(c.Paths) == 0 || c.IsServer || len(c.ServerAddrs()) > 0:
		return ""
	case len(c.RetryJoin) > 0:
		return "a retry_join query"
	case c.UsesConsulDiscovery():
		return "Consul"
	}
	return ""
}

// UsesConsulDiscovery reports whether the agent looks for servers in Consul.
func (c *Config) UsesConsulDiscovery() bool {
	return c.Consul.ClientAutoJoin == nil || *c.Consul.ClientAutoJoin
}

func isQuery(entry string) bool { return strings.Contains(entry, "=") }

// HTTPAddrOf turns a server's RPC address into that of its HTTP API, on the
// assumption that it uses the same port as this agent.
func (c *Config) HTTPAddrOf(rpcAddr string) string {
	host, _, err := net.SplitHostPort(rpcAddr)
	if err != nil {
		host = rpcAddr
	}
	return net.JoinHostPort(host, strconv.Itoa(cmp.Or(c.HTTPPort, defaultHTTPPort)))
}

// LocalHTTPAddr is where this agent's API listens. An address template or a
// wildcard gives the loopback address.
func (c *Config) LocalHTTPAddr() string {
	first, _, _ := strings.Cut(strings.TrimSpace(cmp.Or(c.HTTPAddr, c.BindAddr)), " ")
	if ip, err := netip.ParseAddr(first); err == nil && !ip.IsUnspecified() {
		return c.HTTPAddrOf(first)
	}
	return c.HTTPAddrOf("127.0.0.1")
}
