package consul

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/memnet"
	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	token   = "consul-secret"
	allocID = "aaaaaaaa-0000-4000-8000-000000000000"
	id      = taskServicePrefix + allocID + "-web"
)

// setEnv leaves only the given CONSUL_* variables set.
func setEnv(t *testing.T, env map[string]string) {
	for _, variable := range os.Environ() {
		if key, _, _ := strings.Cut(variable, "="); strings.HasPrefix(key, "CONSUL_") {
			t.Setenv(key, "")
		}
	}
	for key, value := range env {
		t.Setenv(key, value)
	}
}

func TestSettings(t *testing.T) {
	replies := map[string]string{
		"/v1/agent/services": `{"` + id + `": {"Service": "web"}, "_nomad-client-x": {"Service": "nomad-client"}}`,
		"/v1/agent/checks":   `{"c": {"Name": "script", "Status": "critical", "Type": "ttl", "ServiceID": "` + id + `"}}`,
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
	want := &node.ConsulView{MayHide: true, Services: []node.ConsulService{
		{ID: id, Name: "web", AllocID: allocID, Checks: []node.ConsulCheck{{Name: "script", Status: "critical", Pushed: true}}},
	}}

	for name, c := range map[string]struct {
		block         agentconf.Consul
		env, agentEnv map[string]string
		problem       string
	}{
		"the agent's config":     {block: agentconf.Consul{Address: address, SSL: new(true), CAFile: ca, Token: token}},
		"verification off":       {block: agentconf.Consul{Address: address, SSL: new(true), VerifySSL: new(false), Token: token}},
		"variables":              {env: variables},
		"the agent's variables":  {agentEnv: variables},
		"ours over the agent's":  {env: map[string]string{"CONSUL_HTTP_TOKEN": "wrong-secret"}, agentEnv: variables, problem: "403"},
		"config over variables":  {block: agentconf.Consul{Token: "wrong-secret"}, env: variables, problem: "403"},
		"an unknown certificate": {block: agentconf.Consul{Address: address, SSL: new(true), Token: token}, problem: "certificate"},
	} {
		t.Run(name, func(t *testing.T) {
			setEnv(t, c.env)
			agent, err := New(Options{Agent: &agentconf.Config{Consul: c.block, ConsulEnv: c.agentEnv}, Timeout: time.Minute})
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

func TestNoErrorHasThePassword(t *testing.T) {
	nobody := memnet.Serve("elsewhere:1", nil)
	for _, address := range []string{
		"http://user:hunter2@consul:8500", "user:hunter2@consul:8500", "https://user:hun@ter2@consul", "http://hunter2@consul",
		"http://user:hun/ter2@consul", "http://user:1/hunter2@consul", "http://user:hun%ter2@consul", "http://user:hun#ter2@consul",
		"http://user:hun ter2@consul", "http://user:hunter2", "ftp://user:hunter2@consul", "user:hunter2://x@consul",
		"unix://user:hunter2@/sock", "http://consul:8500/?token=hunter2",
	} {
		for setting, o := range map[string]Options{
			"flag":     {Address: address, Agent: &agentconf.Config{}},
			"config":   {Agent: &agentconf.Config{Consul: agentconf.Consul{Address: address}}},
			"variable": {Agent: &agentconf.Config{}},
		} {
			setEnv(t, map[string]string{"CONSUL_HTTP_ADDR": address})
			o.Timeout, o.Dial = time.Minute, nobody.Dial
			c, err := New(o)
			if err == nil {
				_, err = c.Gather(t.Context())
			}
			if err == nil || strings.Contains(err.Error(), "hun") || strings.Contains(err.Error(), "ter2") {
				t.Errorf("%s as the %s: got %v, want an error without the password", address, setting, err)
			}
		}
	}
}

func TestAddressKeepsItsPasswordAndPath(t *testing.T) {
	setEnv(t, nil)
	network := memnet.Serve("consul:80", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "p@ss/" || r.URL.Path != "/behind/v1/catalog/service/nomad" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, `[{"Address": "192.0.2.1", "ServicePort": 4647}, null]`)
	}))
	defer network.Close()
	c, err := New(Options{Address: "http://user:p@ss%2F@consul/behind/", Agent: &agentconf.Config{}, Timeout: time.Minute, Dial: network.Dial})
	if err != nil {
		t.Fatal(err)
	}
	if got, err := c.Servers(t.Context(), ""); err != nil || !slices.Equal(got, []string{"192.0.2.1:4647"}) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAFailedTemplateSendsTheTokenNowhere(t *testing.T) {
	problem := &agentconf.TemplateError{Setting: agentconf.ConsulAddressSetting, Cause: io.EOF}
	o := Options{Agent: &agentconf.Config{Unresolved: []*agentconf.TemplateError{problem}}}
	if _, err := New(o); !errors.Is(err, problem) {
		t.Errorf("got %v, want the template's error", err)
	}
	o.Address = "consul:8500"
	if _, err := New(o); err != nil {
		t.Errorf("with the flag: %v", err)
	}
}

// net/http reads its proxy settings once, so they are set before any test makes a request.
func TestMain(m *testing.M) {
	if err := os.Setenv("HTTP_PROXY", "http://proxy:3128"); err != nil {
		panic(err)
	}
	m.Run()
}

func TestTheTokenGoesOnlyToConsul(t *testing.T) {
	setEnv(t, nil)
	elsewhere := http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { t.Errorf("%s went elsewhere", r.URL) })
	network := memnet.Serve("consul:8500", http.RedirectHandler("http://proxy:3128/", http.StatusTemporaryRedirect))
	network.Set("proxy:3128", elsewhere)
	defer network.Close()
	c, err := New(Options{Agent: &agentconf.Config{Consul: agentconf.Consul{Address: "consul:8500", Token: token}}, Timeout: time.Minute, Dial: network.Dial})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.Gather(t.Context()); err == nil || !strings.Contains(err.Error(), "answered 307") {
		t.Errorf("got %v, want Consul's own answer", err)
	}
}
