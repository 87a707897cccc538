package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster/rpc"
	"github.com/statedoctor/statedoctor/internal/node"
)

// How long silence must last to count. A server that has taken the connection
// may only be slow, so it gets as long as the agent would give it.
const (
	silentDial  = 750 * time.Millisecond
	silentReply = 10 * time.Second
)

func anyPath(*path) bool { return true }

// best returns the lowest kind of path that fits and has found a leader, or nil.
func (s *search) best(fits func(*path) bool) *path {
	var best *path
	for _, p := range s.paths {
		if p.leader != "" && fits(p) && (best == nil || p.kind < best.kind) {
			best = p
		}
	}
	return best
}

// answered reports whether something at an HTTP address said more than that it has no leader.
func (*search) answered(p *path) bool {
	return p.done && !errors.Is(p.err, errSilent) && !errors.Is(p.err, errNoLeader)
}

func (s *search) outcome() (*Client, node.Reach) {
	for _, p := range s.paths {
		switch {
		case p.done:
		case p.isRPC() && p.conn == nil:
			p.finish("", fmt.Errorf("%w in time", errUnresolved))
		default:
			p.finish("", fmt.Errorf("%w in time", errSilent))
		}
	}
	reach := node.Reach{Leader: s.best(anyPath) != nil, Confirmed: !s.AnyServer && s.confirmed()}
	if client := s.client(); client != nil {
		reach.Address = client.address
		return client, reach
	}
	paths := s.paths
	if s.Address != "" && s.answered(paths[0]) {
		paths = paths[:1]
	}
	var problems []string
	for _, p := range slices.SortedStableFunc(slices.Values(paths), func(a, b *path) int { return cmp.Compare(a.kind, b.kind) }) {
		_, badTLS := errors.AsType[*rpc.TLSError](p.err)
		reach.Refused = reach.Refused || badTLS || !p.isRPC() && s.answered(p) && IsRefusal(p.err)
		problems = append(problems, p.problem())
	}
	reach.Problem = strings.Join(slices.Compact(problems), "; ")
	if !reach.Leader {
		reach.Outage = s.outage()
		reach.MayHaveMoved = reach.Outage != "" && (s.Agent.HasQuery() || s.discovering || s.consulSilent) &&
			!slices.ContainsFunc(s.paths, func(p *path) bool { return errors.Is(p.err, errNoLeader) })
	}
	return nil, reach
}

func (p *path) problem() string {
	switch {
	case p.isRPC():
		return "rpc://" + p.address + " " + p.err.Error()
	case p.http != nil:
		return p.http.address + " " + p.err.Error()
	}
	return p.err.Error()
}

func (s *search) client() *Client {
	first := s.best(anyPath)
	if s.tokenNeedsHTTPS() {
		first = cmp.Or(s.best(func(p *path) bool { return !p.isRPC() }), first)
	}
	// An address that the operator gave is not overruled once it has answered.
	if first == nil || s.Address != "" && s.answered(s.paths[0]) && first != s.paths[0] {
		return nil
	}
	c := &Client{options: s.Caller, http: first.http, opened: map[string]*rpc.Conn{}, learnt: &learnt{}}
	// The same leader at the same address is the same cluster.
	if p := s.best(func(p *path) bool { return p.isRPC() && p.leader == first.leader }); p != nil {
		// The agent would not look in a Consul that only the command line names.
		c.conn, c.agentsServer = p.conn, p.kind != discoveredRPC || s.ConsulAddress == ""
	}
	if c.http == nil {
		c.address = rpcAddress(c.conn)
	} else {
		c.address, c.agentsAPI = c.http.address, len(s.Agent.Paths) > 0 && c.http.host == s.Agent.LocalHTTPAddr()
	}
	for _, p := range s.paths {
		switch {
		case p.conn == nil:
		case p.conn.Accepted():
			c.opened[p.address] = p.conn
		case refuses(p), errors.Is(p.err, errSilent) && p.took >= stragglerTime:
			c.opened[p.address] = nil
		}
	}
	return c
}

// httpOf returns the path to the HTTP port on an RPC path's host, or nil.
func (s *search) httpOf(server *path) *path {
	address := s.Agent.HTTPAddrOf(server.name)
	for _, p := range s.paths {
		if p.http != nil && address != server.name && p.http.host == address {
			return p
		}
	}
	return nil
}

