package node

import (
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Namespace is a network namespace, or the file that an allocation's has left. A path that does not exist is not listed.
type Namespace struct {
	// ID tells one namespace from another while both exist. It is empty for a plain file.
	ID      string `json:"id,omitempty"`
	AllocID string `json:"alloc_id"`
	Path    string `json:"path"`
	// ContainerID is the pause container whose sandbox this is, if any.
	ContainerID string `json:"container_id,omitempty"`
	// Mounted is false for a leftover plain file.
	Mounted bool `json:"mounted"`
	// Unreadable is why it could not be entered. Interfaces is then unknown.
	Unreadable string `json:"unreadable,omitempty"`
	// Interfaces leaves out loopback and the kernel's fallback tunnel devices.
	Interfaces []Interface `json:"interfaces,omitempty"`
	// Number is the host's for it, counted from 1, if one of the host's interfaces leads to it. It is not read for an allocation's.
	Number int `json:"number,omitempty"`
	// Routing is nil if it was not read, as the host's own never is.
	Routing *Routing `json:"routing,omitempty"`
	// Occupants counts the processes in it, a pause container's init included.
	Occupants int `json:"occupants,omitempty"`
}

// Interface is a network interface with its addresses, link-local ones aside.
type Interface struct {
	Name      string         `json:"name"`
	Addresses []netip.Prefix `json:"addresses,omitempty"`
	Down      bool           `json:"down,omitempty"`
	// Index is the kernel's number for it. Peer is that of a veth's other end, in whichever namespace that is.
	Index int `json:"index,omitempty"`
	Peer  int `json:"peer,omitempty"`
}

// BridgeNetwork is the CNI network of Nomad's bridge mode.
const BridgeNetwork = "nomad"

// CNINetwork is [BridgeNetwork] or a network defined in CNIConfigDir.
type CNINetwork struct {
	Name string `json:"name"`
	// Dirs are its reservation directories that exist.
	Dirs []string `json:"dirs,omitempty"`
	// Ranges are its host-local ranges. BridgeNetwork's are in the agent's config instead.
	Ranges []Range `json:"ranges,omitempty"`
	// Definition is nil for BridgeNetwork.
	Definition *CNIDefinition `json:"definition,omitempty"`
}

// Range is a range of addresses. Start and End are zero unless configured.
type Range struct {
	Subnet netip.Prefix `json:"subnet"`
	Start  netip.Addr   `json:"start,omitzero"`
	End    netip.Addr   `json:"end,omitzero"`
}

// Reservation is one host-local address file.
type Reservation struct {
	Network string     `json:"network"`
	Dir     string     `json:"dir"`
	IP      netip.Addr `json:"ip"`
	// Owner is the container ID, which for Nomad is the allocation ID, or empty for an
	// empty file. Another runtime's IDs are listed too.
	Owner string `json:"owner,omitempty"`
	// Interface is empty in the old format.
	Interface string    `json:"interface,omitempty"`
	ModTime   time.Time `json:"mod_time"`
	// Unreadable is why Owner is [UnknownOwner].
	Unreadable string `json:"unreadable,omitempty"`
}

// InRun reports whether a directory of reservations is kept in memory, and so does not outlast a reboot.
func InRun(dir string) bool { return strings.Contains(dir, "/run/cni/") }

// Path is the reservation's file.
func (r Reservation) Path() string { return filepath.Join(r.Dir, r.IP.String()) }

// CachedResult is libcni's record of an allocation's ADD.
type CachedResult struct {
	Path      string       `json:"path"`
	Network   string       `json:"network"`
	Owner     string       `json:"owner"`
	Interface string       `json:"interface,omitempty"`
	Addresses []netip.Addr `json:"addresses,omitempty"`
	NetNS     string       `json:"netns,omitempty"`
	// Setup is nil if the file does not say what the plugins were asked for.
	Setup *CNISetup `json:"setup,omitempty"`
	// Garbled says that the file holds no result, and Unreadable is why only its name is known.
	Garbled    bool   `json:"garbled,omitempty"`
	Unreadable string `json:"unreadable,omitempty"`
}

// RuleGroup is a set of firewall rules that is removed and put back as one: either all
// that carry one allocation's name on one network, or, with no Owner, the firewall
// plugin's comment-less accept rules for the one address in Addresses. The latter may be
// any runtime's: only the address ties them to an allocation.
type RuleGroup struct {
	Network string `json:"network,omitempty"`
	Owner   string `json:"owner,omitempty"`
	// Addresses are the masqueraded sources and the targets of Ports.
	Addresses []netip.Addr  `json:"addresses,omitempty"`
	Ports     []PortForward `json:"ports,omitempty"`
	// Chains are the group's own chains.
	Chains []Chain `json:"chains,omitempty"`
	// Rules are those in its own chains and in shared ones, in order.
	Rules []Rule `json:"rules,omitempty"`
}

// PortForward is a host port that is forwarded to an allocation.
type PortForward struct {
	Protocol string `json:"protocol"`
	// HostIP is zero for every address of the host.
	HostIP   netip.Addr     `json:"host_ip,omitzero"`
	HostPort uint16         `json:"host_port"`
	Target   netip.AddrPort `json:"target"`
	Backend  Backend        `json:"backend"`
	// Order is the precedence within Backend: the lowest matching one gets the traffic.
	Order int `json:"order"`
}

// Shadows reports whether p takes traffic that q would otherwise get. Between two back
// ends the winner cannot be told from the rules, and each counts as shadowing the other.
func (p PortForward) Shadows(q PortForward) bool {
	return p.Protocol == q.Protocol && p.HostPort == q.HostPort && p.Target != q.Target &&
		p.Target.Addr().Is4() == q.Target.Addr().Is4() &&
		(!p.HostIP.IsValid() || !q.HostIP.IsValid() || p.HostIP == q.HostIP) &&
		(p.Backend != q.Backend || p.Order < q.Order)
}

// Backend is where rules live.
type Backend string

// The back ends.
const (
	IPTablesLegacy Backend = "iptables-legacy"
	IPTablesNFT    Backend = "iptables-nft"
	NFTables       Backend = "nftables"
)

// Chain names a firewall chain.
type Chain struct {
	Backend Backend `json:"backend"`
	// Family is "ip", "ip6" or, for NFTables, "inet".
	Family string `json:"family"`
	Table  string `json:"table"`
	Name   string `json:"name"`
}

// Rule is one firewall rule.
type Rule struct {
	Chain Chain `json:"chain"`
	// Spec is the rule as its back end prints it: iptables' arguments after the chain's
	// name, or nft's JSON.
	Spec string `json:"spec"`
}

// Network returns a CNI network of Nomad's by name, or nil.
func (n *Node) Network(name string) *CNINetwork {
	i := slices.IndexFunc(n.Host.Networks, func(network CNINetwork) bool { return network.Name == name })
	if i < 0 {
		return nil
	}
	return &n.Host.Networks[i]
}

// FamilyOf is "ip" or "ip6".
func FamilyOf(ip netip.Addr) string {
	if ip.Is4() {
		return "ip"
	}
	return "ip6"
}

// HasAll reports whether each of the addresses is on one of the namespace's interfaces.
func (ns Namespace) HasAll(ips []netip.Addr) bool {
	has := ns.Addresses()
	return !slices.ContainsFunc(ips, func(ip netip.Addr) bool { return !slices.Contains(has, ip) })
}

// Addresses returns those on its interfaces.
func (ns Namespace) Addresses() (ips []netip.Addr) {
	for _, nic := range ns.Interfaces {
		for _, prefix := range nic.Addresses {
			ips = append(ips, prefix.Addr())
		}
	}
	return ips
}

// Name is how a message refers to it.
func (ns Namespace) Name() string {
	if ns.Path == "" {
		return "the namespace with " + ns.ID
	}
	return "the namespace at " + ns.Path
}
