package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// services finds this node's registrations. Nomad has no index by node, so it
// takes one filtered request for each service name.
func (g *gathering) services(ctx context.Context) error {
	var visible []api.ServiceRegistrationListStub
	_, err := g.get(ctx, "/v1/services", inNamespace("*"), &visible)
	if replied(err, http.StatusNotFound, "") && Before(g.view.ServerVersion, "1.3.0") {
		return nil // No such catalog yet.
	}
	if err != nil && !replied(err, http.StatusForbidden, "") {
		return err
	}
	namespaces := map[string]bool{}
	for _, stub := range visible {
		namespaces[stub.Namespace] = true
	}
	// Asked by name, a namespace that the token cannot see gives an error
	// instead of an empty list.
	for _, namespace := range g.Namespaces {
		namespaces[namespace] = true
	}
	for _, a := range g.view.Allocs {
		namespaces[a.Namespace] = true
	}
	for _, namespace := range slices.Sorted(maps.Keys(namespaces)) {
		if failed := g.servicesIn(ctx, namespace); failed != nil {
			err = fmt.Errorf("%w, for namespace %s", failed, namespace)
			continue
		}
		g.view.ServiceNamespaces = append(g.view.ServiceNamespaces, namespace)
	}
	slices.SortFunc(g.view.Services, func(a, b Registration) int { return cmp.Compare(a.ID, b.ID) })
	return err
}

func (g *gathering) servicesIn(ctx context.Context, namespace string) error {
	var stubs []api.ServiceRegistrationListStub
	if _, err := g.get(ctx, "/v1/services", inNamespace(namespace), &stubs); err != nil {
		return err
	}
	var names []string
	for _, stub := range stubs {
		for _, service := range stub.Services {
			names = append(names, service.ServiceName)
		}
	}
	return each(ctx, names, func(ctx context.Context, name string) error {
		params := inNamespace(namespace)
		params.Set("filter", "NodeID == "+strconv.Quote(g.NodeID))
		found, err := list[api.ServiceRegistration](ctx, g.Client, "/v1/service/"+url.PathEscape(name), params)
		g.mu.Lock()
		defer g.mu.Unlock()
		for _, r := range found {
			if r.NodeID == g.NodeID {
				g.view.Services = append(g.view.Services, Registration{
					ID: r.ID, Name: r.ServiceName, Namespace: r.Namespace,
					AllocID: r.AllocID, JobID: r.JobID, Address: r.Address, Port: r.Port,
				})
			}
		}
		return err
	})
}

// Deletable reports whether the API can name the registration. It cannot if
// the ID has a slash, escaped or not.
func (r Registration) Deletable() bool { return !strings.Contains(r.ID+r.Name, "/") }

// DeleteService removes a registration. One that is already gone is no error.
func (c *Client) DeleteService(ctx context.Context, r Registration) error {
	return c.write(ctx, r.Namespace, func(w *api.WriteOptions) error {
		_, err := c.api.Raw().Delete("/v1/service/"+url.PathEscape(r.Name)+"/"+url.PathEscape(r.ID), nil, w)
		if err != nil && strings.Contains(err.Error(), "service registration not found") {
			return nil
		}
		return err
	})
}

func (c *Client) write(ctx context.Context, namespace string, do func(*api.WriteOptions) error) error {
	ctx, cancel := context.WithTimeout(ctx, c.patience)
	defer cancel()
	if err := do((&api.WriteOptions{Namespace: namespace}).WithContext(ctx)); err != nil {
		return fmt.Errorf("the server %w", c.explain(err))
	}
	return nil
}
