package vault

import (
	"context"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/cluster/httpapi"
	"github.com/statedoctor/statedoctor/internal/memnet"
	"github.com/statedoctor/statedoctor/internal/node"
)

const (
	active  = `{"initialized": true}`
	standby = `{"initialized": true, "standby": true}`
)

// options enables one cluster, and leaves only the given VAULT_* variables set.
func options(t *testing.T, block agentconf.Vault, dial httpapi.Dial, env map[string]string) Options {
	for _, variable := range os.Environ() {
		if key, _, _ := strings.Cut(variable, "="); strings.HasPrefix(key, "VAULT_") {
			t.Setenv(key, "")
		}
	}
	for key, value := range env {
		t.Setenv(key, value)
	}
	block.Name, block.Enabled = node.DefaultVault, new(true)
	return Options{Agent: &agentconf.Config{Vaults: []agentconf.Vault{block}}, Timeout: time.Minute, Dial: dial}
}

func wantState(t *testing.T, name string, got node.Health, state node.HealthState, problem string) {
	t.Helper()
	if got.State != state || !strings.Contains(got.Problem, problem) || (got.Problem == "") != (state == node.HealthReady) ||
		strings.Contains(got.Address+got.Problem, "secret") {
		t.Errorf("%s: got %+v, want %q with %q and no secret", name, got, state, problem)
	}
}

func TestStates(t *testing.T) {
	for name, c := range map[string]struct {
		status         int
		health, leader string
		state          node.HealthState
		problem        string
	}{
		"active":                {200, active, "", node.HealthReady, ""},
		"standby":               {200, standby, `{"leader_address": "https://b"}`, node.HealthReady, ""},
		"standby, no address":   {200, standby, `{"leader_address": ""}`, node.HealthUnknown, "does not name the active node"},
		"standby, redacted":     {200, `{"initialized": true, "standby": true, "ha_connection_healthy": true}`, `{"leader_address": ""}`, node.HealthReady, ""},
		"standby, unlinked":     {200, `{"initialized": true, "standby": true, "ha_connection_healthy": false}`, "", node.HealthDown, "cannot reach"},
		"a proxy's own error":   {500, "<html>secret", "", node.HealthUnknown, "answered 500"},
		"standby, no answer":    {200, standby, `{"errors": []}`, node.HealthUnknown, "asked for the active node"},
		"standby, cut off":      {474, standby, "", node.HealthDown, "cannot reach"},
		"sealed":                {503, `{"initialized": true, "sealed": true, "standby": true}`, "", node.HealthSealed, "is sealed"},
		"never initialized":     {501, `{"initialized": false, "sealed": true}`, "", node.HealthSealed, "not initialized"},
		"disaster recovery":     {472, active, "", node.HealthDown, "no logins"},
		"a balancer, no Vault":  {503, "<html>secret", "", node.HealthDown, "answered 503"},
		"a balancer that hides": {403, "secret", "", node.HealthUnknown, "answered 403"},
		"something else":        {200, "{}", "", node.HealthUnknown, "not Vault's reply"},
	} {
		network := memnet.Serve("vault:8200", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, password, _ := r.BasicAuth(); password != "a@secret" || r.Header.Get("X-Vault-Token")+r.Header.Get("X-Vault-Namespace") != "" {
				t.Errorf("%s: wrong headers: %v", name, r.Header)
			}
			w.WriteHeader(c.status)
			_, _ = io.WriteString(w, map[string]string{"/v1/sys/health": c.health, "/v1/sys/leader": c.leader}[r.URL.Path])
		}))
		block := agentconf.Vault{Address: "http://user:a@secret@vault:8200/", Namespace: "team"}
		wantState(t, name, Ask(t.Context(), options(t, block, network.Dial, map[string]string{"VAULT_TOKEN": "secret"}), ""), c.state, c.problem)
		network.Close()
	}
}

