package consul

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/statedoctor/statedoctor/internal/node"
)

// The ID of every service that Nomad registers for an allocation starts with
// taskServicePrefix and the allocation's ID.
const (
	taskServicePrefix = "_nomad-task-"
	allocIDLength     = 36
	// clientPrefix starts the ID of the agent's own service.
	clientPrefix = "_nomad-client-"
)

// Gather lists the services that belong to allocations. Nomad's own entries and
// other programs' are left out. It makes at most two requests.
// It sees only the agent's own namespace and default cluster.
func (c *Client) Gather(ctx context.Context) (*node.ConsulView, error) {
	q, cancel := c.query(ctx)
	defer cancel()
	services, err := c.api.Agent().ServicesWithFilterOpts("", q)
	if err != nil {
		return nil, c.explain(err)
	}
	view := &node.ConsulView{Namespace: c.namespace, MayHide: true}
	for id, service := range services {
		if rest, ok := strings.CutPrefix(id, taskServicePrefix); ok && len(rest) > allocIDLength && service != nil {
			view.Services = append(view.Services, node.ConsulService{
				ID: id, Name: service.Service, AllocID: rest[:allocIDLength], Sidecar: service.Kind == api.ServiceKindConnectProxy,
				Address: service.Address, Port: service.Port,
			})
		}
	}
	if len(view.Services) == 0 {
		// An agent's token, which alone has cause to see its entry, must see the allocations' too, or no deployment would get healthy.
		if slices.ContainsFunc(slices.Collect(maps.Keys(services)), func(id string) bool { return strings.HasPrefix(id, clientPrefix) }) {
			view.MayHide = false
			return view, nil
		}
		// Only an empty list raises the question whether the token sees anything.
		_, _, err = c.api.ACL().TokenReadSelf(q)
		reply, _ := errors.AsType[api.StatusError](err)
		view.MayHide = !strings.Contains(reply.Body, "ACL support disabled")
		return view, nil
	}

	checks, err := c.api.Agent().ChecksWithFilterOpts("", q)
	if err != nil {
		return nil, c.explain(err)
	}
	checksOf := map[string][]node.ConsulCheck{}
	for _, id := range slices.Sorted(maps.Keys(checks)) {
		if check := checks[id]; check != nil {
			checksOf[check.ServiceID] = append(checksOf[check.ServiceID], node.ConsulCheck{
				Name: check.Name, Status: node.CheckStatus(check.Status), Pushed: check.Type == "ttl",
				Lapsed: check.Type == "ttl" && check.Status == api.HealthCritical && strings.HasPrefix(check.Output, "TTL expired"),
			})
		}
	}
	for i := range view.Services {
		s := &view.Services[i]
		s.Checks = checksOf[s.ID]
		slices.SortStableFunc(s.Checks, func(a, b node.ConsulCheck) int { return cmp.Compare(a.Name, b.Name) })
	}
	slices.SortFunc(view.Services, func(a, b node.ConsulService) int { return cmp.Compare(a.ID, b.ID) })
	return view, nil
}

// Deregister removes a service with its checks. One that is already gone, as a
// sidecar is once its parent has gone, is no error. Consul must say so of that
// very service, and then no longer list it.
func (c *Client) Deregister(ctx context.Context, id string) error {
	q, cancel := c.query(ctx)
	defer cancel()
	refusal := c.api.Agent().ServiceDeregisterOpts(id, q)
	if refusal == nil {
		return nil
	}
	if !saysUnknown(refusal, id) {
		return c.explain(refusal)
	}
	services, err := c.api.Agent().ServicesWithFilterOpts("", q)
	if err != nil {
		return c.explain(err)
	}
	if _, listed := services[id]; listed {
		return c.explain(refusal)
	}
	return nil
}

// saysUnknown reports whether err is Consul's answer that it has no service with
// this ID. Releases differ in the status and the words, and Consul Enterprise
// puts a namespace before the ID:
//
//	404 Unknown service ID "web". Ensure that the service ID is passed, ...
//	500 Unknown service {"web" {}}
//	500 Service "web" does not exist
func saysUnknown(err error, id string) bool {
	reply, _ := errors.AsType[api.StatusError](err)
	if reply.Code != http.StatusNotFound && reply.Code != http.StatusInternalServerError {
		return false
	}
	match := unknownService.FindStringSubmatch(reply.Body)
	if match == nil {
		return false
	}
	named, err := strconv.Unquote(match[1] + match[2])
	return err == nil && (named == id || strings.HasSuffix(named, "/"+id))
}

const quoted = `\{?("(?:[^"\\]|\\.)*")`

var unknownService = regexp.MustCompile(`^(?:Unknown service (?:ID )?` + quoted + `|Service ` + quoted + `.* does not exist)`)
