package cni

import (
	"cmp"
	"encoding/json"
	"net/netip"
	"slices"
	"strings"

	"github.com/containernetworking/cni/libcni"

	"github.com/statedoctor/statedoctor/internal/node"
)

// cachedAdd is libcni's record of an ADD: what the plugins were given, and what they answered.
type cachedAdd struct {
	Config         []byte                     `json:"config"`
	Args           [][2]string                `json:"cniArgs"`
	CapabilityArgs map[string]json.RawMessage `json:"capabilityArgs"`
	RawResult      json.RawMessage            `json:"result"`

	list *libcni.NetworkConfigList
	// plugins are in the order of list.Plugins.
	plugins []pluginSettings
	result  struct {
		Interfaces []cachedInterface `json:"interfaces"`
		IPs        []struct {
			Address netip.Prefix `json:"address"`
			Gateway netip.Addr   `json:"gateway"`
		} `json:"ips"`
		Routes []struct {
			Destination netip.Prefix `json:"dst"`
			Gateway     netip.Addr   `json:"gw"`
		} `json:"routes"`
	}
}

type cachedInterface struct {
	Name    string `json:"name"`
	MAC     string `json:"mac,omitempty"`
	Sandbox string `json:"sandbox,omitempty"`
}

// pluginSettings are those of the standard plugins that say what they change on the host.
type pluginSettings struct {
	Bridge           string  `json:"bridge"`
	ForceAddress     bool    `json:"forceAddress"`
	IsGateway        bool    `json:"isGateway"`
	IsDefaultGateway bool    `json:"isDefaultGateway"`
	VLAN             int     `json:"vlan"`
	IPMasq           bool    `json:"ipMasq"`
	IPMasqBackend    *string `json:"ipMasqBackend"`
	Backend          string  `json:"backend"`
}

// The types of the standard plugins.
const (
	bridgePlugin   = "bridge"
	ptpPlugin      = "ptp"
	firewallPlugin = "firewall"
	portmapPlugin  = "portmap"
)

func parseCachedAdd(content []byte) (c *cachedAdd, err error) {
	c = &cachedAdd{}
	if err := json.Unmarshal(content, c); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(c.RawResult, &c.result); err != nil {
		return nil, err
	}
	if c.list, err = libcni.NetworkConfFromBytes(c.Config); err != nil {
		return nil, err
	}
	c.plugins = make([]pluginSettings, len(c.list.Plugins))
	for i, plugin := range c.list.Plugins {
		// Other plugins may give these names another meaning.
		if slices.Contains([]string{bridgePlugin, ptpPlugin, firewallPlugin}, plugin.Network.Type) {
			if err := json.Unmarshal(plugin.Bytes, &c.plugins[i]); err != nil {
				return nil, err
			}
		}
	}
	return c, nil
}

// setupOf is nil for a file that is cut short, or too old to say what was asked for.
func setupOf(content []byte) *node.CNISetup {
	c, err := parseCachedAdd(content)
	if err != nil {
		return nil
	}
	setup := &node.CNISetup{Routes: c.routes()}
	for _, made := range c.result.Interfaces {
		if made.Sandbox != "" && made.Name != "lo" {
			setup.MAC = cmp.Or(setup.MAC, made.MAC)
		}
	}
	for i, plugin := range c.list.Plugins {
		conf, settings := plugin.Network, c.plugins[i]
		setup.Plugins = append(setup.Plugins, conf.Type)
		setup.HostLocal = setup.HostLocal || conf.IPAM.Type == "host-local"
		setup.Masquerade = setup.Masquerade || settings.IPMasq
		switch conf.Type {
		case bridgePlugin:
			// It answers with the bridge, the host's end and the container's end.
			if made := c.result.Interfaces; len(made) >= 3 && made[1].Sandbox == "" && made[2].Sandbox != "" {
				setup.Bridge, setup.Veth = made[0].Name, made[1].Name
			}
			// A VLAN's gateway is on an interface of its own.
			if (settings.IsGateway || settings.IsDefaultGateway) && settings.VLAN == 0 {
				setup.Gateways = c.gateways()
			}
		case firewallPlugin:
			// With no back end named it may have used firewalld, whose rules are not read.
			setup.Accepts = settings.Backend == "iptables"
		case portmapPlugin:
			if conf.Capabilities["portMappings"] {
				setup.Ports = c.ports()
			}
		}
	}
	return setup
}

func (c *cachedAdd) ports() (ports []node.MappedPort) {
	var asked []struct {
		HostPort         uint16
		Protocol, HostIP string
	}
	if json.Unmarshal(c.CapabilityArgs["portMappings"], &asked) != nil {
		return nil
	}
	for _, port := range asked {
		ip, _ := netip.ParseAddr(port.HostIP)
		ports = append(ports, node.MappedPort{Protocol: strings.ToLower(port.Protocol), HostIP: ip.Unmap(), HostPort: port.HostPort})
	}
	return ports
}

// addresses are those that the allocation was given, each with its subnet.
func (c *cachedAdd) addresses() (prefixes []netip.Prefix) {
	for _, ip := range c.result.IPs {
		if ip.Address.IsValid() && !ip.Address.Addr().IsLoopback() {
			prefixes = append(prefixes, ip.Address)
		}
	}
	return prefixes
}

func (c *cachedAdd) gateways() (prefixes []netip.Prefix) {
	for _, ip := range c.result.IPs {
		if gateway := netip.PrefixFrom(ip.Gateway, ip.Address.Bits()); gateway.IsValid() {
			prefixes = append(prefixes, gateway)
		}
	}
	return prefixes
}

// routes gives each its gateway. One that names none has that of the first address in its family.
func (c *cachedAdd) routes() (routes []node.Route) {
	for _, r := range c.result.Routes {
		for _, gateway := range c.gateways() {
			if !r.Gateway.IsValid() && gateway.Addr().Is4() == r.Destination.Addr().Is4() {
				r.Gateway = gateway.Addr()
			}
		}
		if r.Destination.IsValid() {
			routes = append(routes, node.Route{Destination: r.Destination.Masked(), Gateway: r.Gateway})
		}
	}
	return routes
}

// inside returns the allocation's interface as the plugins made it.
func (c *cachedAdd) inside(name string) cachedInterface {
	for _, made := range c.result.Interfaces {
		if made.Name == name && made.Sandbox != "" {
			return made
		}
	}
	return cachedInterface{}
}

// noteLinks fills in the state of each result's veth. It stays unknown if the kernel cannot be asked.
func noteLinks(results ...node.CachedResult) {
	if len(results) == 0 {
		return
	}
	links, err := readLinks()
	for _, r := range results {
		if err != nil || r.Setup == nil || r.Setup.Veth == "" {
			continue
		}
		if r.Setup.Link = links[r.Setup.Veth]; r.Setup.Link == "" {
			r.Setup.Link = node.LinkGone
		}
	}
}
