package node

import (
	"net/netip"
)

// CNISetup is what the plugins were asked to set up for an allocation, by its cached result.
type CNISetup struct {
	// Plugins are the types of the plugins, in order.
	Plugins []string `json:"plugins"`
	// HostLocal says that the addresses came from the host-local plugin.
	HostLocal bool `json:"host_local,omitempty"`
	// Masquerade and Accepts say that there should be rules of those kinds for each address.
	Masquerade bool         `json:"masquerade,omitempty"`
	Accepts    bool         `json:"accepts,omitempty"`
	Ports      []MappedPort `json:"ports,omitempty"`
	// MAC is that of the allocation's interface. A repair keeps it, and the agent draws a new one for each network.
	MAC string `json:"mac,omitempty"`
	// Veth is the host's end of the pair that the bridge plugin made, and Link its state now.
	Veth string    `json:"veth,omitempty"`
	Link LinkState `json:"link,omitempty"`
	// Bridge is the veth's, and Gateways are the addresses that the plugin gave it.
	Bridge   string         `json:"bridge,omitempty"`
	Gateways []netip.Prefix `json:"gateways,omitempty"`
	// Routes are those that the namespace was given.
	Routes []Route `json:"routes,omitempty"`
}

// MappedPort is a host port that the portmap plugin was asked to forward.
type MappedPort struct {
	Protocol string `json:"protocol"`
	// HostIP is zero for every address of the host, in both families.
	HostIP   netip.Addr `json:"host_ip,omitzero"`
	HostPort uint16     `json:"host_port"`
}

// Takes reports whether a TCP connection to a place on the host is for this port.
func (p MappedPort) Takes(place netip.AddrPort) bool {
	return p.Overlaps(MappedPort{Protocol: "tcp", HostIP: place.Addr(), HostPort: place.Port()})
}

// LinkState is the state of a veth. It is empty if it is unknown.
type LinkState string

// The states of a veth.
const (
	LinkOnBridge  LinkState = "on-bridge"
	LinkOffBridge LinkState = "off-bridge"
	LinkGone      LinkState = "gone"
)

// The firewall chains that all allocations share.
const (
	HostPortChain = "CNI-HOSTPORT-DNAT"
	HairpinChain  = "CNI-HOSTPORT-MASQ"
	ForwardChain  = "CNI-FORWARD"
	// MarkChain marks the packets that HairpinChain masquerades. It is idle if either has lost its rule.
	MarkChain = "CNI-HOSTPORT-SETMARK"
	// AdminChain has the rule by which Nomad lets traffic in to its bridge.
	AdminChain = "NOMAD-ADMIN"
)

// Reconnection is what it takes to put a live allocation's network back as it was.
type Reconnection struct {
	// Result has a Setup.
	Result CachedResult `json:"result"`
	// Sandbox is the path of the namespace.
	Sandbox    string   `json:"sandbox"`
	PluginDirs []string `json:"plugin_dirs"`
	// Interface has every plugin run again. Without it, only the rules that are named here are written.
	Interface  bool `json:"interface,omitempty"`
	Masquerade bool `json:"masquerade,omitempty"`
	Accepts    bool `json:"accepts,omitempty"`
	Ports      bool `json:"ports,omitempty"`
	// ClearPorts removes its port rules before they are written.
	ClearPorts bool `json:"clear_ports,omitempty"`
	// Had are the rules that it had before.
	Had []RuleGroup `json:"had,omitempty"`
}

// Overlaps reports whether some traffic is for both ports.
func (p MappedPort) Overlaps(q MappedPort) bool {
	everywhere := func(ip netip.Addr) bool { return !ip.IsValid() || ip.IsUnspecified() }
	return p.Protocol == q.Protocol && p.HostPort == q.HostPort && (everywhere(p.HostIP) || everywhere(q.HostIP) || p.HostIP == q.HostIP)
}
