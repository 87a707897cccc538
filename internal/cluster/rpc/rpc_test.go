package rpc_test

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster/rpc"
	"github.com/statedoctor/statedoctor/internal/cluster/rpc/rpctest"
	"github.com/statedoctor/statedoctor/internal/memnet"
)

const address = "192.0.2.1:4647"

var request = rpc.Request{Method: "Status.Leader", MaxBytes: 4096, Timeout: time.Minute}

func replying(reply any, err error) rpctest.Server {
	return rpctest.Server{Handle: func(rpctest.Call) (any, error) { return reply, err }}
}

func TestEveryCallEndsWithItsCause(t *testing.T) {
	var nested any
	for range 1000 {
		nested = []any{nested}
	}
	for name, c := range map[string]struct {
		serve func(net.Conn)
		want  error
	}{
		"an answer":        {replying("leader", nil).ServeConn, nil},
		"a refusal":        {replying(nil, errors.New("no")).ServeConn, rpc.ServerError("no")},
		"too large":        {replying(strings.Repeat("x", 5000), nil).ServeConn, rpc.ErrTooLarge},
		"too deep":         {replying(nested, nil).ServeConn, rpc.ErrBadReply},
		"a hang-up":        {func(c net.Conn) { _ = c.Close() }, rpc.ErrHungUp},
		"another protocol": {nil, rpc.ErrNotRPC},
		"no reply":         {func(c net.Conn) { _, _ = io.Copy(io.Discard, c) }, context.DeadlineExceeded},
		"no reading":       {func(net.Conn) {}, context.DeadlineExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			rpctest.InBubble(t, func(t *testing.T) {
				network := memnet.Serve(address, http.NotFoundHandler())
				defer network.Close()
				if c.serve != nil {
					network.SetRaw(address, c.serve)
				}
				began := time.Now()
				reply, err := rpc.Call[any](t.Context(), rpc.NewConn(address, network.Dial, nil), request)
				if !errors.Is(err, c.want) || err == nil && reply != "leader" || time.Since(began) > request.Timeout {
					t.Errorf("got %v after %s, want %v", err, time.Since(began), c.want)
				}
			})
		})
	}
}

func TestAConnectionTakesNoRequestsAndHangsUpWhenIdle(t *testing.T) {
	rpctest.InBubble(t, func(t *testing.T) {
		var calls []rpctest.Call
		network := memnet.Serve(address, nil)
		defer network.Close()
		network.SetRaw(address, rpctest.Server{Handle: func(c rpctest.Call) (any, error) {
			calls = append(calls, c)
			_, err := c.Session.Open()
			return err != nil, nil
		}}.ServeConn)
		conn := rpc.NewConn(address, network.Dial, nil)
		for _, pause := range []time.Duration{0, time.Minute, 0} {
			if refused, err := rpc.Call[bool](t.Context(), conn, request); !refused {
				t.Fatalf("the server could open a stream (%v)", err)
			}
			time.Sleep(pause)
		}
		if calls[0].Session != calls[1].Session || !calls[1].Session.IsClosed() || calls[2].Session.IsClosed() {
			t.Error("want one connection for the first two calls, and another after the pause")
		}
	})
}

// selfSigned writes a certificate that is its own authority.
func selfSigned(t *testing.T, name string) (agentconf.TLS, tls.Certificate) {
	public, private, _ := ed25519.GenerateKey(nil)
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, keyErr := x509.MarshalPKCS8PrivateKey(private)
	path := filepath.Join(t.TempDir(), "both.pem")
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	if err := errors.Join(certErr, keyErr, os.WriteFile(path, both, 0o600)); err != nil {
		t.Fatal(err)
	}
	return agentconf.TLS{RPC: true, CAFile: path, CertFile: path, KeyFile: path}, tls.Certificate{Certificate: [][]byte{cert}, PrivateKey: private}
}

type readAhead struct {
	net.Conn
	ahead io.Reader
}

func (c readAhead) Read(p []byte) (int, error) { return c.ahead.Read(p) }

func TestServersAreTrustedAsTheAgentTrustsThem(t *testing.T) {
	for name, c := range map[string]struct {
		certName                   string
		verifyName, stranger, want bool
	}{
		"a server":             {certName: "server.eu.nomad", verifyName: true, want: true},
		"a client":             {certName: "client.eu.nomad", verifyName: true},
		"any name":             {certName: "client.eu.nomad", want: true},
		"a stranger":           {certName: "server.eu.nomad", verifyName: true, stranger: true},
		"a stranger, any name": {certName: "server.eu.nomad", stranger: true},
	} {
		t.Run(name, func(t *testing.T) {
			rpctest.InBubble(t, func(t *testing.T) {
				agent, cert := selfSigned(t, c.certName)
				if agent.VerifyServerHostname = c.verifyName; c.stranger {
					_, cert = selfSigned(t, c.certName)
				}
				config, err := rpc.TLSConfig(agent, "eu")
				if err != nil {
					t.Fatal(err)
				}
				server := replying("leader", nil)
				server.TLS = &tls.Config{Certificates: []tls.Certificate{cert}, ClientAuth: tls.RequireAnyClientCert, SessionTicketsDisabled: true}
				network := memnet.Serve(address, nil)
				defer network.Close()
				network.SetRaw(address, func(conn net.Conn) {
					// The network has no buffers, and the client refuses a certificate while the server is still writing.
					r, w := io.Pipe()
					defer r.Close()
					go func() { _, _ = io.Copy(w, conn); _ = w.Close() }()
					server.ServeConn(readAhead{conn, r})
				})
				_, err = rpc.Call[string](t.Context(), rpc.NewConn(address, network.Dial, config), request)
				if _, refused := errors.AsType[*rpc.TLSError](err); (err == nil) != c.want || refused == c.want {
					t.Errorf("got %v", err)
				}
			})
		})
	}
}
