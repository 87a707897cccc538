package checks

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

var (
	hostIP       = netip.MustParseAddr("192.0.2.11")
	containerIP  = netip.MustParseAddr("10.89.0.2")
	anywhere     = netip.MustParsePrefix("0.0.0.0/0")
	bridgeIP     = netip.MustParsePrefix("172.26.64.1/20")
	dockerBridge = netip.MustParsePrefix("10.89.0.1/24")
)

// ownNetworkRead gives the host an uplink, and a bridge with one veth.
func ownNetworkRead(bridge string, gateway netip.Prefix) bend {
	return func(s *scene) {
		s.Host.Own = &node.OwnNetwork{Links: []node.Link{
			{Interface: node.Interface{Name: "lan", Index: 2, Addresses: []netip.Prefix{netip.PrefixFrom(hostIP, 24)}}},
			{Interface: node.Interface{Name: bridge, Index: 3, Addresses: []netip.Prefix{gateway}}},
			{Interface: node.Interface{Name: "veth1", Index: 4, Peer: 2}, Master: bridge, Far: 1},
		}}
	}
}

func (s *scene) bridge() *node.Link  { return &s.Host.Own.Links[1] }
func (s *scene) hostEnd() *node.Link { return &s.Host.Own.Links[2] }

// plugged is wired, with all that is read of the interfaces and routes.
func plugged(s *scene) {
	both(wired, ownNetworkRead("nomad", bridgeIP), taskIn(ownNetNS))(s)
	setup, ns := s.Host.Results[0].Setup, &s.Host.Namespaces[0]
	setup.Bridge, setup.Gateways, setup.Routes = "nomad", []netip.Prefix{bridgeIP}, []node.Route{{Destination: anywhere, Gateway: bridgeIP.Addr()}}
	ns.Interfaces[0].Index, ns.Interfaces[0].Peer = 2, 4
	ns.Routing = &node.Routing{Destinations: []netip.Prefix{anywhere, bridgeIP.Masked()}}
	s.local.Ports = []boltstate.Port{{Label: "http", Value: 8080, To: 80, HostIP: hostIP.String()}}
}

// onDockerNetwork runs the task in a container with a network of Docker's, which publishes its port.
func onDockerNetwork(s *scene) {
	both(rebooted, released, driver("docker"), ownNetworkRead("br-0123456789ab", dockerBridge))(s)
	s.local.NetworkMode, s.server.NetworkMode, s.local.Network, s.Host.NetNS = "host", "host", nil, hostNetNS
	s.local.Ports = []boltstate.Port{{Label: "http", Value: 8080, To: 80, HostIP: hostIP.String()}}
	task := &s.local.Tasks[0]
	task.Handle, task.OwnAddress, task.Advertised = &boltstate.Handle{ContainerID: "c"}, containerIP.String(), true
	s.Host.Containers = []node.Container{{
		ID: "c", Name: "t-" + webID, AllocID: webID, Task: "t", Running: true, PID: 101, AllocDir: allocDir, NetworkMode: "shop", Address: containerIP.String(),
		Net: node.ContainerNet{Gateways: []netip.Prefix{dockerBridge}, Published: []node.MappedPort{{Protocol: "tcp", HostIP: hostIP, HostPort: 8080}}},
	}}
	s.Host.Processes = []node.Process{{PID: 101, AllocID: webID, Task: "t", Role: node.RoleTask, Strong: true, AllocDir: allocDir, NetNS: "net:[7]"}}
	s.Host.OtherNamespaces = []node.Namespace{{
		ID: "net:[7]", Path: "/run/docker/netns/1", Mounted: true, Number: 1, Routing: &node.Routing{Destinations: []netip.Prefix{anywhere}},
		Interfaces: []node.Interface{{Name: "eth0", Index: 2, Peer: 4, Addresses: []netip.Prefix{netip.PrefixFrom(containerIP, 24)}}},
	}}
}

func wantCommands(t *testing.T, check Check, b bend, want ...string) {
	t.Helper()
	s := newScene()
	b(s)
	if found := s.findings(check); len(found) != 1 || !slices.Equal(found[0].Commands, want) {
		t.Errorf("want one finding with the commands\n%s\ngot %+v", strings.Join(want, "\n"), found)
	}
}

func routes(to ...netip.Prefix) bend {
	return func(s *scene) { s.Host.Namespaces[0].Routing.Destinations = to }
}

func interfaceDown(s *scene) { s.Host.Namespaces[0].Interfaces[0].Down = true }
func gatewayGone(s *scene)   { s.bridge().Addresses = nil }
func notForwarded(family string) bend {
	return func(s *scene) { s.bridge().Unforwarded = []string{family} }
}