func TestNoReply(t *testing.T) {
	block := agentconf.Vault{Address: "http://user:secret@vault:8200"}
	network := memnet.Serve("hangs-up:80", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	defer network.Close()
	ask := func(address string) node.Health {
		return Ask(t.Context(), options(t, agentconf.Vault{Address: address}, network.Dial, map[string]string{"VAULT_ADDR": "http://ignored"}), "")
	}
	wantState(t, "refused", ask(block.Address), node.HealthDown, "Vault at http://vault:8200 does not answer (connection refused)")
	wantState(t, "the default address", ask(""), node.HealthDown, "https://vault.service.consul:8200")
	wantState(t, "hangs up", ask("http://hangs-up"), node.HealthDown, "EOF")
	wantState(t, "a bad address", ask("http://user:a/secret@vault"), node.HealthUnknown, "not a valid URL")
	wantState(t, "another name", Ask(t.Context(), options(t, block, network.Dial, nil), "other"), node.HealthUnknown, `named "other"`)

	o := options(t, block, func(context.Context, string, string) (net.Conn, error) {
		<-t.Context().Done()
		return nil, t.Context().Err()
	}, nil)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	wantState(t, "the caller has no time", Ask(ctx, o, ""), node.HealthUnknown, "in time")
	o.Timeout = time.Millisecond
	wantState(t, "packets vanish", Ask(t.Context(), o, ""), node.HealthDown, "in time")

	o.Dial = func(ctx context.Context, _, _ string) (net.Conn, error) {
		httptrace.ContextClientTrace(ctx).ConnectDone("tcp", "vault:8200", nil)
		return nil, context.DeadlineExceeded
	}
	o.Timeout = time.Minute
	wantState(t, "a slow Vault", Ask(t.Context(), o, ""), node.HealthUnknown, "in time")
}

func TestSlowDNSIsNotDown(t *testing.T) {
	block := agentconf.Vault{Address: "http://vault:8200"}
	for name, c := range map[string]struct {
		err   error
		state node.HealthState
	}{
		"no such name":      {&net.DNSError{IsNotFound: true}, node.HealthDown},
		"the lookup failed": {&net.DNSError{IsTemporary: true}, node.HealthUnknown},
		"no reply yet":      {context.DeadlineExceeded, node.HealthUnknown},
	} {
		dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
			httptrace.ContextClientTrace(ctx).DNSStart(httptrace.DNSStartInfo{})
			return nil, &net.OpError{Op: "dial", Err: c.err}
		}
		wantState(t, name, Ask(t.Context(), options(t, block, dial, nil), ""), c.state, "does not answer")
	}
}

func TestTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, active) }))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	dir := t.TempDir()
	ca := filepath.Join(dir, "ca.pem")
	if err := os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		block   agentconf.Vault
		env     map[string]string
		state   node.HealthState
		problem string
	}{
		"ca_file":          {agentconf.Vault{CAFile: ca}, map[string]string{"VAULT_CACERT": "/absent"}, node.HealthReady, ""},
		"ca_path":          {agentconf.Vault{CAPath: dir}, nil, node.HealthReady, ""},
		"VAULT_CACERT":     {agentconf.Vault{}, map[string]string{"VAULT_CACERT": ca}, node.HealthReady, ""},
		"tls_skip_verify":  {agentconf.Vault{SkipVerify: new(true)}, nil, node.HealthReady, ""},
		"an unknown CA":    {agentconf.Vault{}, nil, node.HealthUnknown, "certificate"},
		"another name":     {agentconf.Vault{CAFile: ca, ServerName: "vault.test"}, nil, node.HealthUnknown, "vault.test"},
		"a missing CA":     {agentconf.Vault{CAFile: ca + ".absent"}, nil, node.HealthUnknown, "TLS files"},
		"a key of no cert": {agentconf.Vault{CAFile: ca, KeyFile: ca}, nil, node.HealthUnknown, "TLS files"},
	} {
		c.block.Address = server.URL
		wantState(t, name, Ask(t.Context(), options(t, c.block, nil, c.env), ""), c.state, c.problem)
	}
}
