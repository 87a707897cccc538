package cluster

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/statedoctor/statedoctor/internal/agentconf"
)

func TestConsulSettings(t *testing.T) {
	const (
		token   = "consul-secret"
		allocID = "aaaaaaaa-0000-4000-8000-000000000000"
		id      = taskServicePrefix + allocID + "-web"
	)
	replies := map[string]string{
		"/v1/agent/services": `{"` + id + `": {"Service": "web"}, "_nomad-client-x": {"Service": "nomad-client"}}`,
		"/v1/agent/checks":   `{"c": {"Name": "script", "Status": "critical", "Type": "ttl", "ServiceID": "` + id + `"}}`,
		"/v1/acl/token/self": `{}`,
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if given := r.Header.Get("X-Consul-Token"); given != token {
			http.Error(w, "ACL not found: "+given, http.StatusForbidden)
			return
		}
		fmt.Fprint(w, replies[r.URL.Path])
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	address, ca := server.Listener.Addr().String(), filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	variables := map[string]string{"CONSUL_HTTP_ADDR": address, "CONSUL_HTTP_SSL": "true", "CONSUL_CACERT": ca, "CONSUL_HTTP_TOKEN": token}
	want := &ConsulView{MayHide: true, Services: []ConsulService{
		{ID: id, Name: "web", AllocID: allocID, Checks: []ConsulCheck{{Name: "script", Status: "critical", Pushed: true}}},
	}}

	for name, c := range map[string]struct {
		block   agentconf.Consul
		env     map[string]string
		problem string
	}{
		"the agent's config":     {block: agentconf.Consul{Address: address, SSL: new(true), CAFile: ca, Token: token}},
		"verification off":       {block: agentconf.Consul{Address: address, SSL: new(true), VerifySSL: new(false), Token: token}},
		"variables":              {env: variables},
		"config over variables":  {block: agentconf.Consul{Token: "wrong-secret"}, env: variables, problem: "403"},
		"an unknown certificate": {block: agentconf.Consul{Address: address, SSL: new(true), Token: token}, problem: "certificate"},
	} {
		t.Run(name, func(t *testing.T) {
			for _, variable := range os.Environ() {
				if key, _, _ := strings.Cut(variable, "="); strings.HasPrefix(key, "CONSUL_") {
					t.Setenv(key, "")
				}
			}
			for key, value := range c.env {
				t.Setenv(key, value)
			}
			agent, err := (&Options{Agent: &agentconf.Config{Consul: c.block}, Patience: time.Minute}).Consul()
			if err != nil {
				t.Fatal(err)
			}
			got, err := agent.Gather(t.Context())
			if c.problem != "" {
				if err == nil || !strings.Contains(err.Error(), c.problem) || strings.Contains(err.Error(), "secret") {
					t.Fatalf("got %v, want an error with %q and no token", err, c.problem)
				}
			} else if diff := cmp.Diff(want, got); err != nil || diff != "" {
				t.Fatalf("%v\n%s", err, diff)
			}
		})
	}
}
