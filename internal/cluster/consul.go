package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	consul "github.com/hashicorp/consul/api"
)

// taskServicePrefix starts the ID of every service that Nomad registers for an
// allocation; the allocation's ID follows.
const taskServicePrefix = "_nomad-task-"

// ConsulView is what the local Consul agent holds for Nomad allocations.
type ConsulView struct {
	Services []ConsulService `json:"services,omitempty"`
	// MayHide says that ACLs may have kept services out of the list.
	MayHide bool `json:"may_hide,omitempty"`
}

// ConsulService is one allocation's service, or its sidecar proxy.
type ConsulService struct {
	ID      string        `json:"id"`
	Name    string        `json:"name"`
	AllocID string        `json:"alloc_id"`
	Sidecar bool          `json:"sidecar,omitempty"`
	Checks  []ConsulCheck `json:"checks,omitempty"`
}

// ConsulCheck is a check without its output, which can hold secrets.
type ConsulCheck struct {
	Name   string `json:"name"`
	Status string `json:"status"`
	// Pushed says that Nomad runs it and tells Consul, so it lapses while the agent is down.
	Pushed bool `json:"pushed,omitempty"`
}

// Consul talks to the local Consul agent.
type Consul struct {
	api      *consul.Client
	address  string
	patience time.Duration
}

// Consul returns a client set up as the Nomad agent's is: the CONSUL_*
// variables, with the agent's config laid over them, and the flag over both.
func (o *Options) Consul() (*Consul, error) {
	config, block := consul.DefaultConfig(), o.Agent.Consul
	config.Address = strings.TrimSuffix(cmp.Or(o.ConsulAddress, block.Address, os.Getenv(consul.HTTPAddrEnvName), "127.0.0.1:8500"), "/")
	if block.Token != "" {
		config.Token, config.TokenFile = block.Token, ""
	}
	if block.Auth != "" {
		user, password, _ := strings.Cut(block.Auth, ":")
		config.HttpAuth = &consul.HttpBasicAuth{Username: user, Password: password}
	}
	if block.SSL != nil && *block.SSL {
		config.Scheme = "https"
	}
	settings := &config.TLSConfig
	settings.CAFile = cmp.Or(block.CAFile, settings.CAFile)
	settings.CertFile, settings.KeyFile = cmp.Or(block.CertFile, settings.CertFile), cmp.Or(block.KeyFile, settings.KeyFile)
	if block.VerifySSL != nil {
		settings.InsecureSkipVerify = !*block.VerifySSL
	}
	transport := o.transport()
	transport.TLSClientConfig = nil
	httpClient, err := consul.NewHttpClient(transport, *settings)
	if err != nil {
		return nil, fmt.Errorf("the TLS files for Consul: %w", err)
	}
	httpClient.CheckRedirect = refuseRedirect
	config.HttpClient = httpClient
	client, err := consul.NewClient(config)
	if err != nil {
		return nil, fmt.Errorf("the settings for Consul: %w", err)
	}
	address := config.Address[strings.LastIndex(config.Address, "@")+1:]
	return &Consul{api: client, address: address, patience: o.Patience}, nil
}

// Gather lists the services that belong to allocations. Nomad's own entries and
// other programs' are left out.
func (c *Consul) Gather(ctx context.Context) (*ConsulView, error) {
	ctx, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	q := new(consul.QueryOptions).WithContext(ctx)
	services, err := c.api.Agent().ServicesWithFilterOpts("", q)
	if err != nil {
		return nil, c.explain(err)
	}
	checks, err := c.api.Agent().ChecksWithFilterOpts("", q)
	if err != nil {
		return nil, c.explain(err)
	}
	checksOf := map[string][]ConsulCheck{}
	for _, check := range checks {
		checksOf[check.ServiceID] = append(checksOf[check.ServiceID], ConsulCheck{Name: check.Name, Status: check.Status, Pushed: check.Type == "ttl"})
	}
	view := &ConsulView{}
	for id, service := range services {
		if rest, ok := strings.CutPrefix(id, taskServicePrefix); ok && len(rest) > 36 {
			slices.SortFunc(checksOf[id], func(a, b ConsulCheck) int { return cmp.Compare(a.Name, b.Name) })
			view.Services = append(view.Services, ConsulService{
				ID: id, Name: service.Service, AllocID: rest[:36],
				Sidecar: service.Kind == consul.ServiceKindConnectProxy, Checks: checksOf[id],
			})
		}
	}
	slices.SortFunc(view.Services, func(a, b ConsulService) int { return cmp.Compare(a.ID, b.ID) })
	_, _, err = c.api.ACL().TokenReadSelf(q)
	view.MayHide = err == nil || !strings.Contains(err.Error(), "ACL support disabled")
	return view, nil
}

// Deregister removes a service with its checks. One that is already gone, as a
// sidecar is once its parent has gone, is no error.
func (c *Consul) Deregister(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	err := c.api.Agent().ServiceDeregisterOpts(id, new(consul.QueryOptions).WithContext(ctx))
	if err == nil || strings.Contains(err.Error(), "Unknown service") || strings.Contains(err.Error(), "does not exist") {
		return nil
	}
	return c.explain(err)
}

func (c *Consul) explain(err error) error {
	if reply, ok := errors.AsType[consul.StatusError](err); ok {
		// Consul's refusals can name the token.
		err = &replyError{status: reply.Code}
	} else if _, ok := errors.AsType[*url.Error](err); ok {
		err = explainTransport(err)
	} else {
		err = &replyError{status: http.StatusOK, body: "with something that is not Consul's reply"}
	}
	return fmt.Errorf("the Consul agent at %s %w", c.address, err)
}

// discover returns the RPC addresses of the servers that Consul lists.
func (o *Options) discover(ctx context.Context) []string {
	c, err := o.Consul()
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, o.Patience)
	defer cancel()
	q := (&consul.QueryOptions{AllowStale: true}).WithContext(ctx)
	entries, _, _ := c.api.Catalog().Service(cmp.Or(o.Agent.Consul.ServerService, "nomad"), "rpc", q)
	var addrs []string
	for _, e := range entries {
		addrs = append(addrs, net.JoinHostPort(cmp.Or(e.ServiceAddress, e.Address), strconv.Itoa(e.ServicePort)))
	}
	return addrs
}
