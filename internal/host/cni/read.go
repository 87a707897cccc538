// Package cni reads and changes the files of the CNI plugins: networks, address reservations and cached results.
package cni

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/utils"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// State is what the plugins' files hold.
type State struct {
	Networks     []node.CNINetwork
	Reservations []node.Reservation
	Results      []node.CachedResult
}

// defaultDataDirs are host-local's own default, and the place that Nomad uses from 1.9.4.
var defaultDataDirs = []string{"/var/lib/cni/networks", "/var/run/cni", "/run/cni"}

// Read reads the files of every network that Nomad can use.
func Read(h *machine.Host) (State, error) {
	var trouble machine.Problems
	state := State{Networks: readNetworks(h, &trouble)}
	state.Reservations = reservationsIn(state.Networks, &trouble)
	for _, dir := range h.DistinctDirs([]string{h.Path("/var/lib/cni/results")}, &trouble) {
		state.Results = readResults(dir, state.Networks, &trouble)
	}
	if h.Live() {
		noteLinks(state.Results...)
	}
	return state, trouble.Err()
}

func readNetworks(h *machine.Host, trouble *machine.Problems) []node.CNINetwork {
	networks := []node.CNINetwork{{Name: node.BridgeNetwork}}
	var files []string
	if h.CNIConfigDir != "" {
		var err error
		files, err = libcni.ConfFiles(h.CNIConfigDir, []string{".conflist", ".conf", ".json"})
		trouble.Add(err)
	}
	for _, file := range files {
		network, err := readNetwork(h, file)
		if err != nil {
			trouble.Add(machine.WithHelp(fmt.Errorf("%s: %w", file, err), "correct or remove that file"))
			continue
		}
		if i := slices.IndexFunc(networks, func(n node.CNINetwork) bool { return n.Name == network.Name }); i >= 0 {
			networks[i].Dirs = append(networks[i].Dirs, network.Dirs...)
		} else {
			networks = append(networks, network)
		}
	}
	for i, network := range networks {
		for _, dir := range defaultDataDirs {
			network.Dirs = append(network.Dirs, filepath.Join(h.Path(dir), network.Name))
		}
		networks[i].Dirs = h.DistinctDirs(network.Dirs, trouble)
	}
	return networks
}

type ipamRange struct {
	Subnet     netip.Prefix `json:"subnet"`
	RangeStart netip.Addr   `json:"rangeStart"`
	RangeEnd   netip.Addr   `json:"rangeEnd"`
}

func readNetwork(h *machine.Host, file string) (node.CNINetwork, error) {
	name, plugins, err := loadNetwork(file)
	if err != nil {
		return node.CNINetwork{}, err
	}
	// The name becomes part of a path.
	if err := utils.ValidateNetworkName(name); err != nil {
		return node.CNINetwork{}, err
	}
	network := node.CNINetwork{Name: name}
	for _, plugin := range plugins {
		if plugin.Network.IPAM.Type != "host-local" {
			continue
		}
		var conf struct {
			IPAM struct {
				ipamRange
				DataDir string        `json:"dataDir"`
				Ranges  [][]ipamRange `json:"ranges"`
			} `json:"ipam"`
		}
		if err := json.Unmarshal(plugin.Bytes, &conf); err != nil {
			return node.CNINetwork{}, err
		}
		if conf.IPAM.DataDir != "" {
			network.Dirs = append(network.Dirs, filepath.Join(h.Rooted(conf.IPAM.DataDir), name))
		}
		for _, r := range append([]ipamRange{conf.IPAM.ipamRange}, slices.Concat(conf.IPAM.Ranges...)...) {
			if r.Subnet.IsValid() {
				network.Ranges = append(network.Ranges, node.Range{Subnet: r.Subnet.Masked(), Start: r.RangeStart, End: r.RangeEnd})
			}
		}
	}
	return network, nil
}

