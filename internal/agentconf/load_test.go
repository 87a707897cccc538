package agentconf

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const sampleHCL = `# An agent.
data_dir = "/data" // trailing
region   = "eu"
/* block
   comment */
ports { http = 5656 }
client {
  enabled   = true
  state_dir = "/state"
  alloc_dir = "/alloc"
  servers   = ["a", "b:1",]
  server_join { retry_join = ["provider=aws secret_access_key=x", "fd00::1"] }
  host_volume "v" { path = "/v" }
  meta { note = <<EOT
a { b
EOT
  }
}
tls {
  http    = true
  ca_file = "/ca"
}
consul {
  name    = "second"
  address = "other:8500"
}
consul { address = "local:8500" }
plugin "raw_exec" { config { enabled = true } }
plugin "docker" {
  config {
    endpoint = "unix:///d.sock"
    gc { container = false }
  }
}
`

const sampleJSON = `{
  "data_dir": "/data", "region": "eu", "ports": {"http": 5656},
  "client": {"enabled": true, "state_dir": "/state", "alloc_dir": "/alloc", "servers": ["a", "b:1"],
    "server_join": {"retry_join": ["provider=aws secret_access_key=x", "fd00::1"]}},
  "tls": {"http": true, "ca_file": "/ca"},
  "consul": [{"name": "second", "address": "other:8500"}, {"address": "local:8500"}],
  "plugin": {"docker": {"config": {"endpoint": "unix:///d.sock", "gc": {"container": false}}}}
}`

const sampleListJSON = `{
  "data_dir": "/data", "region": "eu", "ports": [{"http": 5656}],
  "client": [{"state_dir": "/state", "alloc_dir": "/alloc", "servers": ["a", "b:1"],
    "server_join": [{"retry_join": ["provider=aws secret_access_key=x", "fd00::1"]}]}],
  "tls": [{"http": true, "ca_file": "/ca"}],
  "consul": [{"name": "second", "address": "replaced:8500"}, {"address": "local:8500"}, {"name": "second", "address": "other:8500"}],
  "plugin": [{"docker": [{"config": [{"endpoint": "unix:///d.sock", "gc": [{"container": false}]}]}]}]
}`

func TestParseReadsConfigsAsPeopleSaveThem(t *testing.T) {
	no := false
	want := Config{
		DataDir: "/data", StateDir: "/state", AllocDir: "/alloc", Region: "eu", HTTPPort: 5656,
		Servers: []string{"a", "b:1"}, RetryJoin: []string{"provider=aws secret_access_key=x", "fd00::1"},
		TLS: TLS{HTTP: true, CAFile: "/ca"}, Consul: Consul{Address: "local:8500"}, OtherConsuls: []Consul{{Name: "second", Address: "other:8500"}},
		Docker:  Docker{Endpoint: "unix:///d.sock", RemoveContainers: &no},
		Plugins: Plugins{"docker": []byte(`{"endpoint":"unix:///d.sock","gc":[{"container":false}]}`)},
	}
	for name, src := range map[string]string{
		"HCL":             sampleHCL,
		"CRLF":            strings.ReplaceAll(sampleHCL, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + sampleHCL,
		"no last newline": strings.TrimSpace(sampleHCL),
		"quoted port":     strings.Replace(sampleHCL, "5656", `"5656"`, 1),
		"JSON":            sampleJSON,
		"JSON with lists": sampleListJSON,
		"JSON, Windows":   "\ufeff" + strings.ReplaceAll(sampleJSON, "\n", "\r\n"),
	} {
		got := load(t, src)
		delete(got.Plugins, "raw_exec") // Only the HCL sample has it.
		if diff := cmp.Diff(&want, got, cmpopts.IgnoreFields(Config{}, "Paths", "docker", "Podman", "Meta", "HostVolumes")); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
	if got := want.ServerAddrs(); !slices.Equal(got, []string{"a:4647", "b:1", "[fd00::1]:4647"}) {
		t.Errorf("servers: %v", got)
	}
}

func TestParseNamesTheCauseAndNoSecret(t *testing.T) {
	for src, want := range map[string]string{
		"consul {\n token = SECRET\n}":                               "line 2",
		"consul {\n token = \"SECRET\n}":                             "line 2",
		`consul { ssl = "SECRET" }`:                                  "line 1: consul.ssl has a value of the wrong type",
		`vault { address = ["SECRET"] }`:                             "vault.address has a value",
		`client { template { nomad_retry { backoff = "SECRET" } } }`: "nomad_retry.backoff is not a duration",
		"client {\n":                        "line 2",
		`{"consul": {"token": "SECRET"`:     "ends before",
		`ports { http = "SECRET" }`:         "is not a whole number",
		"a = " + strings.Repeat("[", 1<<20): "nested more than 64",
	} {
		_, err := parse([]byte(src))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%.40q: got %v, want %q", src, err, want)
		}
	}
}

func tree(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func TestLoadMergesAsNomadDoes(t *testing.T) {
	root := tree(t, map[string]string{
		"d/B.hcl":      "data_dir = \"/first\"\nregion = \"eu\"\nclient { servers = [\"one\"] }\nserver { enabled = true }",
		"d/a.json":     `{"data_dir": "/second", "region": "", "client": {"servers": ["two"]}, "server": {"enabled": false}}`,
		"d/empty.hcl":  "",
		"d/.#lock.hcl": "{{{",
		"d/notes.txt":  "{{{",
		"d/sub/z.hcl":  `data_dir = "/nested"`,
		"extra.conf":   `client { alloc_dir = "/a" }`,
	})
	c, err := Load([]string{root + "/d/", root + "/extra.conf"})
	if err != nil {
		t.Fatal(err)
	}
	if c.DataDir != "/second" || c.Region != "eu" || c.AllocDir != "/a" || !c.IsServer || !slices.Equal(c.Servers, []string{"one", "two"}) {
		t.Fatalf("%+v", c)
	}
}

func TestLoadRefusesWhatNomadWould(t *testing.T) {
	root := tree(t, map[string]string{"relative": `data_dir = "data"`, "huge": strings.Repeat("#", maxFileBytes+1)})
	for name, want := range map[string]string{"relative": "absolute path", "huge": "larger than the limit", "absent": "no such file"} {
		if _, err := Load([]string{filepath.Join(root, name)}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", name, err, want)
		}
	}
}