func TestWiringOfAGroupsNetwork(t *testing.T) {
	plugin := func(name string) bend {
		return cniSetup(func(c *node.CNISetup) { c.Plugins = append(c.Plugins, name) })
	}
	offBridge := both(veth(node.LinkOffBridge), func(s *scene) { s.hostEnd().Master = "" })
	twinIn := func(bridge string) bend {
		return func(s *scene) {
			s.Host.Own.Links = append(s.Host.Own.Links, node.Link{Interface: node.Interface{Name: "veth2", Index: 5, Peer: 2}, Master: bridge, Far: 2})
			s.Host.OtherNamespaces = []node.Namespace{{ID: "net:[7]", Number: 2, Interfaces: []node.Interface{
				{Name: "eth0", Index: 2, Peer: 5, Addresses: []netip.Prefix{netip.PrefixFrom(webIP, 20)}},
			}}}
		}
	}
	expect(t, brokenSandbox, plugged,
		verdict{name: "another namespace has its address", bend: twinIn("nomad"), want: "error advice", says: "behind veth2"},
		verdict{name: "its interface is down", bend: interfaceDown, want: "error advice", says: "no network: its interface eth0 is down"},
		verdict{name: "loopback is down", bend: func(s *scene) { s.Host.Namespaces[0].Routing.LoopbackDown = true }, want: "error advice", says: "loopback"},
		verdict{name: "no default route", bend: routes(bridgeIP.Masked()), want: "error advice", says: "no route to 0.0.0.0/0"},
		verdict{name: "no route at all", bend: routes(), want: "error advice", says: "no route to 172.26.64.0/20"},
		verdict{name: "the veth is down", bend: func(s *scene) { s.hostEnd().Down = true }, want: "error advice", says: "veth1, is down"},
		verdict{name: "in another bridge", bend: func(s *scene) { s.hostEnd().Master = "lan" }, want: "error advice", says: "not in bridge nomad"},
		verdict{name: "off the bridge", bend: offBridge, want: "error safe"},
		verdict{name: "off the bridge, in a mesh", bend: both(offBridge, plugin("consul-cni")), want: "error advice", says: "not in bridge nomad"},
		verdict{name: "the bridge is down", bend: func(s *scene) { s.bridge().Down = true }, want: "error advice", says: "bridge nomad is down"},
		verdict{name: "no gateway", bend: gatewayGone, want: "error advice", says: "gateway address 172.26.64.1"},
		verdict{name: "no forwarding", bend: notForwarded("ip"), want: "error advice", says: "does not forward"},
		verdict{name: "routed elsewhere", want: "error advice", says: "sends those packets to vpn0",
			bend: func(s *scene) { s.bridge().Unrouted = []node.Detour{{Subnet: bridgeIP.Masked(), Via: "vpn0"}} }},
		verdict{name: "one of two addresses is gone", want: "error advice", says: "has fd00::2",
			bend: func(s *scene) { s.Host.Results[0].Addresses = []netip.Addr{webIP, netip.MustParseAddr("fd00::2")} }},
		verdict{name: "with no cached result", bend: both(interfaceDown, func(s *scene) { s.Host.Results = nil }), want: "error advice"},

		verdict{name: "mended"},
		verdict{name: "the same address on another bridge", bend: twinIn("lan")},
		verdict{name: "a default route is enough", bend: routes(anywhere)},
		verdict{name: "no plugin brought loopback up", bend: func(s *scene) {
			s.Host.Namespaces[0].Routing.LoopbackDown, s.Host.Results[0].Setup.Plugins = true, []string{"bridge"}
		}},
		verdict{name: "its routes were not read", bend: func(s *scene) { s.Host.Namespaces[0].Routing = nil }},
		verdict{name: "only IPv6 is not forwarded", bend: notForwarded("ip6")},
		verdict{name: "the bridge is not its gateway", bend: both(gatewayGone, notForwarded("ip"), cniSetup(func(c *node.CNISetup) { c.Gateways = nil }))},
		verdict{name: "an unknown plugin has the veth", bend: both(offBridge, plugin("other"))},
		verdict{name: "another namespace's veth has that index", bend: func(s *scene) { s.hostEnd().Down, s.hostEnd().Peer = true, 9 }},
		verdict{name: "the host's network was not read", bend: both(routes(), func(s *scene) { s.Host.Own = nil })},
		verdict{name: "it is being stopped", bend: both(interfaceDown, serverHas("stop", "running"))},
		verdict{name: "no task runs yet", bend: both(gatewayGone, processesGone)},
	)
	in := "nsenter --net=/run/netns/" + webID + " ip "
	wantCommands(t, brokenSandbox, both(plugged, interfaceDown, routes(), gatewayGone),
		in+"link set dev eth0 up", in+"route add 0.0.0.0/0 dev eth0 via 172.26.64.1", "ip address add 172.26.64.1/20 dev nomad")
	wantCommands(t, brokenSandbox, both(plugged, func(s *scene) { s.bridge().Addresses = []netip.Prefix{dockerBridge} }), "nomad alloc stop -namespace=default "+webID)
}

