//go:build linux

package gather

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/statedoctor/statedoctor/internal/agent"
	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestConfigNeeds(t *testing.T) {
	dir := t.TempDir()
	write := func(name, content string, mode os.FileMode) error {
		return os.WriteFile(dir+"/"+name, []byte(strings.ReplaceAll(content, "DIR", dir)), mode)
	}
	err := errors.Join(
		os.Mkdir(dir+"/etc", 0o700), os.Mkdir(dir+"/bin", 0o700), os.Mkdir(dir+"/more", 0o700), os.Mkdir(dir+"/net", 0o700),
		write("etc/a.hcl", `
			client {
				cni_path = "DIR/bin:DIR/more"
				cni_config_dir = "DIR/net"
				network_interface = "no-such-nic"
				host_volume "here" { path = "DIR" }
				host_volume "gone" { path = "DIR/gone" }
				host_volume "moved" { path = "DIR/gone" }
				host_volume "relative" { path = "gone" }
			}
			tls { ca_file = "DIR/unused.pem" }`, 0o600),
		write("etc/b.json", "\ufeff"+`{"client": {"host_volume": {"moved": {"path": "DIR/bin"}}}}`, 0o600),
		write("net/lan.conflist", `{"cniVersion": "1.0.0", "name": "lan", "plugins": [{"type": "macvlan", "ipam": {"type": "host-local"}}]}`, 0o600),
		write("bin/loopback", "", 0o755), write("bin/bridge", "", 0o755), write("more/host-local", "", 0o755), write("bin/firewall", "", 0o644),
	)
	if err != nil {
		t.Fatal(err)
	}
	config, err := agentconf.Load([]string{dir + "/etc"})
	if err != nil {
		t.Fatal(err)
	}
	l, n := New(&agent.Agent{Layout: node.Layout{StateDB: dir + "/client/state.db"}, Config: config}, nil, false).begin(Request{}), &node.Node{}
	l.readConfigNeeds(t.Context(), n)(n)
	want := node.ConfigNeeds{
		Reading: node.Reading{Status: node.ReadOK}, Paths: []string{dir + "/etc"}, PluginDirs: []string{dir + "/bin", dir + "/more"}, NetworkDir: dir + "/net",
		Missing: []node.Needed{
			{Kind: node.NeededVolume, Setting: "client.host_volume.gone", Value: dir + "/gone"},
			{Kind: node.NeededInterface, Setting: "client.network_interface", Value: "no-such-nic"},
		},
		MissingPlugins: map[string][]string{node.BridgeNetwork: {"firewall", "portmap"}, "lan": {"macvlan"}},
	}
	if diff := cmp.Diff(want, n.ConfigNeeds); diff != "" {
		t.Error(diff)
	}

	config.DataDir = dir + "/another-client"
	if l.readConfigNeeds(t.Context(), n)(n); n.ConfigNeeds.Reading.Known() || len(n.ConfigNeeds.Missing) > 0 {
		t.Errorf("another client's config was judged: %+v", n.ConfigNeeds)
	}
}