// works reports whether the agent will get an answer by an RPC path. If the port
// is open but could not be asked, the same host's HTTP API speaks for it.
func (s *search) works(p *path) bool {
	if errors.Is(p.err, errUntried) || errors.Is(p.err, rpc.ErrNotRPC) {
		api := s.httpOf(p)
		return api != nil && api.leader != "" && !p.slow
	}
	return p.leader != "" && !p.slow
}

// confirmed reports whether a starting agent will reach the leader at once.
//
// It picks one of client.servers at random, working or not, and does not repeat
// a write that failed there, so all must work. From retry_join it drops those that
// refuse it, but first waits for the silent ones, and for every query. An agent
// that is a server also asks itself, before it has a leader.
func (s *search) confirmed() bool {
	names, dropsRefusers := (&agentconf.Config{Servers: s.Agent.Servers}).ServerAddrs(), false
	if len(names) == 0 && !s.Agent.HasQuery() {
		names, dropsRefusers = s.Agent.ServerAddrs(), true
	}
	found := false
	for _, p := range s.paths {
		switch {
		case p.kind != listedRPC || !slices.Contains(names, p.name):
		case s.works(p):
			found = true
		case isUnknownName(p.err), dropsRefusers && refuses(p) && !p.slow:
		default:
			return false
		}
	}
	return found && !s.Agent.IsServer
}

func refuses(p *path) bool { return errors.Is(p.err, syscall.ECONNREFUSED) && !p.old }

// outage is the proof that the cluster is down, or empty if there is none.
func (s *search) outage() string {
	var noLeader string
	var known []string
	for _, p := range s.paths {
		if errors.Is(p.err, errNoLeader) {
			noLeader = p.problem()
		}
		if p.kind != discoveredRPC && (p.kind != listedRPC || s.Agent.ServersMayHaveMoved()) {
			continue
		}
		if !s.isOut(p) {
			return ""
		}
		known = append(known, p.name)
	}
	// An agent that is a server need not list the others, and refuses itself while it is stopped.
	if noLeader != "" || len(known) == 0 || s.Agent.IsServer {
		return noLeader
	}
	slices.Sort(known)
	return "no server accepts connections on its RPC port: " + strings.Join(slices.Compact(known), ", ")
}

// isOut reports whether a server is proved to be of no use to the agent.
func (s *search) isOut(p *path) bool {
	if api := s.httpOf(p); errors.Is(p.err, errNoLeader) || refuses(p) || api != nil && errors.Is(api.err, errNoLeader) {
		return true
	}
	// Silence counts only where the agent has no other way to a server.
	host, _, _ := net.SplitHostPort(p.name)
	if _, err := netip.ParseAddr(host); err != nil || p.kind != listedRPC || s.Agent.HasQuery() || s.Agent.UsesConsulDiscovery() && (!s.widened || s.discovering || s.consulSilent) {
		return false
	}
	switch {
	case errors.Is(p.err, syscall.EHOSTUNREACH), errors.Is(p.err, syscall.ENETUNREACH):
		return true
	case !errors.Is(p.err, errSilent) || errors.Is(p.err, rpc.ErrHungUp):
		return false
	case p.conn.Accepted():
		return p.took >= silentReply
	}
	return p.took >= min(silentDial, s.RequestTimeout)
}

// DeadEnds is what the last Connect showed of the servers in the agent's config.
type DeadEnds struct {
	// Addresses are those at which no server answered. Silent are those of them that did not refuse either.
	Addresses, Silent []string
	// ConsulLists says that the agent's Consul named a server.
	ConsulLists bool
}

// DeadEnds may be called beside Connect.
func (o *Options) DeadEnds() (d DeadEnds) {
	o.self.update(func(s *speaker) { d = s.deadEnds })
	return d
}

func (s *search) noteDeadEnds() {
	mayLead := func(p *path) bool {
		return s.works(p) || errors.Is(p.err, errUntried) || p.conn != nil && p.conn.Accepted() && !errors.Is(p.err, rpc.ErrNotRPC)
	}
	d := DeadEnds{ConsulLists: s.consulLists && s.ConsulAddress == ""}
	for _, name := range s.Agent.ServerAddrs() {
		if !slices.ContainsFunc(s.paths, func(p *path) bool { return p.isRPC() && p.name == name && mayLead(p) }) {
			d.Addresses = append(d.Addresses, name)
			if slices.ContainsFunc(s.paths, func(p *path) bool {
				return p.isRPC() && p.name == name && !refuses(p) && p.took >= stragglerTime
			}) {
				d.Silent = append(d.Silent, name)
			}
		}
	}
	s.self.update(func(self *speaker) { self.deadEnds = d })
}
