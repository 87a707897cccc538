// Package memnet is a network of HTTP servers that exists only in memory, for
// the demo and for tests. Nothing dialled through it can reach a real socket.
package memnet

import (
	"context"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"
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
	n.mu.Lock()
	defer n.mu.Unlock()
	if old := n.servers[address]; old != nil {
		_ = old.http.Close()
		delete(n.servers, address)
	}
	if handler != nil {
		s := &server{http: &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}, conns: make(chan net.Conn), closed: make(chan struct{})}
		n.servers[address] = s
		go func() { _ = s.http.Serve(s) }()
	}
}

// Close stops every server.
func (n *Network) Close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, s := range n.servers {
		_ = s.http.Close()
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
	http   *http.Server
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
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
