// Package httpapi is what the clients of Nomad, Consul and Vault share: an address
// whose password is never shown, and an HTTP client for it.
package httpapi

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

// maxReplyBytes bounds the body of a reply.
const maxReplyBytes = 64 << 20

// Dial has the signature of net.Dialer.DialContext.
type Dial = func(ctx context.Context, network, address string) (net.Conn, error)

// Address is where an HTTP API listens.
type Address struct {
	// URL has a scheme, a host and any path in front of the API's own.
	URL url.URL
	// User is the user name and password that the address had, or nil.
	User *url.Userinfo
	// Socket is the path of a Unix socket, which is dialled in place of the host.
	Socket string
}

// Parse accepts a URL, unix://PATH, or HOST:PORT, which gets the given scheme.
// Its errors read on from the name of a setting, and repeat nothing of the address.
func Parse(address, scheme string) (Address, error) {
	address = strings.TrimSpace(address)
	if socket, ok := strings.CutPrefix(address, "unix://"); ok && !strings.Contains(socket, ":") {
		return Address{URL: url.URL{Scheme: "http", Host: "localhost"}, Socket: socket}, nil
	}
	if !strings.Contains(address, "://") {
		address = scheme + "://" + address
	}
	u, err := url.Parse(address)
	switch {
	case err != nil && !strings.Contains(address, "@"), err == nil && (u.Scheme != "http" && u.Scheme != "https" || u.Host == ""):
		return Address{}, errors.New("is not an http, https or unix address, or HOST:PORT")
	// With a slash in the password, the user name would be taken for the host.
	case err != nil || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@"):
		return Address{}, errors.New("is not a valid URL; a /, ?, # or % in its password must be percent-encoded")
	}
	return Address{URL: url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimRight(u.Path, "/")}, User: u.User}, nil
}

// String is the address for people to read.
func (a Address) String() string {
	if a.Socket != "" {
		return "unix://" + a.Socket
	}
	return a.URL.String()
}

// Transport returns a transport that reaches the address through no proxy. dial
// stands in for the network unless it is nil.
func (a Address) Transport(dial Dial) *http.Transport {
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	t := &http.Transport{DialContext: dial, IdleConnTimeout: 5 * time.Second}
	if a.Socket != "" {
		t.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx, "unix", a.Socket) }
	}
	return t
}

// Limited makes a reply of more than 64 MiB an error.
type Limited struct{ Next http.RoundTripper }

// RoundTrip implements http.RoundTripper.
func (l Limited) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := l.Next.RoundTrip(req)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxReplyBytes)
	}
	return resp, err
}

// IsLate reports whether a request ended because its time did.
func IsLate(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled)
}

// ErrSilent marks a request that got no answer of any kind.
var ErrSilent = errors.New("does not answer")

// Explain says why a request got no reply, and is nil for nil. Its text reads on from an address.
func Explain(err error) error {
	if err == nil {
		return nil
	}
	if IsLate(err) {
		return fmt.Errorf("%w in time", ErrSilent)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		cause := op.Err
		if call, ok := errors.AsType[*os.SyscallError](cause); ok {
			cause = call.Err
		}
		return fmt.Errorf("%w (%w)", ErrSilent, cause)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	return fmt.Errorf("cannot be used: %w", err)
}

// RefuseRedirect keeps the token from following a redirect to another host.
func RefuseRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
