package node

import (
	"net/netip"
	"path/filepath"
	"slices"
)

const (
	// ResultsDir is where the CNI library caches the result of each ADD.
	ResultsDir = "/var/lib/cni/results"
	// AllocInterface is the name that the agent gives an allocation's interface.
	AllocInterface = "eth0"
	// CheckingBridge is the first release of the bridge plugin with which the agent runs CHECK, on any network.
	CheckingBridge = "1.3.0"
	// UnaskedPlugin stands for the release of a plugin that could not be run.
	UnaskedPlugin = "unknown"
)

// CNIDefinition is the file that defines a custom network for the agent.
type CNIDefinition struct {
	File string `json:"file"`
	// Plugins are the types of its plugins, in order.
	Plugins []string `json:"plugins"`
	// ReservationDir is where host-local reserves its addresses, whether or not that exists. It is empty without host-local.
	ReservationDir string `json:"reservation_dir,omitempty"`
	// NoCheck says that CHECK reaches none of its plugins: it is disabled, or the cniVersion has none.
	NoCheck bool `json:"no_check,omitempty"`
}

// ResultRecipe is what it takes, beside the kernel's view of the interface, to write an allocation's cached result again.
type ResultRecipe struct {
	Network string `json:"network"`
	Owner   string `json:"owner"`
	// Sandbox is the namespace's path as the agent spells it, since CHECK compares that as text.
	Sandbox   string         `json:"sandbox"`
	Addresses []netip.Prefix `json:"addresses"`
	Ports     []AskedPort    `json:"ports,omitempty"`
	// Definition is a custom network's file.
	Definition string `json:"definition,omitempty"`
	// ReservationDir has the addresses' reservations, or is to have those of Unreserved.
	ReservationDir string       `json:"reservation_dir,omitempty"`
	Unreserved     []netip.Addr `json:"unreserved,omitempty"`
	PluginDirs     []string     `json:"plugin_dirs"`
	Path           string       `json:"path"`
}

// AskedPort is a port as the agent gives it to the portmap plugin. Its JSON form is the plugin's.
type AskedPort struct {
	HostPort      int    `json:"HostPort"`
	ContainerPort int    `json:"ContainerPort"`
	Protocol      string `json:"Protocol"`
	HostIP        string `json:"HostIP"`
}

// Reservations are those that must be made for it.
func (r ResultRecipe) Reservations() (list []Reservation) {
	for _, ip := range r.Unreserved {
		list = append(list, Reservation{Network: r.Network, Dir: r.ReservationDir, IP: ip, Owner: r.Owner, Interface: AllocInterface})
	}
	return list
}

// ResultPath is the file in which the CNI library looks for an allocation's result.
func ResultPath(network, allocID string) string {
	return filepath.Join(ResultsDir, network+"-"+allocID+"-"+AllocInterface)
}

// PluginsAreChecked says whether the installed plugins are such that an agent which can run CHECK does.
// Releases of Nomad differ in the directories that they search, so plugins that disagree settle nothing.
func (h *Host) PluginsAreChecked() Truth {
	checked := func(release string) bool { return AtLeast(release, CheckingBridge) }
	switch {
	case slices.Contains(h.BridgePlugins, UnaskedPlugin):
		return Unknown
	case !slices.ContainsFunc(h.BridgePlugins, checked):
		return No
	case slices.ContainsFunc(h.BridgePlugins, func(release string) bool { return !checked(release) }):
		return Unknown
	}
	return Yes
}

// LacksCNIFiles reports whether a connected namespace has no sound cached result, or no reservation where its result calls for one.
func (h *Host) LacksCNIFiles() bool {
	whole, reserved := map[string]bool{}, map[string]bool{}
	for _, r := range h.Reservations {
		reserved[r.Owner] = true
	}
	for _, r := range h.Results {
		whole[r.Owner] = whole[r.Owner] || r.Sound() && (reserved[r.Owner] || r.Setup == nil || !r.Setup.HostLocal)
	}
	return slices.ContainsFunc(h.Namespaces, func(ns Namespace) bool { return !whole[ns.AllocID] && len(ns.Addresses()) > 0 })
}

// Sound reports whether the CNI library could take a result from the file.
func (r CachedResult) Sound() bool { return !r.Garbled && r.Unreadable == "" }
