// Package rpctest is the server's side of Nomad's RPC protocol, for tests.
package rpctest

import (
	"crypto/tls"
	"io"
	"net"
	netrpc "net/rpc"

	msgpackrpc "github.com/hashicorp/net-rpc-msgpackrpc/v2"
	"github.com/hashicorp/yamux"
	"github.com/sourcegraph/conc"

	"github.com/statedoctor/statedoctor/internal/cluster/rpc"
)

// Call is a request as the server received it.
type Call struct {
	Method string
	rpc.Args
	// Session is the connection that it came on.
	Session *yamux.Session
}

// Server answers calls with what Handle returns.
type Server struct {
	Handle func(Call) (reply any, err error)
	// TLS, if set, is required of every connection.
	TLS *tls.Config
}

// ServeConn serves one connection until it is closed. It hangs up on one that is not multiplexed.
func (s Server) ServeConn(conn net.Conn) {
	defer conn.Close()
	if s.TLS != nil {
		if !startsWith(conn, rpc.KindTLS) {
			return
		}
		conn = tls.Server(conn, s.TLS)
	}
	if !startsWith(conn, rpc.KindMultiplex) {
		return
	}
	config := yamux.DefaultConfig()
	config.LogOutput = io.Discard
	session, err := yamux.Server(conn, config)
	if err != nil {
		return
	}
	var streams conc.WaitGroup
	defer streams.Wait()
	defer session.Close()
	for {
		stream, err := session.Accept()
		if err != nil {
			return
		}
		streams.Go(func() { s.serveStream(session, stream) })
	}
}

func (s Server) serveStream(session *yamux.Session, stream net.Conn) {
	defer stream.Close()
	if !startsWith(stream, rpc.KindCalls) {
		return
	}
	codec := msgpackrpc.NewCodecFromHandle(true, true, stream, rpc.Handle)
	var header netrpc.Request
	call := Call{Session: session}
	if codec.ReadRequestHeader(&header) != nil || codec.ReadRequestBody(&call.Args) != nil {
		return
	}
	call.Method = header.ServiceMethod
	response := netrpc.Response{ServiceMethod: header.ServiceMethod, Seq: header.Seq}
	reply, err := s.Handle(call)
	if err != nil {
		response.Error, reply = err.Error(), struct{}{}
	}
	_ = codec.WriteResponse(&response, reply)
}

func startsWith(conn net.Conn, kind byte) bool {
	var first [1]byte
	_, err := io.ReadFull(conn, first[:])
	return err == nil && first[0] == kind
}
