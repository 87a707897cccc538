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
	defaultRPCPort  = 4647
)

const loopback = "127.0.0.1"

// ServerAddrs lists the RPC address of every server that the config names
// outright. Discovery queries are left out: running one is the agent's job.
func (c *Config) ServerAddrs() []string {
	var addrs []string
	for _, entry := range slices.Concat(c.Servers, c.RetryJoin) {
		if entry = strings.TrimSpace(entry); entry == "" || isQuery(entry) {
			continue
		}
		if entry = withPort(entry, defaultRPCPort); !slices.Contains(addrs, entry) {
			addrs = append(addrs, entry)
		}
	}
	return addrs
}

// ServersMayHaveMoved reports whether the agent can find servers by a query, and
// every address that it has besides has expired. Their silence then shows no outage.
func (c *Config) ServersMayHaveMoved() bool {
	return c.HasQuery() && !slices.ContainsFunc(c.ServerAddrs(), func(addr string) bool { return !slices.Contains(c.Expired, addr) })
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

// HasQuery reports whether retry_join has a discovery query.
func (c *Config) HasQuery() bool { return slices.ContainsFunc(c.RetryJoin, isQuery) }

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

// LocalHTTPAddr is where this agent's API listens: the first of its addresses,
// or the loopback address if the config does not tell.
func (c *Config) LocalHTTPAddr() string {
	port := cmp.Or(c.HTTPPort, defaultHTTPPort)
	return cmp.Or(listener(cmp.Or(c.HTTPAddr, c.BindAddr), c.AdvertiseHTTP, port), withPort(loopback, port))
}

// LocalRPCAddr is where this agent's own server listens. It is empty if the
// agent runs no server, or if a template that failed hides the address.
func (c *Config) LocalRPCAddr() string {
	if !c.IsServer {
		return ""
	}
	return listener(cmp.Or(c.RPCAddr, c.BindAddr), c.AdvertiseRPC, cmp.Or(c.RPCPort, defaultRPCPort))
}

// listener returns an address at which this machine reaches one of the agent's
// ports. The advertised address may be a NAT's, so it is only the second choice.
func listener(bind, advertise string, port int) string {
	if isTemplate(bind) {
		if advertise == "" || isTemplate(advertise) {
			return ""
		}
		return withPort(advertise, port)
	}
	first, _, _ := strings.Cut(strings.TrimSpace(bind), " ")
	if ip, err := netip.ParseAddr(strings.Trim(first, "[]")); first == "" || err == nil && ip.IsUnspecified() {
		first = loopback
	}
	return withPort(first, port)
}

// withPort adds a port to an address that has none.
func withPort(addr string, port int) string {
	if _, _, err := net.SplitHostPort(addr); err == nil {
		return addr
	}
	return net.JoinHostPort(strings.Trim(addr, "[]"), strconv.Itoa(port))
}
