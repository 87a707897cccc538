//go:build e2e

package firewall

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/containernetworking/cni/libcni"
	"github.com/vishvananda/netlink"

	"github.com/statedoctor/statedoctor/internal/host/cni"
	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/namespaces"
	"github.com/statedoctor/statedoctor/internal/node"
)

// attach gives a container a dual-stack network with the real plugins, forwarding port 8080 to its port 80.
func attach(t *testing.T, plugins, network, id string, backend node.Backend) {
	t.Helper()
	kind := "iptables"
	if backend == node.NFTables {
		kind = "nftables"
	}
	list, err := libcni.NetworkConfFromBytes(fmt.Appendf(nil, `{"cniVersion":"0.4.0","name":%[1]q,"plugins":[
		{"type":"bridge","bridge":%[1]q,"ipMasq":true,"isGateway":true,"ipMasqBackend":%[2]q,"ipam":{"type":"host-local",
		 "ranges":[[{"subnet":"172.26.%[3]d.0/24"}],[{"subnet":"fd00:%[3]d::/64"}]],"routes":[{"dst":"0.0.0.0/0"}]}},
		{"type":"firewall","backend":"iptables"},
		{"type":"portmap","backend":%[2]q,"capabilities":{"portMappings":true},"snat":true}]}`, network, kind, len(network)))
	Must(t, err)
	Sh(t, "ip netns add "+id)
	_, err = libcni.NewCNIConfig([]string{plugins}, nil).AddNetworkList(t.Context(), list, &libcni.RuntimeConf{
		ContainerID: id, NetNS: "/var/run/netns/" + id, IfName: "eth0",
		CapabilityArgs: map[string]any{"portMappings": json.RawMessage(
			`[{"hostPort":8080,"containerPort":80,"protocol":"tcp"},{"hostPort":8080,"containerPort":80,"protocol":"udp"}]`)},
	})
	Must(t, err)
}

func pluginDir(t *testing.T) string {
	cache, err := os.UserCacheDir()
	Must(t, err)
	return cmp.Or(os.Getenv("STATEDOCTOR_LAB_CNI"), filepath.Join(cache, "statedoctor-lab/cni-1.3.0/bin"))
}

// allRules is every rule and chain of every back end, sorted.
func allRules(t *testing.T) []string {
	return strings.Split(Sh(t, `{ for c in iptables ip6tables; do $c-legacy-save; $c-nft-save; done 2>/dev/null
		for t in "ip cni_hostport" "ip6 cni_hostport" "inet cni_plugins_masquerade"; do nft list table $t 2>/dev/null || true; done
		} | grep -v '^#' | sed 's/ \[[0-9:]*\]$//' | sort`), "\n")
}

// removeAndRestore takes A's rules out, calls between, and puts them back from their JSON.
func removeAndRestore(t *testing.T, h *machine.Host, between func()) {
	t.Helper()
	before, ctx := allRules(t), t.Context()
	groups := observe(t, h).RuleGroups
	text, err := json.Marshal(slices.DeleteFunc(slices.Clone(groups), func(g node.RuleGroup) bool {
		return g.Owner != IDA && !slices.Contains(groups[0].Addresses, g.Addresses[0])
	}))
	Must(t, err)
	var dead []node.RuleGroup
	Must(t, json.Unmarshal(text, &dead))
	removed := 0
	for _, g := range dead {
		Must(t, Remove(ctx, h, []node.RuleGroup{g})[0])
		Must(t, Remove(ctx, h, []node.RuleGroup{g})[0])
		removed += len(g.Rules) + len(g.Chains)
	}
	after := allRules(t)
	Equal(t, len(after), len(before)-removed)
	for _, line := range after {
		for _, trace := range []string{IDA, "172.26.5.2", "fd00:5::2", hexHash("nomad" + IDA)[:21]} {
			if strings.Contains(line, trace) {
				t.Errorf("left behind: %s", line)
			}
		}
	}
	between()
	for _, g := range slices.Concat(dead, dead) {
		Must(t, Restore(ctx, h, g))
	}
	Equal(t, allRules(t), before)
}

func TestRealPlugins(t *testing.T) {
	plugins := map[node.Backend]string{node.IPTablesLegacy: pluginDir(t), node.IPTablesNFT: pluginDir(t)}
	// The packaged plugins predate nftables. Name a folder of 1.6 or later to try those too.
	if newer := os.Getenv("STATEDOCTOR_LAB_CNI_NFTABLES"); newer != "" {
		plugins[node.NFTables] = newer
	}
	for backend, dir := range plugins {
		t.Run(string(backend), func(t *testing.T) {
			if h := Sealed(t); h != nil {
				testPlugins(t, h, backend, dir)
			}
		})
	}
}

