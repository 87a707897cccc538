// Package rpc speaks Nomad's RPC protocol, as a client agent does: msgpack calls
// on the streams of one multiplexed connection, inside TLS if the agent uses it.
package rpc

import (
	"context"
	"errors"
	"fmt"
	"io"
	netrpc "net/rpc"
	"reflect"
	"time"

	"github.com/hashicorp/go-msgpack/v2/codec"
	msgpackrpc "github.com/hashicorp/net-rpc-msgpackrpc/v2"
	"github.com/hashicorp/yamux"
	"github.com/sourcegraph/conc/panics"
)

// The byte that starts a connection or a stream, and says what follows.
const (
	KindCalls     = 0x01
	KindTLS       = 0x04
	KindMultiplex = 0x06
)

// maxDepth bounds the nesting of a reply.
const maxDepth = 256

// Handle has the msgpack settings of Nomad's protocol.
var Handle = func() *codec.MsgpackHandle {
	h := &codec.MsgpackHandle{}
	h.RawToString, h.TimeNotBuiltin, h.MaxDepth = true, true, maxDepth
	h.MapType = reflect.TypeFor[map[string]any]()
	h.TypeInfos = codec.NewTypeInfos([]string{"codec"})
	return h
}()

// Args has the arguments of every method that is called. A server ignores those
// that a method does not take.
type Args struct {
	Region, Namespace, AuthToken string
	AllowStale                   bool
	Filter, NextToken            string
	PerPage                      int32
	// Forwarded keeps a server from taking the connection for the node's. It has no other effect.
	Forwarded bool

	NodeID, SecretID, Status string
	Eligibility              string
	MarkEligible             bool
	AllocID                  string
	AllocIDs                 []string
	JobID                    string
	EvalOptions              struct{ ForceReschedule bool }
	ServiceName, ID, Path    string
}

// Request is one call, with its limits.
type Request struct {
	Method string
	Args   Args
	// MaxBytes bounds the reply.
	MaxBytes int64
	// Timeout bounds the wait for the connection, and for each part of the reply.
	Timeout time.Duration
}

// ServerError is a server's own reason for failing a call.
type ServerError = netrpc.ServerError

// Failures that are neither the network's nor a server's own word.
var (
	ErrNotRPC   = errors.New("answers, but not with Nomad's RPC")
	ErrHungUp   = errors.New("closed the connection")
	ErrTooLarge = errors.New("sent a reply that is too large")
	ErrBadReply = errors.New("sent a reply that is not Nomad's")
)

// Call makes one call. It returns when ctx ends, whatever the connection does.
func Call[Reply any](ctx context.Context, c *Conn, r Request) (Reply, error) {
	type result struct {
		reply Reply
		err   error
	}
	done := make(chan result, 1)
	go func() {
		var res result
		if p := panics.Try(func() { res.err = c.call(ctx, r, &res.reply) }); p != nil {
			res.err = p.AsError()
		}
		done <- res
	}()
	select {
	case res := <-done:
		return res.reply, res.err
	case <-ctx.Done():
		return *new(Reply), ctx.Err()
	}
}

func (c *Conn) call(ctx context.Context, r Request, reply any) error {
	s, err := c.acquire(ctx, r.Timeout)
	if err != nil {
		return err
	}
	defer c.release()
	raw, err := s.OpenStream()
	if err != nil {
		return s.whyClosed()
	}
	defer raw.Close()
	stream := &boundedStream{Stream: raw, ctx: ctx, left: r.MaxBytes, timeout: r.Timeout}
	defer context.AfterFunc(ctx, func() { _ = raw.SetDeadline(time.Now()) })()
	if _, err = stream.Write([]byte{KindCalls}); err == nil {
		err = msgpackrpc.CallWithCodec(msgpackrpc.NewCodecFromHandle(true, true, stream, Handle), r.Method, &r.Args, reply)
	}
	_, isServers := errors.AsType[ServerError](err)
	switch {
	case err == nil, isServers && stream.err == nil:
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	case stream.err == nil:
		// The decoder's message can quote the reply, which holds secrets.
		return ErrBadReply
	case errors.Is(stream.err, ErrTooLarge):
		return ErrTooLarge
	case errors.Is(stream.err, yamux.ErrTimeout):
		return fmt.Errorf("%s: %w", r.Method, context.DeadlineExceeded)
	}
	return s.whyClosed()
}

// boundedStream applies a request's limits. It keeps the first failure, which
// the decoder would turn into text.
type boundedStream struct {
	*yamux.Stream
	ctx     context.Context
	left    int64
	timeout time.Duration
	err     error
}

func (s *boundedStream) Read(p []byte) (int, error) {
	if s.left <= 0 {
		s.err = ErrTooLarge
	}
	n, err := s.do(s.Stream.Read, p[:min(int64(len(p)), max(s.left, 0))])
	s.left -= int64(n)
	return n, err
}

func (s *boundedStream) Write(p []byte) (int, error) { return s.do(s.Stream.Write, p) }

func (s *boundedStream) do(op func([]byte) (int, error), p []byte) (n int, err error) {
	_ = s.SetDeadline(time.Now().Add(s.timeout))
	if s.err == nil {
		s.err = s.ctx.Err()
	}
	if s.err == nil {
		n, s.err = op(p)
	}
	if errors.Is(s.err, io.EOF) {
		return n, io.ErrUnexpectedEOF
	}
	return n, s.err
}
