// Package consul talks to the Consul agent that a Nomad client uses.
package consul

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster/httpapi"
	"github.com/statedoctor/statedoctor/internal/node"
)

// Options says how to reach Consul.
type Options struct {
	// Cluster is the name of one of the agent's consul blocks. If it is empty, that is the default one.
	Cluster string
	// Address, if set, is used in place of the agent's for the default cluster.
	Address string
	Agent   *agentconf.Config
	// Timeout bounds each call of a Client, if its context does not end first.
	Timeout time.Duration
	// Dial, if set, stands in for the network.
	Dial httpapi.Dial
}

// Client talks to the local Consul agent.
type Client struct {
	api           *api.Client
	address       httpapi.Address
	serverService string
	namespace     string
	timeout       time.Duration
}

// New returns a client set up as the Nomad agent's is: the CONSUL_* variables,
// with the agent's config laid over them. It makes no request.
//
// The client never uses HTTP_PROXY. The variable may be this shell's and not the
// agent's, and the proxy would see the agent's token.
func New(o Options) (*Client, error) {
	block, configured := o.Agent.ConsulCluster(o.Cluster)
	if !configured {
		return nil, fmt.Errorf("the agent's config has no Consul cluster named %q", o.Cluster)
	}
	config := o.fromEnvironment()
	if block.SSL != nil && *block.SSL {
		config.Scheme = "https"
	}
	address, err := o.address(block, config.Scheme)
	if err != nil {
		return nil, err
	}
	// As in the agent, ssl = true outranks an address that starts with http://.
	if config.Scheme == "https" && address.Socket == "" {
		address.URL.Scheme = "https"
	}
	config.Scheme, config.Address, config.PathPrefix = address.URL.Scheme, address.URL.Host, address.URL.Path
	config.Namespace = cmp.Or(block.Namespace, config.Namespace)
	if token := cmp.Or(block.Token, o.variable(api.HTTPTokenEnvName+"_"+block.Name)); token != "" {
		config.Token, config.TokenFile = token, ""
	}
	if auth := cmp.Or(block.Auth, o.variable(api.HTTPAuthEnvName)); auth != "" {
		user, password, _ := strings.Cut(auth, ":")
		config.HttpAuth = &api.HttpBasicAuth{Username: user, Password: password}
	}
	if block.Auth == "" && address.User != nil {
		password, _ := address.User.Password()
		config.HttpAuth = &api.HttpBasicAuth{Username: address.User.Username(), Password: password}
	}

	files := config.TLSConfig
	files.CAFile = cmp.Or(block.CAFile, files.CAFile)
	files.CertFile, files.KeyFile = cmp.Or(block.CertFile, files.CertFile), cmp.Or(block.KeyFile, files.KeyFile)
	if block.VerifySSL != nil {
		files.InsecureSkipVerify = !*block.VerifySSL
	}
	transport := address.Transport(o.Dial)
	if config.Scheme == "https" {
		if transport.TLSClientConfig, err = api.SetupTLSConfig(&files); err != nil {
			return nil, fmt.Errorf("the TLS files for Consul: %w", err)
		}
	}
	config.HttpClient = &http.Client{Transport: httpapi.Limited{Next: transport}, CheckRedirect: httpapi.RefuseRedirect}
	client, err := api.NewClient(config)
	if err != nil {
		return nil, fmt.Errorf("the settings for Consul: %w", err)
	}
	return &Client{api: client, address: address, namespace: config.Namespace, serverService: cmp.Or(block.ServerService, "nomad"), timeout: o.Timeout}, nil
}

// address takes the first that is set of the flag, the config and the variable.
func (o Options) address(block agentconf.Consul, scheme string) (httpapi.Address, error) {
	setting, value := api.HTTPAddrEnvName, cmp.Or(o.variable(api.HTTPAddrEnvName), "127.0.0.1:8500")
	switch problem := o.Agent.Problem(block.AddressSetting()); {
	case o.Address != "" && block.Name == node.DefaultConsul:
		setting, value = "--consul-address", o.Address
	case problem != nil:
		// Whatever has the default address is not meant to get the token.
		return httpapi.Address{}, problem
	case block.Address != "":
		setting, value = "the agent's "+block.AddressSetting(), block.Address
	}
	address, err := httpapi.Parse(value, scheme)
	if err != nil {
		return address, fmt.Errorf("%s %w", setting, err)
	}
	return address, nil
}

// query starts one call's time.
func (c *Client) query(ctx context.Context) (*api.QueryOptions, context.CancelFunc) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	return new(api.QueryOptions).WithContext(ctx), cancel
}

// explain repeats nothing of a reply: Consul's refusals can name the token.
func (c *Client) explain(err error) error {
	reply, replied := errors.AsType[api.StatusError](err)
	_, failed := errors.AsType[*url.Error](err)
	switch {
	case replied && reply.Code == http.StatusForbidden:
		err = errors.New("answered 403: the token is missing, unknown or lacks a permission")
	case replied:
		err = fmt.Errorf("answered %d", reply.Code)
	case failed || httpapi.IsLate(err):
		err = httpapi.Explain(err)
	default:
		err = errors.New("answered with something that is not Consul's reply")
	}
	return fmt.Errorf("the Consul agent at %s %w", c.address, err)
}
