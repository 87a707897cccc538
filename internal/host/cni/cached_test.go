package cni

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/node"
)

func cachedWith(plugins string) []byte {
	config := base64.StdEncoding.EncodeToString([]byte(`{"cniVersion":"0.4.0","name":"nomad","plugins":[` + plugins + `]}`))
	return []byte(`{"kind":"cniCacheV1","config":"` + config + `","capabilityArgs":{"portMappings":[
		{"HostPort":8080,"ContainerPort":80,"Protocol":"tcp","HostIP":""},{"HostPort":53,"ContainerPort":53,"Protocol":"udp","HostIP":"10.0.0.1"}]},
		"result":{"interfaces":[{"name":"nomad"},{"name":"veth1"},{"name":"eth0","sandbox":"/x"}],"ips":[{"address":"172.26.64.2/20"}]}}`)
}

func TestSetupFollowsTheCachedConfig(t *testing.T) {
	const bridgeMode = `{"type":"loopback"},{"type":"bridge","ipMasq":true,"ipam":{"type":"host-local"}},
		{"type":"firewall","backend":"iptables"},{"type":"portmap","capabilities":{"portMappings":true}}`
	Equal(t, setupOf(cachedWith(bridgeMode)), &node.CNISetup{
		Plugins: []string{"loopback", "bridge", "firewall", "portmap"}, HostLocal: true, Masquerade: true, Accepts: true, Veth: "veth1", Bridge: "nomad",
		Ports: []node.MappedPort{{Protocol: "tcp", HostPort: 8080}, {Protocol: "udp", HostPort: 53, HostIP: ip("10.0.0.1")}},
	})

	// No rule is expected that a plugin may not have written.
	const other = `{"type":"other","ipMasq":"its own way","ipam":{"type":"dhcp"}},{"type":"firewall"},{"type":"portmap"}`
	Equal(t, setupOf(cachedWith(other)), &node.CNISetup{Plugins: []string{"other", "firewall", "portmap"}})

	whole := cachedWith(bridgeMode)
	for _, content := range [][]byte{nil, whole[:len(whole)/2], []byte(`{"ips":[{"address":"172.26.64.2/20"}]}`), cachedWith("")} {
		if setup := setupOf(content); setup != nil {
			t.Errorf("%q gives %+v", content, setup)
		}
	}
}

func TestSetupHasTheGatewaysAndRoutes(t *testing.T) {
	routed := strings.NewReplacer(`"172.26.64.2/20"}]`, `"172.26.64.2/20","gateway":"172.26.64.1"},{"address":"fd00::2/64","gateway":"fd00::1"}],
		"routes":[{"dst":"0.0.0.0/0"},{"dst":"::/0"},{"dst":"10.0.0.0/8","gw":"172.26.64.9"}]`)
	setup := setupOf([]byte(routed.Replace(string(cachedWith(`{"type":"bridge","isGateway":true}`)))))
	Equal(t, fmt.Sprint(setup.Gateways, setup.Routes), "[172.26.64.1/20 fd00::1/64] [{0.0.0.0/0 172.26.64.1} {::/0 fd00::1} {10.0.0.0/8 172.26.64.9}]")
	for _, plugin := range []string{`{"type":"bridge"}`, `{"type":"bridge","isGateway":true,"vlan":7}`} {
		Equal(t, len(setupOf([]byte(routed.Replace(string(cachedWith(plugin))))).Gateways), 0)
	}
}

func TestANetworkMadeAfreshIsAnotherOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "nomad-"+IDA+"-eth0")
	cache := func(veth, mac string) {
		Write(t, path, strings.NewReplacer("veth1", veth, `"sandbox"`, `"mac":"`+mac+`","sandbox"`).Replace(string(cachedWith(`{"type":"bridge"}`))))
	}
	cache("veth1", "02:00:00:00:00:01")
	was, err := readResult(path, "nomad")
	Must(t, err)
	Must(t, files.SameNetwork(was))

	// A repair makes a new veth, and keeps the MAC address.
	cache("veth2", "02:00:00:00:00:01")
	Must(t, files.SameNetwork(was))
	cache("veth3", "02:00:00:00:00:02")
	WantError(t, files.SameNetwork(was), fsutil.ErrChanged)
}
