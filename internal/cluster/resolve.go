package cluster

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/sourcegraph/conc/panics"
)

const (
	// lookupLimit bounds a lookup. It outlives the Connect that began it, so that the next one gains from it.
	lookupLimit = 30 * time.Second
	// nameserverTime is how long the second, quick lookup gives each nameserver.
	nameserverTime = 200 * time.Millisecond
	// refreshTime is how long a lookup is waited for when an earlier one's addresses are at hand.
	refreshTime = 600 * time.Millisecond
	// slowLookup is the time after which the agent's own lookup no longer counts as immediate.
	slowLookup = time.Second
)

// resolved is what a name stands for.
type resolved struct {
	addrs []netip.Addr
	// slow says that the agent will have to wait for this answer, and old that it is an earlier one.
	slow, old bool
}

// resolver looks names up, and keeps the answers.
type resolver struct {
	// lookUp, if set, stands in for DNS.
	lookUp func(ctx context.Context, host string) (resolved, error)

	mu      sync.Mutex
	known   map[string][]netip.Addr
	pending map[string]*lookup
}

type lookup struct {
	done chan struct{}
	resolved
	err error
}

func (r *resolver) resolve(ctx context.Context, host string) (resolved, error) {
	l, earlier := r.begin(host)
	var useEarlier <-chan time.Time
	if earlier != nil {
		useEarlier = time.After(refreshTime)
	}
	select {
	case <-l.done:
		if l.err == nil || earlier == nil || isUnknownName(l.err) {
			return l.resolved, l.err
		}
	case <-useEarlier:
	case <-ctx.Done():
		return resolved{}, ctx.Err()
	}
	return resolved{addrs: earlier, slow: true, old: true}, nil
}

func isUnknownName(err error) bool {
	dns, ok := errors.AsType[*net.DNSError](err)
	return ok && dns.IsNotFound
}

// begin starts a lookup, unless one is under way.
func (r *resolver) begin(host string) (*lookup, []netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.pending == nil {
		r.known, r.pending = map[string][]netip.Addr{}, map[string]*lookup{}
	}
	if r.pending[host] == nil {
		l := &lookup{done: make(chan struct{})}
		r.pending[host] = l
		go r.run(host, l)
	}
	return r.pending[host], r.known[host]
}

func (r *resolver) run(host string, l *lookup) {
	defer close(l.done)
	ctx, cancel := context.WithTimeout(context.Background(), lookupLimit)
	defer cancel()
	lookUp, began := r.lookUp, time.Now()
	if lookUp == nil {
		lookUp = lookUpTwice
	}
	if p := panics.Try(func() { l.resolved, l.err = lookUp(ctx, host) }); p != nil {
		l.err = p.AsError()
	}
	l.slow = l.slow || time.Since(began) > slowLookup
	// The agent takes an IPv4 address if there is one.
	if slices.ContainsFunc(l.addrs, netip.Addr.Is4) {
		l.addrs = slices.DeleteFunc(l.addrs, netip.Addr.Is6)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if delete(r.pending, host); l.err == nil {
		r.known[host] = l.addrs
	}
}

// lookUpTwice looks a name up as the agent will. If that takes a while, it also
// asks with a short timeout for each nameserver, since a dead one costs 5 s.
func lookUpTwice(ctx context.Context, host string) (resolved, error) {
	type answer struct {
		addrs []netip.Addr
		err   error
	}
	ask := func(r *net.Resolver) <-chan answer {
		done := make(chan answer, 1)
		go func() {
			var a answer
			if p := panics.Try(func() { a.addrs, a.err = r.LookupNetIP(ctx, "ip", host) }); p != nil {
				a.err = p.AsError()
			}
			for i := range a.addrs {
				a.addrs[i] = a.addrs[i].Unmap()
			}
			done <- a
		}()
		return done
	}
	var hurried <-chan answer
	for usual, hurry := ask(net.DefaultResolver), time.After(nameserverTime); ; {
		select {
		case a := <-usual:
			return resolved{addrs: a.addrs}, a.err
		case <-hurry:
			// StrictErrors keeps a timeout from sending it on to another search domain.
			hurried = ask(&net.Resolver{PreferGo: true, StrictErrors: true, Dial: dialWithShortTimeout})
		case a := <-hurried:
			if a.err == nil {
				return resolved{addrs: a.addrs, slow: true}, nil
			}
		}
	}
}

func dialWithShortTimeout(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if udp, ok := conn.(*net.UDPConn); ok {
		return shortTimeoutConn{udp}, nil
	}
	return conn, err
}

// shortTimeoutConn shortens the deadline that the resolver sets for a nameserver.
type shortTimeoutConn struct{ *net.UDPConn }

func (c shortTimeoutConn) SetDeadline(time.Time) error {
	return c.UDPConn.SetDeadline(time.Now().Add(nameserverTime))
}
