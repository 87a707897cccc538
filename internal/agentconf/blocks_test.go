package agentconf

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/statedoctor/statedoctor/internal/node"
)

func TestDockerSources(t *testing.T) {
	const (
		legacy = `client { options = { "docker.endpoint" = "tcp://old", "docker.tls.cert" = "/c", "docker.tls.ca" = "/ca", "docker.cleanup.container" = "F" } }`
		plugin = `plugin "docker" { config { endpoint = "tcp://new" } }`
		other  = `plugin "docker" { config { allow_privileged = true } }`
		empty  = `plugin "docker" { config {} }`
	)
	old := Docker{Endpoint: "tcp://old", CertFile: "/c", CAFile: "/ca", RemoveContainers: new(false)}
	for name, c := range map[string]struct {
		files []string
		want  Docker
	}{
		"options":                 {[]string{legacy}, old},
		"options as a block":      {[]string{`client { options { "docker.cleanup.container" = false } }`}, Docker{RemoveContainers: new(false)}},
		"options in JSON":         {[]string{`{"client": {"options": {"docker.cleanup.container": "0"}}}`}, Docker{RemoveContainers: new(false)}},
		"options merge by key":    {[]string{legacy, `client { options { "docker.cleanup.container" = "no" } }`}, Docker{Endpoint: "tcp://old", CertFile: "/c", CAFile: "/ca"}},
		"a CA needs a cert":       {[]string{`client { options = { "docker.endpoint" = "tcp://old", "docker.tls.ca" = "/ca" } }`}, Docker{Endpoint: "tcp://old"}},
		"any config wins":         {[]string{other, legacy}, Docker{}},
		"an empty config wins":    {[]string{legacy, empty}, Docker{}},
		"a block with no config":  {[]string{legacy, `plugin "docker" {}`}, old},
		"another plugin":          {[]string{legacy, `plugin "exec" { config { endpoint = "x" } }`}, old},
		"a later config replaces": {[]string{plugin, other}, Docker{}},
		"a later empty one":       {[]string{plugin, empty}, Docker{Endpoint: "tcp://new"}},
		"the last in a file":      {[]string{plugin + "\n" + other}, Docker{}},
		"TLS needs an endpoint":   {[]string{`plugin "docker" { config { tls { ca = "/ca" } } }`}, Docker{}},
		"a password":              {[]string{`plugin "docker" { config { endpoint = "tcp://u:s/e@cret@new" } }`}, Docker{Endpoint: "tcp://new"}},
	} {
		if diff := cmp.Diff(c.want, load(t, c.files...).Docker); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestSpellingsOfABoolean(t *testing.T) {
	everywhere := map[string]bool{`true`: true, `"true"`: true, `"TRUE"`: true, `"tRuE"`: true, `1`: true, `"1"`: true, `false`: false, `"False"`: false, `0`: false, `"0"`: false}
	inConsulAndVault := map[string]bool{`"t"`: true, `"T"`: true, `2`: true, `1.0`: true, `"f"`: false, `""`: false}
	for _, place := range []struct {
		block, key string
		read       func(*Config) *bool
		loose      bool
	}{
		{"server", "enabled", func(c *Config) *bool { return &c.IsServer }, false},
		{"tls", "http", func(c *Config) *bool { return &c.TLS.HTTP }, false},
		{"tls", "rpc", func(c *Config) *bool { return &c.TLS.RPC }, false},
		{"tls", "verify_server_hostname", func(c *Config) *bool { return &c.TLS.VerifyServerHostname }, false},
		{"consul", "ssl", func(c *Config) *bool { return c.Consul.SSL }, true},
		{"consul", "verify_ssl", func(c *Config) *bool { return c.Consul.VerifySSL }, true},
		{"consul", "CLIENT_AUTO_JOIN", func(c *Config) *bool { return c.Consul.ClientAutoJoin }, true},
		{"vault", "enabled", func(c *Config) *bool { return c.Vaults[0].Enabled }, true},
		{"vault", "tls_skip_verify", func(c *Config) *bool { return c.Vaults[0].SkipVerify }, true},
	} {
		spellings := []map[string]bool{everywhere}
		if place.loose {
			spellings = append(spellings, inConsulAndVault)
		}
		for _, set := range spellings {
			for spelling, want := range set {
				for _, form := range []string{`%s { %s = %s }`, `{%q: {%q: %s}}`} {
					src := fmt.Sprintf(form, place.block, place.key, spelling)
					c, err := parse([]byte(src))
					if err != nil || !cmp.Equal(place.read(&c), &want) {
						t.Errorf("%s is not read as %t: %v", src, want, err)
					}
				}
			}
		}
	}
	for spelling, want := range everywhere {
		c := load(t, `plugin "docker" { config { gc { container = `+spelling+` } } }`)
		if !cmp.Equal(c.Docker.RemoveContainers, &want) {
			t.Errorf("gc.container = %s is not read as %t", spelling, want)
		}
	}
}

func TestVaultsMergeByName(t *testing.T) {
	c := load(t,
		"vault {\nenabled = true\nca_file = \"/ca\"\ndefault_identity { aud = [\"vault.io\"] }\n}\nvault {\nname = \"b\"\nenabled = true\naddress = \"http://b\"\n}",
		`{"vault": [{"name": "default", "namespace": 7}, {"name": "b", "enabled": false}]}`)
	want := Vault{Name: "default", Enabled: new(true), Address: "https://vault.service.consul:8200", CAFile: "/ca", Namespace: "7"}
	if got, enabled := c.Vault("default"); !enabled || !cmp.Equal(got, want) {
		t.Errorf("default: enabled = %t\n%s", enabled, cmp.Diff(want, got))
	}
	if got, enabled := c.Vault("b"); enabled || got.Address != "http://b" {
		t.Errorf("b: got %+v, enabled = %t", got, enabled)
	}
}

func TestTemplateBlocks(t *testing.T) {
	got := load(t,
		`client { template { nomad_retry { attempts = 0 } } }`,
		`client { template { disable_file_sandbox = false } }`,
		`{"client": {"template": {"vault_retry": {"attempts": "3", "backoff": "1s"}, "consul_retry": {"max_backoff": "0"}}}}`,
		`client { template { function_denylist = [] } }`,
		`{"client": [{"template": [{"wait": [{"min": "1s"}], "nomad_retry": [{"attempts": 1}]}]}]}`,
	).Templates
	want := []node.TemplateBlock{
		{Nomad: node.Retry{Attempts: new(0)}},
		{Vault: node.Retry{Attempts: new(3), Backoff: new(time.Second)}, Consul: node.Retry{MaxBackoff: new(time.Duration(0))}},
		{},
		{Nomad: node.Retry{Attempts: new(1)}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
