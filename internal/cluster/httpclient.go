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

	"github.com/statedoctor/statedoctor/internal/cluster/httpapi"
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
	host    string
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
	a, err := o.nomadAddress(e.address)
	if err != nil {
		return nil, err
	}
	httpClient, err := o.httpClient(a, settings)
	if err != nil {
		return nil, err
	}
	target := a.URL
	target.User = a.User
	config := &api.Config{Address: target.String(), Region: o.region(), HttpClient: httpClient}
	if o.HTTPAuth != "" {
		user, password, _ := strings.Cut(o.HTTPAuth, ":")
		config.HttpAuth = &api.HttpBasicAuth{Username: user, Password: password}
	}
	client, err := api.NewClient(config)
	return &httpRoute{api: client, address: a.String(), host: a.URL.Host, token: o.Token, timeout: o.RequestTimeout}, err
}

// httpClient never uses a proxy. The hooks inherit the agent's HTTP_PROXY, which
// is for artifact downloads, and the proxy would see the token.
func (o *Caller) httpClient(a httpapi.Address, settings api.TLSConfig) (*http.Client, error) {
	// A dial goes on after its request has ended.
	transport := a.Transport(func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, o.RequestTimeout)
		defer cancel()
		return o.dial(ctx, network, address)
	})
	transport.TLSClientConfig, transport.MaxIdleConnsPerHost = &tls.Config{MinVersion: tls.VersionTLS12}, maxRequests
	client := &http.Client{Transport: transport, CheckRedirect: httpapi.RefuseRedirect}
	if err := api.ConfigureTLS(client, &settings); err != nil {
		return nil, fmt.Errorf("TLS files: %w", err)
	}
	client.Transport = retryingTransport{transport}
	return client, nil
}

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

// nomadAddress gives a bare host Nomad's port. It drops a path, as in an address that was copied from the web UI.
func (o *Caller) nomadAddress(address string) (httpapi.Address, error) {
	scheme := "http"
	if o.secureHTTP() {
		scheme = "https"
	}
	a, err := httpapi.Parse(address, scheme)
	switch {
	case err != nil:
		return a, fmt.Errorf("the Nomad address %w", err)
	case a.URL.Hostname() == "":
		return a, errors.New("the Nomad address has no host")
	case !strings.Contains(address, "://") && a.URL.Port() == "":
		a.URL.Host = net.JoinHostPort(a.URL.Hostname(), "4646")
	}
	a.URL.Path = ""
	return a, nil
}
