package agentconf

import (
	"strconv"
	"strings"
	"testing"
)

// loopbackTemplate gives 127.0.0.1 on any machine.
const loopbackTemplate = `{{ GetAllInterfaces | include "network" "127.0.0.0/8" | sort "address" | attr "address" }}`

func load(t *testing.T, files ...string) *Config {
	t.Helper()
	named := map[string]string{}
	for i, content := range files {
		named[strconv.Itoa(i)+".hcl"] = content
	}
	c, err := Load([]string{tree(t, named)})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestLocalAddresses(t *testing.T) {
	const server = "server { enabled = true }\n"
	for name, c := range map[string]struct{ config, http, rpc, problem string }{
		"a client":        {"", "127.0.0.1:4646", "", ""},
		"defaults":        {server, "127.0.0.1:4646", "127.0.0.1:4647", ""},
		"wildcard":        {server + `bind_addr = "::"`, "127.0.0.1:4646", "127.0.0.1:4647", ""},
		"a name":          {server + `bind_addr = "node.example"`, "node.example:4646", "node.example:4647", ""},
		"ports":           {server + "bind_addr = \"fd00::1\"\nports {\nhttp = 1\nrpc = \"2\"\n}", "[fd00::1]:1", "[fd00::1]:2", ""},
		"bind template":   {server + `bind_addr = "{{ print \"192.0.2.1\" }}"`, "192.0.2.1:4646", "192.0.2.1:4647", ""},
		"own addresses":   {server + "addresses {\nhttp = \"{{ print `192.0.2.1` }} 192.0.2.2\"\nrpc = \"{{ print `192.0.2.3` }}\"\n}", "192.0.2.1:4646", "192.0.2.3:4647", ""},
		"advertise loses": {server + `advertise { rpc = "192.0.2.9" }`, "127.0.0.1:4646", "127.0.0.1:4647", ""},
		"a bad template":  {server + `bind_addr = "{{ Nope }}"`, "127.0.0.1:4646", "", `bind_addr cannot be used: line 1: function "Nope" not defined`},
		"no match":        {server + "addresses { rpc = \"{{ print `` }}\" }", "127.0.0.1:4646", "", "addresses.rpc cannot be used: it matches no address"},
		"two matches": {
			server + "bind_addr = \"{{ print `::1 ::2` }}\"\nadvertise {\nhttp = \"192.0.2.8:80\"\nrpc = \"{{ print `192.0.2.9` }}\"\n}",
			"192.0.2.8:80", "192.0.2.9:4647", "matches 2 addresses",
		},
	} {
		got := load(t, c.config)
		if got.LocalHTTPAddr() != c.http || got.LocalRPCAddr() != c.rpc {
			t.Errorf("%s: got %q and %q, want %q and %q", name, got.LocalHTTPAddr(), got.LocalRPCAddr(), c.http, c.rpc)
		}
		if c.problem == "" && len(got.Unresolved) > 0 || c.problem != "" && (len(got.Unresolved) != 1 || !strings.Contains(got.Unresolved[0].Error(), c.problem)) {
			t.Errorf("%s: got problems %v, want %q", name, got.Unresolved, c.problem)
		}
	}
}

func TestConsulAddressTemplate(t *testing.T) {
	c := load(t, "consul { address = "+strconv.Quote(loopbackTemplate+":8501")+" }")
	if c.Consul.Address != "127.0.0.1:8501" || c.Problem(ConsulAddressSetting) != nil {
		t.Errorf("got %q, %v", c.Consul.Address, c.Unresolved)
	}
	for _, address := range []string{"http://u:SECRET@{{ Nope }}", "http://u:{{SECRET@host"} {
		err := load(t, "consul { address = "+strconv.Quote(address)+" }").Problem(ConsulAddressSetting)
		if err == nil || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v, want an error without the password", address, err)
		}
	}
}

func TestTLSSwitchesStayOn(t *testing.T) {
	c := load(t,
		"tls {\nrpc = true\nverify_server_hostname = true\nca_file = \"/old\"\ncert_file = \"/cert\"\n}",
		"tls {\nrpc = false\nverify_server_hostname = false\nca_file = \"/new\"\n}")
	if want := (TLS{RPC: true, VerifyServerHostname: true, CAFile: "/new", CertFile: "/cert"}); c.TLS != want {
		t.Errorf("got %+v, want %+v", c.TLS, want)
	}
}