func testPlugins(t *testing.T, h *machine.Host, backend node.Backend, plugins string) {
	Equal(t, observe(t, h).RuleGroups, nil)
	Equal(t, Sh(t, "cat /proc/net/ip_tables_names /proc/net/ip6_tables_names; nft list tables; ls /run | grep -v mount || true"), "")

	if backend != node.NFTables {
		flavour := strings.TrimPrefix(string(backend), "iptables")
		Sh(t, `mkdir /run/bin; for c in iptables ip6tables; do ln -s $(command -v $c`+flavour+`) /run/bin/$c; done`)
		t.Setenv("PATH", "/run/bin:"+os.Getenv("PATH"))
	}
	attach(t, plugins, "nomad", IDA, backend)
	attach(t, plugins, "nomad", IDB, backend)
	attach(t, plugins, "podman", PodmanID, backend)

	Sh(t, "rm -f /run/xtables.lock")
	facts := observe(t, h)
	Sh(t, "test ! -e /run/xtables.lock")
	Equal(t, []int{len(facts.RuleGroups), len(facts.Reservations), len(facts.Results), len(facts.Namespaces)}, []int{2 + 6, 4, 2, 2})
	a, b := facts.RuleGroups[0], facts.RuleGroups[1]
	addresses := []netip.Addr{ip("172.26.5.2"), ip("fd00:5::2")}
	Equal(t, []string{a.Network, a.Owner, b.Owner}, []string{"nomad", IDA, IDB})
	Equal(t, a.Addresses, addresses)
	Equal(t, facts.Results[0].Addresses, addresses)
	inside := facts.Namespaces[0].Interfaces
	Equal(t, inside, []node.Interface{{
		Name: "eth0", Index: inside[0].Index, Peer: inside[0].Peer, Addresses: []netip.Prefix{netip.PrefixFrom(addresses[0], 24), netip.PrefixFrom(addresses[1], 64)},
	}})
	Equal(t, len(a.Ports), 4)
	for i, port := range a.Ports {
		if port.Backend != backend || !port.Shadows(b.Ports[i]) || b.Ports[i].Shadows(port) {
			t.Errorf("%+v should shadow %+v", port, b.Ports[i])
		}
	}

	Sh(t, `exec >/dev/null 2>&1; ip netns exec $B busybox nc -ll -p 80 -e cat &`)
	var open net.Conn
	Eventually(t, func() bool {
		var err error
		open, err = net.DialTimeout("tcp", "172.26.5.3:80", time.Second)
		return err == nil
	})
	defer open.Close()
	const hostPort = "172.26.5.1:8080"
	if _, err := net.DialTimeout("tcp", hostPort, time.Second); err == nil {
		t.Fatal("the port is not shadowed")
	}
	udp, err := net.Dial("udp", hostPort)
	Must(t, err)
	defer udp.Close()
	_, err = udp.Write([]byte("x"))
	Must(t, err)
	Equal(t, udpFlowsTo(t, addresses[0]), 1)

	removeAndRestore(t, h, func() {
		Equal(t, udpFlowsTo(t, addresses[0]), 0)
		fresh, err := net.DialTimeout("tcp", hostPort, 10*time.Second)
		Must(t, err)
		defer fresh.Close()
		for _, conn := range []net.Conn{open, fresh} {
			Must(t, conn.SetDeadline(time.Now().Add(10*time.Second)))
			_, err := conn.Write([]byte("x"))
			Must(t, err)
			_, err = io.ReadFull(conn, make([]byte, 1))
			Must(t, err)
		}
	})
}

func udpFlowsTo(t *testing.T, address netip.Addr) (n int) {
	flows, err := netlink.ConntrackTableList(netlink.ConntrackTable, netlink.FAMILY_V4)
	Must(t, err)
	for _, flow := range flows {
		if flow.Forward.Protocol == 17 && flow.Reverse.SrcIP.Equal(address.AsSlice()) {
			n++
		}
	}
	return n
}

func TestRealNFTablesInThePluginsLayout(t *testing.T) {
	h := Sealed(t)
	if h == nil {
		return
	}
	script := `add table ip cni_hostport
		add chain ip cni_hostport hostports
		add chain ip cni_hostport hostip_hostports
		add table inet cni_plugins_masquerade
		add chain inet cni_plugins_masquerade masq_checks
		add rule ip cni_hostport hostports tcp dport 8080 dnat to 172.26.5.3:80 comment "` + IDB + `"
		add rule ip cni_hostport hostports tcp dport 8080 dnat to 10.88.0.2:80 comment "` + PodmanID + `"
		add rule ip cni_hostport hostip_hostports ip daddr 10.0.0.1 tcp dport 8080 dnat to 172.26.5.2:80 comment "` + IDA + `"
		add rule inet cni_plugins_masquerade masq_checks ip saddr 172.26.5.2 ip daddr != 172.26.5.0/24 masquerade comment "` +
		attachment{"nomad", IDA}.nftHash() + `, net: nomad, if: eth0, id: ` + IDA + `"
	`
	Write(t, "/run/rules", script)
	Sh(t, "nft -f /run/rules")
	groups := observe(t, h).RuleGroups
	Equal(t, []int{len(groups), len(groups[0].Rules)}, []int{2, 2})
	Equal(t, groups[0].Ports, []node.PortForward{{Protocol: "tcp", HostIP: ip("10.0.0.1"), HostPort: 8080, Target: netip.MustParseAddrPort("172.26.5.2:80"), Backend: node.NFTables, Order: 1}})
	Equal(t, groups[0].Ports[0].Shadows(groups[1].Ports[0]), true)
	removeAndRestore(t, h, func() { Equal(t, observe(t, h).RuleGroups[0].Rules, groups[1].Rules) })
}

// observe reads the rules, and the files and namespaces that the plugins made with them.
func observe(t testing.TB, h *machine.Host) *node.Host {
	t.Helper()
	files, err := cni.Read(h)
	Must(t, err)
	rules, err := Read(t.Context(), h)
	Must(t, err)
	found, err := namespaces.ReadNamed(h, nil)
	Must(t, err)
	return &node.Host{RuleGroups: rules.Groups(files, nil), Reservations: files.Reservations, Results: files.Results, Namespaces: found}
}