func loadNetwork(file string) (name string, plugins []*libcni.PluginConfig, err error) {
	if filepath.Ext(file) == ".conflist" {
		list, err := libcni.NetworkConfFromFile(file)
		if err != nil {
			return "", nil, err
		}
		return list.Name, list.Plugins, nil
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return "", nil, err
	}
	plugin, err := libcni.NetworkPluginConfFromBytes(content)
	if err != nil {
		return "", nil, err
	}
	return plugin.Network.Name, []*libcni.PluginConfig{plugin}, nil
}

func readReservations(network, dir string, trouble *machine.Problems) []node.Reservation {
	entries, err := os.ReadDir(dir)
	trouble.AddUnlessMissing(err)
	var found []node.Reservation
	for _, entry := range entries {
		ip, err := netip.ParseAddr(entry.Name())
		if err != nil || ip.String() != entry.Name() {
			continue // the lock or a cursor
		}
		r := node.Reservation{Network: network, Dir: dir, IP: ip}
		file, err := fsutil.ReadForUndo(r.Path())
		if err != nil {
			trouble.AddUnlessMissing(err)
			continue
		}
		r.Owner, r.Interface = parseReservation(file.Content)
		r.ModTime = file.ModTime
		found = append(found, r)
	}
	slices.SortFunc(found, func(a, b node.Reservation) int { return a.IP.Compare(b.IP) })
	return found
}

// parseReservation reads both formats. A power loss can leave zeros, which count as empty.
func parseReservation(content []byte) (owner, iface string) {
	const maxName = 256
	owner, iface, _ = strings.Cut(strings.Trim(string(content), "\x00 \t\r\n"), "\n")
	owner, iface = strings.TrimSpace(owner), strings.TrimSpace(iface)
	return owner[:min(len(owner), maxName)], iface[:min(len(iface), maxName)]
}

func readResults(dir string, networks []node.CNINetwork, trouble *machine.Problems) []node.CachedResult {
	entries, err := os.ReadDir(dir)
	trouble.AddUnlessMissing(err)
	var found []node.CachedResult
	for _, entry := range entries {
		for _, network := range networks {
			result, err := readResult(filepath.Join(dir, entry.Name()), network.Name)
			if err == nil {
				found = append(found, result)
			} else if !errors.Is(err, fsutil.ErrChanged) {
				trouble.AddUnlessMissing(err)
			}
		}
	}
	return found
}

// readResult gives ErrChanged if path is not the result of an allocation on that network.
func readResult(path, network string) (node.CachedResult, error) {
	name, onNetwork := strings.CutPrefix(filepath.Base(path), network+"-")
	owner, iface, named := machine.SplitIDAndName(name)
	if !onNetwork || !named {
		return node.CachedResult{}, fmt.Errorf("%s is not an allocation's result: %w", path, fsutil.ErrChanged)
	}
	file, err := fsutil.ReadForUndo(path)
	if err != nil {
		return node.CachedResult{}, err
	}
	type addresses struct {
		IPs []struct {
			Address netip.Prefix `json:"address"`
		} `json:"ips"`
	}
	var cached struct {
		addresses             // older files are the bare result
		ContainerID string    `json:"containerId"`
		NetNS       string    `json:"netns"`
		Result      addresses `json:"result"`
	}
	// A file that a power loss cut short is still known by its name.
	_ = json.Unmarshal(file.Content, &cached)
	if cached.ContainerID != "" && cached.ContainerID != owner {
		return node.CachedResult{}, fmt.Errorf("%s belongs to another container: %w", path, fsutil.ErrChanged)
	}
	result := node.CachedResult{Path: path, Network: network, Owner: owner, Interface: iface, NetNS: cached.NetNS, Setup: setupOf(file.Content)}
	for _, ip := range append(cached.IPs, cached.Result.IPs...) {
		if ip.Address.IsValid() && !ip.Address.Addr().IsLoopback() {
			result.Addresses = append(result.Addresses, ip.Address.Addr())
		}
	}
	return result, nil
}
