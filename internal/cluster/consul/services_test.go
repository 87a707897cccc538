package consul

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/memnet"
)

func serve(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	setEnv(t, nil)
	network := memnet.Serve("127.0.0.1:8500", handler)
	t.Cleanup(network.Close)
	c, err := New(Options{Agent: &agentconf.Config{}, Timeout: time.Hour, Dial: network.Dial})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestDeregisterBelievesOnlyConsulsWordOnThatService(t *testing.T) {
	const unknown = `Unknown service ID "web". Ensure that the service ID is passed, not the service name.`
	for name, c := range map[string]struct {
		status     int
		body, list string
		gone       bool
	}{
		"removed":             {200, "", "", true},
		"a new Consul":        {404, unknown, "{}", true},
		"with a namespace":    {404, strings.Replace(unknown, "web", "default/default/web", 1), "{}", true},
		"other words":         {500, `Service {"web" {}} does not exist`, "{}", true},
		"Consul 1.7, ACLs":    {500, `Unknown service {"web" {}}`, "{}", true},
		"an older Consul":     {500, `Service "web" does not exist`, "{}", true},
		"an unknown token":    {403, "token does not exist: ACL not found", "{}", false},
		"an unknown policy":   {500, `policy "web" does not exist`, "{}", false},
		"a missing namespace": {404, `Namespace "web" does not exist`, "{}", false},
		"another service":     {404, strings.Replace(unknown, "web", "web-sidecar-proxy", 1), "{}", false},
		"a proxy's 404":       {404, "the page /v1/agent/service/deregister/web does not exist", "{}", false},
		"still listed":        {404, unknown, `{"web": {}}`, false},
		"no list":             {404, unknown, "", false},
	} {
		client := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut {
				http.Error(w, c.body, c.status)
			} else {
				fmt.Fprint(w, c.list)
			}
		})
		if err := client.Deregister(t.Context(), "web"); (err == nil) != c.gone {
			t.Errorf("%s: got %v, want gone = %t", name, err, c.gone)
		}
	}
}

func TestGatherAsksOnlyWhatItNeeds(t *testing.T) {
	for name, c := range map[string]struct {
		services, self, second string
		mayHide                bool
	}{
		"a service of Nomad's": {`{"` + id + `": {}, "` + id + `2": null}`, "", "/v1/agent/checks", true},
		"none, and no ACLs":    {`{"postgres": {}}`, "ACL support disabled", "/v1/acl/token/self", false},
		"only the agent's own": {`{"_nomad-client-x": {}}`, "ACL not found", "", false},
		"none, and ACLs":       {`{}`, "ACL not found", "/v1/acl/token/self", true},
	} {
		var asked []string
		view, err := serve(t, func(w http.ResponseWriter, r *http.Request) {
			switch asked = append(asked, r.URL.Path); r.URL.Path {
			case "/v1/agent/services":
				fmt.Fprint(w, c.services)
			case "/v1/agent/checks":
				fmt.Fprint(w, `{"c": null}`)
			default:
				http.Error(w, c.self, http.StatusUnauthorized)
			}
		}).Gather(t.Context())
		if err != nil || view.MayHide != c.mayHide || !slices.Equal(asked, strings.Fields("/v1/agent/services "+c.second)) {
			t.Errorf("%s: got %+v, %v after asking %v", name, view, err, asked)
		}
	}
}

func TestAHungConsulEndsWithTheContext(t *testing.T) {
	for name, call := range map[string]func(*Client, context.Context) error{
		"Gather":     func(c *Client, ctx context.Context) error { _, err := c.Gather(ctx); return err },
		"Servers":    func(c *Client, ctx context.Context) error { _, err := c.Servers(ctx, ""); return err },
		"Deregister": func(c *Client, ctx context.Context) error { return c.Deregister(ctx, "web") },
	} {
		ctx, cancel := context.WithCancel(t.Context())
		client := serve(t, func(_ http.ResponseWriter, r *http.Request) {
			cancel()
			<-r.Context().Done()
		})
		if err := call(client, ctx); err == nil || !strings.Contains(err.Error(), "does not answer in time") {
			t.Errorf("%s: got %v", name, err)
		}
		cancel()
	}
}

func TestOnlyAnExpiredTTLHasLapsed(t *testing.T) {
	view, err := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/agent/services" {
			fmt.Fprintf(w, `{%q: {"Address": "192.0.2.11", "Port": 80}}`, id)
			return
		}
		fmt.Fprintf(w, `{"a": {"ServiceID": %[1]q, "Name": "a", "Type": "ttl", "Status": "critical", "Output": "TTL expired (last output before timeout follows): ok"},
			"b": {"ServiceID": %[1]q, "Name": "b", "Type": "ttl", "Status": "critical", "Output": "exit 2"},
			"c": {"ServiceID": %[1]q, "Name": "c", "Type": "http", "Status": "critical", "Output": "TTL expired"}}`, id)
	}).Gather(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if s := view.Services[0]; s.Address != "192.0.2.11" || s.Port != 80 || !s.Checks[0].Lapsed || s.Checks[1].Lapsed || s.Checks[2].Lapsed {
		t.Errorf("got %+v", s)
	}
}
