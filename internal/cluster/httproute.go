package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strconv"

	"github.com/hashicorp/nomad/api"
)

// withToken returns the same API with another credential.
func (c *httpRoute) withToken(token string) *httpRoute {
	other := *c
	other.token = token
	return &other
}

func get[T any](ctx context.Context, c *httpRoute, path string, params url.Values) (T, error) {
	var reply T
	_, err := c.get(ctx, path, params, &reply)
	return reply, err
}

func getPage[T any](ctx context.Context, c *httpRoute, path string, params url.Values, next string) ([]T, string, error) {
	params.Set("per_page", strconv.Itoa(pageSize))
	if next != "" {
		params.Set("next_token", next)
	}
	var page []T
	m, err := c.get(ctx, path, params, &page)
	return page, m.nextToken, err
}

func (c *httpRoute) leader(ctx context.Context, stale bool) (string, error) {
	params := url.Values{}
	if stale {
		params.Set("stale", "")
	}
	return get[string](ctx, c, "/v1/status/leader", params)
}

func (c *httpRoute) members(ctx context.Context) (wireMembers, error) {
	return get[wireMembers](ctx, c, "/v1/agent/members", nil)
}

func (c *httpRoute) raftPeers(ctx context.Context) ([]string, error) {
	return get[[]string](ctx, c, "/v1/status/peers", nil)
}

func (c *httpRoute) node(ctx context.Context, id string) (*wireNode, error) {
	w, err := get[wireNode](ctx, c, "/v1/node/"+url.PathEscape(id), nil)
	if notFound(err, "node") {
		return nil, nil
	}
	return &w, err
}

func (c *httpRoute) nodes(ctx context.Context, next string) ([]wireNodeStub, string, error) {
	return getPage[wireNodeStub](ctx, c, "/v1/nodes", url.Values{}, next)
}

func (c *httpRoute) stats(ctx context.Context, nodeID string) error {
	_, err := get[*struct{}](ctx, c, "/v1/client/stats", url.Values{"node_id": {nodeID}})
	return err
}

func (c *httpRoute) nodeAllocs(ctx context.Context, nodeID string, visit func(*wireAlloc)) (uint64, error) {
	m, err := c.stream(ctx, "/v1/node/"+url.PathEscape(nodeID)+"/allocations", nil, maxListBytes, func(d *json.Decoder) error {
		if open, err := d.Token(); err != nil || open == nil {
			return err
		}
		for d.More() {
			var w wireAlloc
			var sent json.RawMessage
			if err := d.Decode(&sent); err != nil {
				return err
			}
			if err := json.Unmarshal(sent, &w); err != nil {
				return err
			}
			w.keepSent(sent)
			visit(&w)
		}
		_, err := d.Token()
		return err
	})
	return m.index, err
}

func (c *httpRoute) alloc(ctx context.Context, id string) (allocReply, error) {
	var raw json.RawMessage
	m, err := c.get(ctx, "/v1/allocation/"+url.PathEscape(id), nil, &raw)
	var w wireAlloc
	switch {
	case notFound(err, "alloc"):
		return allocReply{Index: m.index}, nil
	case replied(err, http.StatusInternalServerError, "Unknown allocation"):
		return allocReply{}, errHidden
	case err != nil:
		return allocReply{}, err
	case json.Unmarshal(raw, &w) != nil || w.ID != id:
		return allocReply{}, errOtherAlloc
	}
	w.keepSent(raw)
	return allocReply{Alloc: &w, Index: m.index, json: raw}, nil
}

var errOtherAlloc = errors.New("sent something other than the allocation asked for")

func (c *httpRoute) allocsIndex(ctx context.Context) (uint64, error) {
	var first json.RawMessage
	m, err := c.get(ctx, "/v1/allocations", url.Values{"namespace": {"*"}, "per_page": {"1"}}, &first)
	if isDenied(err) || err == nil && m.index <= 1 {
		reply, err := c.alloc(ctx, noSuchID)
		return reply.Index, err
	}
	return m.index, err
}

func (c *httpRoute) job(ctx context.Context, namespace, id string) (*wireJob, error) {
	w, err := get[wireJob](ctx, c, "/v1/job/"+url.PathEscape(id), inNamespace(namespace))
	if notFound(err, "job") {
		return nil, nil
	}
	return &w, err
}

func (c *httpRoute) jobAllocs(ctx context.Context, namespace, id string) ([]wireAlloc, error) {
	return get[[]wireAlloc](ctx, c, "/v1/job/"+url.PathEscape(id)+"/allocations", inNamespace(namespace))
}

func (c *httpRoute) evaluateJob(ctx context.Context, namespace, id string, force bool) error {
	return c.write(ctx, namespace, func(w *api.WriteOptions) error {
		_, _, err := c.api.Jobs().EvaluateWithOpts(id, api.EvalOptions{ForceReschedule: force}, w)
		return err
	})
}

func (c *httpRoute) collectGarbage(ctx context.Context) error {
	return c.write(ctx, "", func(w *api.WriteOptions) error {
		_, err := c.api.Raw().Write("/v1/system/gc", struct{}{}, nil, w)
		return err
	})
}

func (c *httpRoute) serviceNames(ctx context.Context, namespace string) ([]wireNames, error) {
	return get[[]wireNames](ctx, c, "/v1/services", inNamespace(namespace))
}

func (c *httpRoute) service(ctx context.Context, namespace, name, nodeID, next string) ([]wireRegistration, string, error) {
	params := inNamespace(namespace)
	params.Set("filter", onNode(nodeID))
	return getPage[wireRegistration](ctx, c, "/v1/service/"+url.PathEscape(name), params, next)
}

func (c *httpRoute) allocServices(ctx context.Context, namespace, allocID string) ([]wireRegistration, error) {
	return get[[]wireRegistration](ctx, c, "/v1/allocation/"+url.PathEscape(allocID)+"/services", inNamespace(namespace))
}

func (c *httpRoute) deleteService(ctx context.Context, namespace, name, id string) error {
	return c.write(ctx, namespace, func(w *api.WriteOptions) error {
		_, err := c.api.Raw().Delete("/v1/service/"+url.PathEscape(name)+"/"+url.PathEscape(id), nil, w)
		return err
	})
}
