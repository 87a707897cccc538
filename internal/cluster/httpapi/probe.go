package httpapi

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"
)

// Probe follows the requests of one question about a service's health, to tell a service that is down from one that is slow.
type Probe struct {
	outer   context.Context
	address Address
	// connected says that something accepted a connection.
	connected atomic.Bool
	// slowName says that the name has taken much of the time to resolve, or has not resolved yet.
	slowName atomic.Bool
}

// Probe starts a question, whose requests must have the context that is returned.
// A service that accepts no connection within the timeout is down. If outer ends first, nothing is shown.
func (a Address) Probe(outer context.Context, timeout time.Duration) (*Probe, context.Context, context.CancelFunc) {
	p, began := &Probe{outer: outer, address: a}, time.Now()
	ctx, cancel := context.WithTimeout(outer, timeout)
	return p, httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		DNSStart:          func(httptrace.DNSStartInfo) { p.slowName.Store(true) },
		DNSDone:           func(httptrace.DNSDoneInfo) { p.slowName.Store(time.Since(began) > timeout/2) },
		TLSHandshakeStart: func() { p.connected.Store(true) },
		GotConn:           func(httptrace.GotConnInfo) { p.connected.Store(true) },
		// A proxy has the connection before either of those.
		ConnectDone: func(_, _ string, err error) { p.connected.CompareAndSwap(false, err == nil) },
	}), cancel
}

// ShowsDown reports whether a request that got no reply proves the service to be down. A slow service
// or nameserver is not down, and the agent's TLS settings may work where ours did not.
func (p *Probe) ShowsDown(err error) bool {
	op, _ := errors.AsType[*net.OpError](err)
	name, _ := errors.AsType[*net.DNSError](err)
	switch {
	case name != nil && name.IsNotFound:
		// Consul's DNS leaves out a service that fails its checks, as a sealed Vault does.
		return true
	case p.outer.Err() != nil, name != nil, IsLate(err) && p.slowName.Load():
		return false
	case errors.Is(err, fs.ErrPermission):
		// The agent may be allowed what this user is not.
		return false
	case IsLate(err) && !p.connected.Load(), op != nil && op.Op == "dial":
		return true
	}
	// A TCP load balancer with nothing behind it hangs up. With TLS, a reset may also be the refusal of our certificate.
	return errors.Is(err, io.EOF) || op != nil && op.Op == "read" && p.address.URL.Scheme == "http"
}

// IsGatewayError reports whether a status is that of a load balancer with nothing behind it.
func IsGatewayError(status int) bool {
	return status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
}
