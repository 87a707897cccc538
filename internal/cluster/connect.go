package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/sourcegraph/conc/panics"

	"github.com/statedoctor/statedoctor/internal/cluster/rpc"
	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	// headStart is how long the agent's own way to its servers is tried alone. In
	// a healthy cluster it has answered by then, and no other request is made.
	headStart = 250 * time.Millisecond
	// stragglerTime is how long, at least, the other paths get once there is an answer.
	stragglerTime = 500 * time.Millisecond
	// maxServers bounds the addresses taken from one name, from Consul or from a server.
	maxServers = 32
)

// A kind says how a path was come by. Of two that lead to a leader, the lower kind is used.
type kind int

const (
	givenHTTP kind = iota
	listedRPC
	ownRPC
	agentHTTP
	defaultHTTP
	discoveredRPC
	listedHTTP
	discoveredHTTP
)

// A path is one address to ask, and what came of it.
type path struct {
	kind kind
	// name is the server's address as the config or Consul has it, and address
	// what it resolved to. An HTTP path that is no server's has no name.
	name, address string
	resolved
	// One of conn and http is set, unless the address cannot be asked.
	conn *rpc.Conn
	http *httpRoute

	// done says that it has either named a leader in a consistent read, or failed with err.
	done   bool
	leader string
	err    error
	began  time.Time
	took   time.Duration
}

func (p *path) isRPC() bool {
	return p.kind == listedRPC || p.kind == ownRPC || p.kind == discoveredRPC
}

func rpcAddress(conn *rpc.Conn) string { return "rpc://" + conn.Address() }

// search is a Connect in progress. Only the goroutine that called Connect touches it.
type search struct {
	*Caller
	ctx    context.Context
	events chan func()

	tls *tls.Config
	// noRPC is why RPC cannot be spoken, if it cannot.
	noRPC error

	paths []*path
	// headStartOver says that the head start is over, and widened that the other paths are being tried.
	headStartOver, widened bool
	// discovering says that Consul has been asked, and has not answered.
	discovering bool
	// consulSilent says that it never did, and consulLists that it named a server.
	consulSilent, consulLists bool
}

// Connect looks for a leader: at the given address, over RPC as the agent would,
// and at the HTTP ports of the agent and its servers. It returns once it has its
// answer, and when ctx ends at the latest. The client is nil if none can be used.
//
// Discovery queries are never run. The servers' HTTP ports are assumed to be the agent's ports.http.
func Connect(ctx context.Context, o *Caller) (*Client, node.Reach) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	o.self.update(func(s *speaker) { s.refused, s.accepted = nil, map[string]time.Time{} })
	s := &search{Caller: o, ctx: ctx, events: make(chan func())}
	switch {
	case o.self.credentials().Copied:
		s.noRPC = errors.New("the directory is a copy")
	case cmp.Or(o.Region, o.agentRegion()) != o.agentRegion():
		s.noRPC = errors.New("the region is not the agent's")
	default:
		s.tls, s.noRPC = rpc.TLSConfig(o.Agent.TLS, o.agentRegion())
	}
	if o.Address != "" {
		s.tryHTTP(givenHTTP, "", endpoint{address: o.Address})
	}
	for _, addr := range o.Agent.ServerAddrs() {
		if s.tryServer(listedRPC, addr); o.AnyServer {
			break
		}
	}
	if addr := o.Agent.LocalRPCAddr(); addr != "" {
		s.tryServer(ownRPC, addr)
	}
	s.run()
	client, reach := s.outcome()
	s.noteElections(reach.Outage != "")
	if !o.AnyServer {
		s.noteDeadEnds()
	}
	return client, reach
}

func (s *search) run() {
	began, headStartEnds := time.Now(), time.After(headStart)
	var enough <-chan time.Time
	for {
		s.widen()
		if !s.awaitsAny() {
			return
		}
		// The address that the operator gave gets all of its time.
		if enough == nil && !s.pending(givenHTTP) && (s.best(anyPath) != nil || s.outage() != "") {
			enough = time.After(max(stragglerTime, min(time.Since(began), 2*stragglerTime)))
		}
		select {
		case event := <-s.events:
			event()
		case <-headStartEnds:
			s.headStartOver = true
		case <-enough:
			return
		case <-s.ctx.Done():
			return
		}
	}
}

// spawn does work in the background, and runs what it returns in the search's
// goroutine. A panic is raised there too.
func (s *search) spawn(work func() (then func())) {
	go func() {
		var then func()
		if p := panics.Try(func() { then = work() }); p != nil {
			then = func() { panic(p) }
		}
		if s.ctx.Err() == nil {
			select {
			case s.events <- then:
			case <-s.ctx.Done():
			}
		}
	}()
}

func (s *search) pending(kinds ...kind) bool {
	return slices.ContainsFunc(s.paths, func(p *path) bool { return !p.done && slices.Contains(kinds, p.kind) })
}

// agentsWayWorks reports whether RPC to the servers of the config is all that is needed.
func (s *search) agentsWayWorks() bool {
	return !s.tokenNeedsHTTPS() && s.best(func(p *path) bool { return p.kind == listedRPC || p.kind == ownRPC }) != nil
}

// awaitsAny reports whether a path that is still open could change the outcome.
func (s *search) awaitsAny() bool {
	if s.agentsWayWorks() {
		return s.pending(givenHTTP) || s.pending(listedRPC) && !s.AnyServer
	}
	return s.discovering || slices.ContainsFunc(s.paths, func(p *path) bool { return !p.done })
}

