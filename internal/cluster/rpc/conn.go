package rpc

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

const (
	// idleTime is how long a connection is kept with no call on it. A server
	// allows an address 100 connections, and the agent needs its own.
	idleTime = 2 * time.Second
	// windowBytes is how much of a reply may be on its way, unread.
	windowBytes = 4 << 20
)

// Dialer has the signature of net.Dialer.DialContext.
type Dialer func(ctx context.Context, network, address string) (net.Conn, error)

// Conn is the way to one server. It connects when a call needs it, and hangs up
// when it has been idle, so it need not be closed. Calls may overlap.
type Conn struct {
	address string
	dial    Dialer
	tls     *tls.Config

	// dialling is held while connecting, so that calls share one connection.
	dialling chan struct{}
	accepted atomic.Bool

	mu      sync.Mutex
	session *session
	calls   int
	idle    *time.Timer
}

// NewConn prepares a connection. config is nil for one without TLS.
func NewConn(address string, dial Dialer, config *tls.Config) *Conn {
	return &Conn{address: address, dial: dial, tls: config, dialling: make(chan struct{}, 1)}
}

// Address is the server's HOST:PORT.
func (c *Conn) Address() string { return c.address }

// Accepted reports whether the address has ever taken the TCP connection.
func (c *Conn) Accepted() bool { return c.accepted.Load() }

// Sibling returns a way to another address, or a second one to the same, with the same settings.
func (c *Conn) Sibling(address string) *Conn { return NewConn(address, c.dial, c.tls) }

// Close hangs up now. Calls under way fail, and a later one connects again.
func (c *Conn) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.hangUp()
}

func (c *Conn) hangUp() {
	if c.session != nil {
		// Closing TLS first would wait to send a last record.
		_ = c.session.tcp.Close()
		_ = c.session.Close()
		c.session = nil
	}
}

// acquire returns an open session, which stays open until release.
func (c *Conn) acquire(ctx context.Context, timeout time.Duration) (*session, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	select {
	case c.dialling <- struct{}{}:
		defer func() { <-c.dialling }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	c.mu.Lock()
	c.calls++
	s := c.session
	c.mu.Unlock()
	if s != nil && !s.IsClosed() {
		return s, nil
	}
	s, err := c.connect(ctx)
	if err != nil {
		c.release()
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.session = s
	return s, nil
}

func (c *Conn) release() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls--
	if c.idle != nil {
		c.idle.Stop()
	}
	c.idle = time.AfterFunc(idleTime, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.calls == 0 {
			c.hangUp()
		}
	})
}

func (c *Conn) connect(ctx context.Context) (*session, error) {
	tcp, err := c.dial(ctx, "tcp", c.address)
	if err != nil {
		return nil, err
	}
	c.accepted.Store(true)
	keep := context.AfterFunc(ctx, func() { _ = tcp.Close() })
	s, err := c.greet(ctx, tcp)
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		_ = tcp.Close()
		return nil, err
	}
	return s, nil
}

func (c *Conn) greet(ctx context.Context, tcp net.Conn) (*session, error) {
	wire := &watchedConn{Conn: tcp}
	if c.tls != nil {
		if _, err := tcp.Write([]byte{KindTLS}); err != nil {
			return nil, ErrHungUp
		}
		secure := tls.Client(tcp, c.tls)
		if err := secure.HandshakeContext(ctx); err != nil {
			return nil, &TLSError{err}
		}
		wire.Conn = secure
	}
	// Some calls make this the connection to which the server sends the node's log
	// and exec requests. It takes that connection to be multiplexed, without looking.
	if _, err := wire.Write([]byte{KindMultiplex}); err != nil {
		return nil, ErrHungUp
	}
	config := yamux.DefaultConfig()
	config.LogOutput, config.EnableKeepAlive, config.MaxStreamWindowSize = io.Discard, false, windowBytes
	mux, err := yamux.Client(wire, config)
	if err != nil {
		return nil, err
	}
	// This has the server fail such a request at once, instead of waiting for a reply.
	// If it cannot be sent, the first call says why.
	_ = mux.GoAway()
	return &session{Session: mux, tcp: tcp, wire: wire}, nil
}

type session struct {
	*yamux.Session
	tcp  net.Conn
	wire *watchedConn
}

// whyClosed explains a stream that ended before its reply did.
func (s *session) whyClosed() error {
	// This waits for the reader, which may have seen the cause.
	_ = s.tcp.Close()
	_ = s.Close()
	if why := s.wire.fault.Load(); why != nil {
		return *why
	}
	return ErrHungUp
}

// watchedConn notes two causes of failure that the multiplexer only logs.
type watchedConn struct {
	net.Conn
	heard bool
	fault atomic.Pointer[error]
}

func (w *watchedConn) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	var fault error
	switch alert, _ := err.(*net.OpError); { //nolint:errorlint // crypto/tls returns it unwrapped.
	case !w.heard && n > 0 && p[0] != 0: // Every frame starts with the version, 0.
		fault = ErrNotRPC
	case alert != nil && alert.Op == "remote error": // TLS 1.3 refuses a certificate after the handshake.
		fault = &TLSError{err}
	}
	if w.heard = w.heard || n > 0; fault != nil {
		w.fault.CompareAndSwap(nil, &fault)
	}
	return n, err
}
