package agentconf

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParseFlags(t *testing.T) {
	for line, want := range map[string]Flags{
		"nomad agent -config /a --config=b -data-dir=/d -state-dir s": {Configs: []string{"/a", "/cwd/b"}, DataDir: "/d", StateDir: "/cwd/s", Complete: true},
		"nomad agent -client -server=false -dev-connect":              {Client: true, Dev: true, Complete: true},
		"nomad agent -new-flag x -consul-ssl -config /a":              {Configs: []string{"/a"}, Consul: Consul{SSL: new(true)}, Complete: true},
		"nomad agent -consul-token -dev -servers a:1,b -meta k=v=w": {
			Consul: Consul{Token: "-dev"}, Servers: []string{"a:1", "b"}, Meta: map[string]string{"k": "v=w"}, Complete: true,
		},
		"nomad agent -config": {Complete: true},
		"sh -c exec nomad agent -config $A -data-dir /d $ALL": {DataDir: "/d"},
		"/opt/start-nomad -config /a":                         {},
	} {
		if diff := cmp.Diff(want, ParseUnexpandedFlags(strings.Fields(line), "/cwd")); diff != "" {
			t.Errorf("%s: %s", line, diff)
		}
	}
	got := ParseFlags(strings.Fields("nomad agent -config relative -consul-token a$b"), "")
	if diff := cmp.Diff(Flags{Consul: Consul{Token: "a$b"}, Complete: true}, got); diff != "" {
		t.Error(diff)
	}
}

func TestFlagsGoOverTheFiles(t *testing.T) {
	file := filepath.Join(t.TempDir(), "agent.hcl")
	const content = `data_dir = "/file"
		region = "file"
		client { servers = ["file"], meta { a = "file", b = "file" } }
		consul { address = "file:8500", token = "file" }`
	if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	flags := ParseFlags(strings.Fields("nomad agent -data-dir /flag -region flag -servers flag -meta b=flag -consul-address flag:8500 "+
		"-vault-enabled -vault-address https://flag -config "+file), "/")
	c, err := flags.Load()
	if err != nil {
		t.Fatal(err)
	}
	vault, enabled := c.Vault("default")
	got := []string{c.DataDir, c.Region, strings.Join(c.Servers, ","), c.Meta["a"], c.Meta["b"], c.Consul.Address, c.Consul.Token, vault.Address}
	if diff := cmp.Diff([]string{"/flag", "flag", "file,flag", "file", "flag", "flag:8500", "file", "https://flag"}, got); diff != "" || !enabled {
		t.Error(diff, enabled)
	}
}