func TestATaskOutsideItsNamespace(t *testing.T) {
	oldNamespace := func(ip netip.Addr) bend {
		return func(s *scene) {
			s.Host.OtherNamespaces = []node.Namespace{{ID: "net:[7]", Interfaces: []node.Interface{{Name: "eth0", Addresses: []netip.Prefix{netip.PrefixFrom(ip, 20)}}}}}
		}
	}
	unnamed := func(s *scene) { s.Host.Namespaces = nil }
	left, sibling := taskIn("net:[7]"), alsoRuns("side", ownNetNS)
	expect(t, brokenSandbox, plugged,
		verdict{name: "in the old one", bend: both(left, sibling, oldNamespace(successorIP)), want: "error advice", says: "has made a new namespace"},
		verdict{name: "nothing is left inside", bend: left, want: "error advice", says: "task t runs outside"},
		verdict{name: "it may have left by itself", bend: both(left, sibling), want: "notice advice"},
		verdict{name: "in the host's", bend: taskIn(hostNetNS), want: "notice advice"},
		verdict{name: "the namespace has lost its name", bend: both(left, oldNamespace(webIP), unnamed), want: "warning advice", says: "lost its name"},
		verdict{name: "and its interface", bend: both(left, unnamed), want: "error advice"},

		verdict{name: "one process is inside", bend: both(left, alsoRuns("t", ownNetNS))},
		verdict{name: "only the agent sees the mount", bend: both(left, oldNamespace(webIP), func(s *scene) {
			s.Host.Namespaces = []node.Namespace{{AllocID: webID, Path: "/run/netns/" + webID}}
		})},
		verdict{name: "its container has its own network_mode", bend: both(left, driver("docker"), func(s *scene) {
			s.Host.Containers = []node.Container{{ID: "c", Name: "t-" + webID, AllocID: webID, Task: "t", Running: true, NetworkMode: "bridge"}}
		})},
	)
}

func TestWiringOfAContainersOwnNetwork(t *testing.T) {
	detached := func(s *scene) {
		s.Host.OtherNamespaces, s.Host.Containers[0].Address, s.Host.Containers[0].Net = nil, "", node.ContainerNet{}
	}
	expect(t, brokenSandbox, onDockerNetwork,
		verdict{name: "disconnected", bend: detached, want: "error advice", says: "no interface in its namespace has 10.89.0.2"},
		verdict{name: "its address is gone", bend: func(s *scene) { s.Host.OtherNamespaces[0].Interfaces[0].Addresses = nil }, want: "error advice"},
		verdict{name: "the bridge was deleted", bend: func(s *scene) { s.hostEnd().Master = "" }, want: "error advice", says: "in no bridge"},
		verdict{name: "no gateway", bend: gatewayGone, want: "error advice", says: "10.89.0.1"},
		verdict{name: "no route", bend: func(s *scene) { s.Host.OtherNamespaces[0].Routing.Destinations = nil }, want: "error advice"},

		verdict{name: "mended"},
		verdict{name: "it never had an address", bend: both(detached, func(s *scene) { s.local.Tasks[0].OwnAddress = "" })},
		verdict{name: "its runtime took the address", bend: both(detached, func(s *scene) { s.Host.Containers[0].Net.Emulated = true })},
		verdict{name: "not every namespace was read", bend: both(detached, namespaceUnread)},
		verdict{name: "the handle is of an earlier container", bend: both(detached, func(s *scene) { s.Host.Containers[0].ID = "new" })},
		verdict{name: "its veth ends in another namespace", bend: both(gatewayGone, func(s *scene) { s.Host.OtherNamespaces[0].Number = 0 })},
		verdict{name: "Podman's internal network", bend: both(notForwarded("ip"), func(s *scene) {
			s.Host.Containers[0].Podman, s.Host.OtherNamespaces[0].Routing.Destinations = "unix:///run/podman.sock", []netip.Prefix{dockerBridge.Masked()}
		})},
		verdict{name: "its task has just started", bend: both(detached, besideAgent, events(0, "Started"))},
		verdict{name: "the gateway is a router", bend: both(gatewayGone, func(s *scene) { s.bridge().Name, s.hostEnd().Master = "br0", "br0" })},
	)
	wantCommands(t, brokenSandbox, both(onDockerNetwork, detached), "nomad alloc restart -namespace=default -task=t "+webID)
}

func TestAStartIsHeldBackOnlyByWiringThatItChecks(t *testing.T) {
	for name, c := range map[string]struct {
		bend bend
		to   string
		want Harm
	}{
		"a route":                 {routes(), "1.11.3", MayFail},
		"a route, and no CHECK":   {routes(), "1.7.7", NoHarm},
		"the host's own settings": {notForwarded("ip"), "1.11.3", NoHarm},
	} {
		s := newScene()
		both(plugged, c.bend)(s)
		f := s.findings(brokenSandbox)[0]
		if e, _ := (Start{Node: s.Node, To: c.to}).Effect(f, s.Alloc(webID)); e.Harm != c.want || e.Why == "" {
			t.Errorf("%s: got %+v", name, e)
		}
	}
}
