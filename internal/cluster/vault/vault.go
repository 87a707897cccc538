// Package vault asks a Vault cluster whether a task could log in, which takes no token, and whether
// a task could read a secret again, with the task's own token. It never uses the agent's.
package vault

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster/httpapi"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Options says how to reach Vault.
type Options struct {
	Agent *agentconf.Config
	// Timeout bounds one Ask. A Vault that accepts no connection for that long is down.
	Timeout time.Duration
	// Dial, if set, stands in for the network.
	Dial httpapi.Dial
}

// Ask returns the state of the cluster that the agent's config has under that name.
func Ask(ctx context.Context, o Options, cluster string) node.Health {
	v := node.Health{Cluster: cmp.Or(cluster, node.DefaultVault)}
	c, _, err := open(o, v.Cluster)
	if c != nil {
		v.Address = c.address.String()
	}
	if err != nil {
		v.Problem = err.Error()
	} else if v.State, err = c.state(ctx, o.Timeout); err != nil {
		v.Problem = fmt.Sprintf("Vault at %s %v", c.address, err)
	}
	return v
}

// open returns a client for a cluster, and its settings. With an error, a client has only its address.
func open(o Options, cluster string) (*client, agentconf.Vault, error) {
	block, enabled := o.Agent.Vault(cluster)
	if !enabled {
		return nil, block, fmt.Errorf("the agent's config enables no Vault cluster named %q", cluster)
	}
	// The agent's Vault library prefers this variable to the config.
	address, err := httpapi.Parse(cmp.Or(os.Getenv("VAULT_AGENT_ADDR"), block.Address), "https")
	if err != nil {
		return nil, block, errors.New("Vault's address " + err.Error()) //nolint:staticcheck // Vault is a name.
	}
	c, err := newClient(address, block, o.Dial)
	if err != nil {
		return &client{address: address}, block, fmt.Errorf("the TLS files for Vault: %w", err)
	}
	return c, block, nil
}

type client struct {
	http    *http.Client
	address httpapi.Address
	// header is nil for the endpoints that take no token, which are served only in the root namespace.
	header http.Header
}

// newClient lays the agent's config over the VAULT_* variables, as the agent does.
func newClient(address httpapi.Address, block agentconf.Vault, dial httpapi.Dial) (*client, error) {
	transport := address.Transport(dial)
	transport.TLSClientConfig, transport.DisableKeepAlives = &tls.Config{MinVersion: tls.VersionTLS12}, true
	if dial == nil && address.Socket == "" {
		transport.Proxy = proxy
	}
	c := &client{http: &http.Client{Transport: transport}, address: address}

	skipVerify, _ := strconv.ParseBool(os.Getenv("VAULT_SKIP_VERIFY"))
	files := api.TLSConfig{
		CACert: block.CAFile, CAPath: block.CAPath, ClientCert: block.CertFile, ClientKey: block.KeyFile,
		TLSServerName: cmp.Or(block.ServerName, os.Getenv("VAULT_TLS_SERVER_NAME")),
		Insecure:      skipVerify || block.SkipVerify != nil && *block.SkipVerify,
	}
	if files.CACert == "" && files.CAPath == "" {
		files.CACert, files.CAPath, files.CACertPEM = os.Getenv("VAULT_CACERT"), os.Getenv("VAULT_CAPATH"), []byte(os.Getenv("VAULT_CACERT_BYTES"))
	}
	if files.ClientCert == "" && files.ClientKey == "" {
		files.ClientCert, files.ClientKey = os.Getenv("VAULT_CLIENT_CERT"), os.Getenv("VAULT_CLIENT_KEY")
	}
	if err := api.ConfigureTLS(c.http, &files); err != nil {
		return nil, err
	}
	c.http.Transport = httpapi.Limited{Next: transport}
	return c, nil
}

// proxy picks the path that the agent's login will take.
func proxy(req *http.Request) (*url.URL, error) {
	setting := cmp.Or(os.Getenv("VAULT_PROXY_ADDR"), os.Getenv("VAULT_HTTP_PROXY"))
	if setting == "" {
		return http.ProxyFromEnvironment(req)
	}
	u, err := url.Parse(setting)
	if err != nil {
		return nil, errors.New("VAULT_PROXY_ADDR or VAULT_HTTP_PROXY is not a URL")
	}
	return u, nil
}

// Vault's own statuses for sys/health.
const (
	statusDRSecondary = 472
	statusCutOff      = 474
	statusRemoved     = 530
)

// state returns an error, which reads on from an address, with every state but HealthReady.
func (c *client) state(outer context.Context, timeout time.Duration) (node.HealthState, error) {
	probe, ctx, cancel := c.address.Probe(outer, timeout)
	defer cancel()
	var health struct {
		Initialized *bool `json:"initialized"`
		Sealed      bool  `json:"sealed"`
		Standby     bool  `json:"standby"`
		// Connected is a standby's word on its link to the active node, from Vault 1.19.
		Connected *bool `json:"ha_connection_healthy"`
	}
	status, err := c.get(ctx, "sys/health", "standbyok=true&perfstandbyok=true", &health)
	switch {
	case err != nil:
		return stateAfter(probe, err), httpapi.Explain(err)
	case health.Initialized == nil && httpapi.IsGatewayError(status):
		return node.HealthDown, fmt.Errorf("answered %d", status)
	case health.Initialized == nil:
		return node.HealthUnknown, fmt.Errorf("answered %d with something that is not Vault's reply", status)
	case !*health.Initialized:
		return node.HealthSealed, errors.New("is not initialized")
	case health.Sealed:
		return node.HealthSealed, errors.New("is sealed")
	case status == statusDRSecondary:
		return node.HealthDown, errors.New("is a disaster recovery secondary, which takes no logins")
	case status == statusCutOff || status == statusRemoved || health.Standby && health.Connected != nil && !*health.Connected:
		return node.HealthDown, errors.New("is a standby that cannot reach the active node")
	case !health.Standby || health.Connected != nil:
		return node.HealthReady, nil
	}

	// A standby passes a login on, so it is as good as the active node if it knows one.
	var leader struct {
		Address *string `json:"leader_address"`
	}
	switch status, err := c.get(ctx, "sys/leader", "", &leader); {
	case err != nil:
		return stateAfter(probe, err), httpapi.Explain(err)
	case leader.Address == nil:
		return node.HealthUnknown, fmt.Errorf("is a standby, and answered %d when asked for the active node", status)
	case *leader.Address == "":
		// With redact_addresses it never does.
		return node.HealthUnknown, errors.New("is a standby, and does not name the active node")
	}
	return node.HealthReady, nil
}

// get leaves out as it is if the reply is not JSON.
func (c *client) get(ctx context.Context, path, query string, out any) (status int, err error) {
	u := c.address.URL.JoinPath("v1", path)
	u.User, u.RawQuery = c.address.User, query
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, u.String(), nil)
	if err != nil {
		return 0, err
	}
	maps.Copy(req.Header, c.header)
	resp, err := c.http.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	_ = json.Unmarshal(body, out)
	return resp.StatusCode, err
}

// stateAfter says what a request with no reply shows.
func stateAfter(probe *httpapi.Probe, err error) node.HealthState {
	if probe.ShowsDown(err) {
		return node.HealthDown
	}
	return node.HealthUnknown
}
