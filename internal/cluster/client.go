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

const (
	// maxRequests bounds the requests in flight. Nomad allows an address 100 connections.
	maxRequests = 8
	// maxReplyBytes bounds a reply that is decoded whole.
	maxReplyBytes = 64 << 20
	// maxListBytes bounds a node's allocation list, which is decoded one entry at a time.
	maxListBytes = 2 << 30
	pageSize     = 500
	maxPages     = 1000
)

// Client talks to one Nomad HTTP API.
type Client struct {
	api      *api.Client
	address  string
	token    string
	patience time.Duration
}

func (o *Options) newClient(e endpoint) (*Client, error) {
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
	u, err := parseAddress(e.address, agent.HTTP || settings.CACert != "" || settings.CAPath != "" || settings.ClientCert != "")
	if err != nil {
		return nil, err
	}
	httpClient, target, err := o.httpClient(u, settings)
	if err != nil {
		return nil, err
	}
	config := &api.Config{Address: target, Region: o.region(), SecretID: o.Token, HttpClient: httpClient}
	if o.HTTPAuth != "" {
		user, password, _ := strings.Cut(o.HTTPAuth, ":")
		config.HttpAuth = &api.HttpBasicAuth{Username: user, Password: password}
	}
	client, err := api.NewClient(config)
	u.User = nil
	return &Client{api: client, address: u.String(), token: o.Token, patience: o.Patience}, err
}

// httpClient returns a client for u, and the address to give it.
func (o *Options) httpClient(u *url.URL, settings api.TLSConfig) (*http.Client, string, error) {
	transport := o.transport()
	target := u.String()
	if socket := u.Path; u.Scheme == "unix" {
		target, transport.Proxy = "http://localhost", nil
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return o.dial(ctx, "unix", socket)
		}
	}
	client := &http.Client{Transport: transport, CheckRedirect: refuseRedirect}
	if err := api.ConfigureTLS(client, &settings); err != nil {
		return nil, "", fmt.Errorf("TLS files: %w", err)
	}
	client.Transport = patientTransport{transport}
	return client, target, nil
}

func (o *Options) transport() *http.Transport {
	t := &http.Transport{
		DialContext:         o.dial,
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12},
		MaxIdleConnsPerHost: maxRequests,
		IdleConnTimeout:     5 * time.Second,
	}
	if o.Dial == nil {
		t.Proxy = http.ProxyFromEnvironment
	}
	return t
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

// patientTransport retries after 429 until the request's time is up, bounds
// error bodies, and hands the headers to whoever put a *meta in the context.
type patientTransport struct{ next http.RoundTripper }

func (t patientTransport) RoundTrip(req *http.Request) (*http.Response, error) {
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

// stream makes one consistent read and lets decode consume the reply.
func (c *Client) stream(ctx context.Context, path string, params url.Values, limit int64, decode func(*json.Decoder) error) (meta, error) {
	var m meta
	// Patience is for the first byte; a long reply has until the caller's deadline.
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, metaKey{}, &m), 6*c.patience)
	defer cancel()
	silence := time.AfterFunc(c.patience, cancel)
	body, err := c.api.Raw().Response(path+"?"+params.Encode(), new(api.QueryOptions).WithContext(ctx))
	silence.Stop()
	if err != nil {
		return m, c.explain(err)
	}
	defer body.Close()
	if err := decode(json.NewDecoder(io.LimitReader(body, limit))); err != nil {
		if ctx.Err() != nil {
			return m, c.explain(ctx.Err())
		}
		return m, errors.New("sent a reply that is not Nomad's, or is too large")
	}
	_, _ = io.CopyN(io.Discard, body, 512) // Reaching the end lets the connection be used again.
	return m, nil
}

func (c *Client) get(ctx context.Context, path string, params url.Values, out any) (meta, error) {
	return c.stream(ctx, path, params, maxReplyBytes, func(d *json.Decoder) error { return d.Decode(out) })
}

// list reads every page of a list.
func list[T any](ctx context.Context, c *Client, path string, params url.Values) ([]T, error) {
	var all []T
	params.Set("per_page", strconv.Itoa(pageSize))
	for range maxPages {
		var page []T
		m, err := c.get(ctx, path, params, &page)
		if err != nil {
			return nil, err
		}
		if all = append(all, page...); m.nextToken == "" {
			return all, nil
		}
		if m.nextToken == params.Get("next_token") {
			break
		}
		params.Set("next_token", m.nextToken)
	}
	return nil, errors.New("sent a list that does not end")
}

func inNamespace(namespace string) url.Values {
	return url.Values{"namespace": {cmp.Or(namespace, "default")}}
}