// widen tries the other paths, once the first ones have failed or are slow.
func (s *search) widen() {
	if s.widened || s.agentsWayWorks() || !s.headStartOver && s.pending(givenHTTP, listedRPC, ownRPC) {
		return
	}
	s.widened = true
	if s.Address == "" || !s.answered(s.paths[0]) {
		s.tryHTTP(agentHTTP, "", s.localEndpoint())
	}
	if s.Address == "" {
		s.tryHTTP(defaultHTTP, "", endpoint{address: defaultAddress})
	}
	for _, addr := range s.Agent.ServerAddrs() {
		s.tryServer(listedRPC, addr)
		s.tryHTTP(listedHTTP, addr, endpoint{s.Agent.HTTPAddrOf(addr), s.certName("server")})
	}
	if s.discovering = s.Agent.UsesConsulDiscovery(); s.discovering {
		s.spawn(s.askConsul)
	}
}

func (s *search) askConsul() func() {
	began := time.Now()
	found := s.discover(s.ctx)
	timedOut := len(found) == 0 && time.Since(began) >= s.RequestTimeout
	return func() {
		s.discovering, s.consulSilent, s.consulLists = false, timedOut, len(found) > 0
		for _, addr := range found[:min(len(found), maxServers)] {
			s.tryServer(discoveredRPC, addr)
			s.tryHTTP(discoveredHTTP, addr, endpoint{s.Agent.HTTPAddrOf(addr), s.certName("server")})
		}
	}
}

func (s *search) add(p *path) *path {
	p.began = time.Now()
	s.paths = append(s.paths, p)
	return p
}

func (p *path) finish(leader string, err error) {
	if err == nil && leader == "" || says(err, "No cluster leader") {
		err = errNoLeader
	}
	if p.done, p.err, p.took = true, err, time.Since(p.began); err == nil {
		p.leader = leader
	}
}

func (s *search) tryHTTP(k kind, name string, e endpoint) {
	// A server's own port may have been tried as the agent's, or the default one.
	if slices.ContainsFunc(s.paths, func(p *path) bool { return !p.isRPC() && p.address == e.address }) {
		return
	}
	p := s.add(&path{kind: k, name: name, address: e.address})
	var err error
	if p.http, err = s.newHTTPRoute(e); err != nil {
		p.finish("", err)
		return
	}
	if k == discoveredHTTP {
		// Consul may list a server of another region, which would answer for its own.
		p.http.api.SetRegion(cmp.Or(s.Region, s.agentRegion()))
	}
	s.probe(p, p.http)
}

// tryServer asks every address that a server's name stands for, as the agent may pick any.
func (s *search) tryServer(k kind, name string) {
	if slices.ContainsFunc(s.paths, func(p *path) bool {
		return p.isRPC() && p.name == name && (k != discoveredRPC || !s.Agent.ServersMayHaveMoved())
	}) {
		return
	}
	p := s.add(&path{kind: k, name: name, address: name})
	host, port, _ := net.SplitHostPort(name)
	if _, err := netip.ParseAddr(host); err == nil || s.Dial != nil && s.names.lookUp == nil {
		s.tryRPC(p)
		return
	}
	s.spawn(func() func() {
		r, err := s.names.resolve(s.ctx, host)
		return func() {
			if err != nil || len(r.addrs) == 0 {
				p.finish("", fmt.Errorf("%w: %w", errUnresolved, cmp.Or(err, errors.New("no address"))))
				return
			}
			for i, addr := range r.addrs[:min(len(r.addrs), maxServers)] {
				if i > 0 {
					p = s.add(&path{kind: k, name: name})
				}
				p.address, p.resolved = net.JoinHostPort(addr.String(), port), r
				s.tryRPC(p)
			}
		}
	})
}

var (
	errUnresolved = errors.New("cannot be resolved")
	errUntried    = errors.New("accepts connections, but was not asked over RPC")
)

func (s *search) tryRPC(p *path) {
	p.conn = rpc.NewConn(p.address, s.dial, s.tls)
	if address := p.address; s.noRPC != nil {
		s.spawn(func() func() {
			err := cmp.Or(s.tryConnect(s.ctx, address), fmt.Errorf("%w: %w", errUntried, s.noRPC))
			return func() { p.finish("", err) }
		})
		return
	}
	// Asking for the leader takes no credential. It has as long as the caller allows.
	timeout := 2 * s.RequestTimeout
	if deadline, ok := s.ctx.Deadline(); ok {
		timeout = time.Until(deadline) + time.Second
	}
	s.probe(p, &rpcRoute{conn: p.conn, region: s.agentRegion(), timeout: timeout})
}

// probe asks for the leader in a consistent read, which only the leader itself
// answers: a follower goes on naming one that has just died.
func (s *search) probe(p *path, r route) {
	answered := make(chan struct{})
	s.spawn(func() func() {
		defer close(answered)
		leader, err := r.leader(s.ctx, false)
		return func() {
			if !p.done || err == nil {
				p.finish(leader, err)
			}
		}
	})
	// A server with no leader holds that read for 5 s, but says so at once in a stale one.
	s.spawn(func() func() {
		select {
		case <-answered:
		case <-s.ctx.Done():
		case <-time.After(headStart):
			if leader, err := r.leader(s.ctx, true); err == nil && leader == "" {
				return func() {
					if !p.done {
						p.finish("", errNoLeader)
					}
				}
			}
		}
		return func() {}
	})
}
