// Package memnet is a network of servers that exists only in memory, for
// the demo and for tests. Nothing dialled through it can reach a real socket.
package memnet

import (
	"context"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/sourcegraph/conc"
)

// Network has servers at some addresses, and refuses connections to all others.
type Network struct {
	mu      sync.Mutex
	servers map[string]*server
}

// Serve returns a network with one server.
func Serve(address string, handler http.Handler) *Network {
	n := &Network{servers: map[string]*server{}}
	n.Set(address, handler)
	return n
}

// Set replaces the server at an address. A nil handler leaves none there.
func (n *Network) Set(address string, handler http.Handler) {
	if handler == nil {
		n.replace(address, nil)
		return
	}
	s := newServer()
	web := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	s.stop = func() { _ = web.Close() }
	go func() { _ = web.Serve(onlyHTTP{s}) }()
	n.replace(address, s)
}

// SetRaw is Set for a server of another protocol. It calls serve for each connection.
func (n *Network) SetRaw(address string, serve func(net.Conn)) {
	s := newServer()
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	go func() {
		var conns conc.WaitGroup
		defer conns.Wait()
		for conn, err := s.Accept(); err == nil; conn, err = s.Accept() {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
			conns.Go(func() { serve(conn) })
		}
	}()
	n.replace(address, s)
}

func (n *Network) replace(address string, s *server) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if old := n.servers[address]; old != nil {
		old.shutDown()
		delete(n.servers, address)
	}
	if s != nil {
		n.servers[address] = s
	}
}

// Close stops every server.
func (n *Network) Close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, s := range n.servers {
		s.shutDown()
	}
	clear(n.servers)
}

// Dial has the signature of net.Dialer.DialContext.
func (n *Network) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	n.mu.Lock()
	s := n.servers[address]
	n.mu.Unlock()
	if s != nil {
		near, far := net.Pipe()
		select {
		case s.conns <- far:
			return near, nil
		case <-s.closed:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
}

// server is also its own net.Listener.
type server struct {
	stop   func()
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newServer() *server { return &server{conns: make(chan net.Conn), closed: make(chan struct{})} }

func (s *server) shutDown() {
	_ = s.Close()
	s.stop()
}

func (s *server) Accept() (net.Conn, error) {
	select {
	case conn := <-s.conns:
		return conn, nil
	case <-s.closed:
		return nil, net.ErrClosed
	}
}

func (s *server) Close() error {
	s.once.Do(func() { close(s.closed) })
	return nil
}

func (s *server) Addr() net.Addr { return &net.UnixAddr{Name: "memory"} }

// onlyHTTP makes an HTTP server turn down another protocol at its first byte,
// instead of waiting for the end of a line that never comes.
type onlyHTTP struct{ net.Listener }

func (l onlyHTTP) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return &httpConn{Conn: conn}, err
}

type httpConn struct {
	net.Conn
	begun bool
}

func (c *httpConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if !c.begun && n > 0 && p[0] < ' ' {
		p[0] = '\n'
	}
	c.begun = c.begun || n > 0
	return n, err
}
