package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
)

// endpoint is one place where the HTTP API may be.
type endpoint struct {
	address string
	// serverName is the name on its certificate, if its address is not.
	serverName string
}

// httpRoute asks one HTTP API, with one token.
type httpRoute struct {
	api     *api.Client
	address string
	token   string
	timeout time.Duration
}

func (o *Caller) newHTTPRoute(e endpoint) (*httpRoute, error) {
	settings, agent := o.TLS, o.Agent.TLS
	if agent.HTTP {
		if settings.CACert == "" && settings.CAPath == "" {
			settings.CACert = agent.CAFile
		}
		if settings.ClientCert == "" {
			settings.ClientCert, settings.ClientKey = agent.CertFile, agent.KeyFile
		}
	}
	// A name that the operator gave is for the address that the operator gave.
	settings.TLSServerName = cmp.Or(e.serverName, settings.TLSServerName)
	u, err := parseAddress(e.address, o.secureHTTP())
	if err != nil {
		return nil, err
	}
	httpClient, target, err := o.httpClient(u, settings)
	if err != nil {
		return nil, err
	}
	config := &api.Config{Address: target, Region: o.region(), HttpClient: httpClient}
	if o.HTTPAuth != "" {
		user, password, _ := strings.Cut(o.HTTPAuth, ":")
		config.HttpAuth = &api.HttpBasicAuth{Username: user, Password: password}
	}
	client, err := api.NewClient(config)
	u.User = nil
	return &httpRoute{api: client, address: u.String(), token: o.Token, timeout: o.RequestTimeout}, err
}

// httpClient returns a client for u, and the address to give it.
func (o *Caller) httpClient(u *url.URL, settings api.TLSConfig) (*http.Client, string, error) {
	transport := o.transport()
	target := u.String()
	if socket := u.Path; u.Scheme == "unix" {
		target = "http://localhost"
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return o.dial(ctx, "unix", socket)
		}
	}
	client := &http.Client{Transport: transport, CheckRedirect: refuseRedirect}
	if err := api.ConfigureTLS(client, &settings); err != nil {
		return nil, "", fmt.Errorf("TLS files: %w", err)
	}
	client.Transport = retryingTransport{transport}
	return client, target, nil
}

// transport never uses a proxy. The hooks inherit the agent's HTTP_PROXY, which
// is for artifact downloads, and the proxy would see the token.
func (o *Caller) transport() *http.Transport {
	return &http.Transport{
		// A dial goes on after its request has ended.
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, o.RequestTimeout)
			defer cancel()
			return o.dial(ctx, network, address)
		},
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12},
		MaxIdleConnsPerHost: maxRequests,
		IdleConnTimeout:     5 * time.Second,
	}
}

// refuseRedirect keeps the token from following a redirect to another host.
func refuseRedirect(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }

// meta is what a reply's headers say. The API library drops them from a 404,
// and from a reply that is streamed.
type meta struct {
	index     uint64
	nextToken string
}

type metaKey struct{}

// retryingTransport retries after 429 until the request's time is up, bounds
// error bodies, and hands the headers to whoever put a *meta in the context.
type retryingTransport struct{ next http.RoundTripper }

func (t retryingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		resp, err := t.next.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		if resp.StatusCode == http.StatusTooManyRequests && canRetry(req, pause) {
			_ = resp.Body.Close()
			if req, err = again(req, pause); err != nil {
				return nil, err
			}
			continue
		}
		if m, ok := req.Context().Value(metaKey{}).(*meta); ok {
			m.index, _ = strconv.ParseUint(resp.Header.Get("X-Nomad-Index"), 10, 64)
			m.nextToken = resp.Header.Get("X-Nomad-NextToken")
		}
		if resp.StatusCode != http.StatusOK {
			resp.Body = http.MaxBytesReader(nil, resp.Body, 4096)
		}
		return resp, nil
	}
}

func canRetry(req *http.Request, pause time.Duration) bool {
	deadline, ok := req.Context().Deadline()
	return ok && time.Until(deadline) > 2*pause && (req.Body == nil || req.GetBody != nil)
}

func again(req *http.Request, pause time.Duration) (*http.Request, error) {
	select {
	case <-time.After(pause):
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
	req = req.Clone(req.Context())
	var err error
	if req.GetBody != nil {
		req.Body, err = req.GetBody()
	}
	return req, err
}

// stream is read for a reply in JSON.
func (c *httpRoute) stream(ctx context.Context, path string, params url.Values, limit int64, decode func(*json.Decoder) error) (meta, error) {
	return c.read(ctx, path, params, limit, func(body io.Reader) error { return decode(json.NewDecoder(body)) })
}

// read makes one consistent read and lets consume have the reply.
func (c *httpRoute) read(ctx context.Context, path string, params url.Values, limit int64, consume func(io.Reader) error) (meta, error) {
	var m meta
	// RequestTimeout is for the first byte; a long reply has until the caller's deadline.
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, metaKey{}, &m), 6*c.timeout)
	defer cancel()
	silence := time.AfterFunc(c.timeout, cancel)
	body, err := c.api.Raw().Response(path+"?"+params.Encode(), (&api.QueryOptions{AuthToken: c.token}).WithContext(ctx))
	silence.Stop()
	if err != nil {
		return m, c.explain(err)
	}
	defer body.Close()
	if err := consume(io.LimitReader(body, limit)); err != nil {
		if ctx.Err() != nil {
			return m, c.explain(ctx.Err())
		}
		return m, errors.New("sent a reply that is not Nomad's, or is too large")
	}
	_, _ = io.CopyN(io.Discard, body, 512) // Reaching the end lets the connection be used again.
	return m, nil
}

func (c *httpRoute) get(ctx context.Context, path string, params url.Values, out any) (meta, error) {
	return c.stream(ctx, path, params, maxReplyBytes, func(d *json.Decoder) error { return d.Decode(out) })
}

func (c *httpRoute) write(ctx context.Context, namespace string, do func(*api.WriteOptions) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return c.explain(do((&api.WriteOptions{Namespace: namespace, AuthToken: c.token}).WithContext(ctx)))
}

func inNamespace(namespace string) url.Values {
	return url.Values{"namespace": {cmp.Or(namespace, defaultNamespace)}}
}

// parseAddress accepts a URL, or a bare host with or without a port.
func parseAddress(address string, secure bool) (*url.URL, error) {
	address = strings.TrimSpace(address)
	bare := !strings.Contains(address, "://")
	if bare && secure {
		address = "https://" + address
	} else if bare {
		address = "http://" + address
	}
	u, err := url.Parse(address)
	switch {
	case err != nil:
		// The library's message repeats the address, password and all.
		return nil, errors.New("the Nomad address is neither a URL nor HOST:PORT")
	case u.Scheme == "unix":
		return u, nil
	case strings.Contains(u.Path+u.RawQuery+u.Fragment, "@"):
		// The rest of a password that has such a character was read as the path.
		return nil, errors.New("the Nomad address has a password with /, ? or # in it; write those as %2F, %3F and %23")
	case u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, fmt.Errorf("the Nomad address %s is not an http, https or unix address", u.Redacted())
	case bare && u.Port() == "":
		u.Host = net.JoinHostPort(u.Hostname(), "4646")
	}
	return &url.URL{Scheme: u.Scheme, User: u.User, Host: u.Host}, nil
}
