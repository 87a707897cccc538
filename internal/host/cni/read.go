// Package cni reads and changes the files of the CNI plugins: networks, address reservations and cached results.
package cni

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/utils"
	"github.com/containernetworking/cni/pkg/version"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// State is what the plugins' files hold.
type State struct {
	Networks     []node.CNINetwork
	Reservations []node.Reservation
	Results      []node.CachedResult
	// UnreadNetworks are the definitions that are left out of Networks.
	UnreadNetworks []node.UnreadableFile
}

// definitionTypes are the extensions of the files in which the agent looks for networks.
var definitionTypes = []string{".conflist", ".conf", ".json"}

// defaultDataDirs are host-local's own default, and the place that Nomad uses from 1.9.4.
var defaultDataDirs = []string{"/var/lib/cni/networks", "/var/run/cni", "/run/cni"}

// Read reads the files of every network that Nomad can use. One that cannot be read is marked so, and fails nothing.
func Read(h *machine.Host) (State, error) {
	var trouble machine.Problems
	var state State
	state.Networks, state.UnreadNetworks = readNetworks(h, &trouble)
	state.Reservations = reservationsIn(state.Networks, &trouble)
	for _, dir := range h.DistinctDirs([]string{h.Path(node.ResultsDir)}, &trouble) {
		state.Results = readResults(dir, state.Networks, &trouble)
	}
	if h.Live() {
		noteLinks(state.Results...)
	}
	return state, trouble.Err()
}

// isFileFault reports whether an error is about one file. A refused permission is not: this user may be unable to read any.
func isFileFault(err error) bool { return err != nil && !errors.Is(err, fs.ErrPermission) }

func readNetworks(h *machine.Host, trouble *machine.Problems) (networks []node.CNINetwork, unread []node.UnreadableFile) {
	networks = []node.CNINetwork{{Name: node.BridgeNetwork}}
	var files []string
	if h.CNIConfigDir != "" {
		var err error
		files, err = libcni.ConfFiles(h.CNIConfigDir, definitionTypes)
		trouble.Add(err)
	}
	for _, file := range files {
		network, err := readNetwork(h, file)
		if isFileFault(err) {
			unread = append(unread, node.UnreadableFile{Path: file, Problem: err.Error()})
			continue
		} else if err != nil {
			trouble.Add(err)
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
	return networks, unread
}

type ipamRange struct {
	Subnet     netip.Prefix `json:"subnet"`
	RangeStart netip.Addr   `json:"rangeStart,omitzero"`
	RangeEnd   netip.Addr   `json:"rangeEnd,omitzero"`
}

func readNetwork(h *machine.Host, file string) (node.CNINetwork, error) {
	list, err := loadNetwork(file)
	if err != nil {
		return node.CNINetwork{}, err
	}
	// The name becomes part of a path.
	name := list.Name
	if err := utils.ValidateNetworkName(name); err != nil {
		return node.CNINetwork{}, err
	}
	hasCheck, _ := version.GreaterThanOrEqualTo(list.CNIVersion, "0.4.0") // One that does not parse has none.
	definition := &node.CNIDefinition{File: file, NoCheck: list.DisableCheck || !hasCheck}
	network := node.CNINetwork{Name: name, Definition: definition}
	for _, plugin := range list.Plugins {
		definition.Plugins = append(definition.Plugins, plugin.Network.Type)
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
		definition.ReservationDir = filepath.Join(h.Rooted(cmp.Or(conf.IPAM.DataDir, defaultDataDirs[0])), name)
		if conf.IPAM.DataDir != "" {
			network.Dirs = append(network.Dirs, definition.ReservationDir)
		}
		for _, r := range append([]ipamRange{conf.IPAM.ipamRange}, slices.Concat(conf.IPAM.Ranges...)...) {
			if r.Subnet.IsValid() {
				network.Ranges = append(network.Ranges, node.Range{Subnet: r.Subnet.Masked(), Start: r.RangeStart, End: r.RangeEnd})
			}
		}
	}
	// A dataDir that leads nowhere is a fault of this definition alone.
	var trouble machine.Problems
	h.DistinctDirs(network.Dirs, &trouble)
	return network, trouble.Err()
}

// loadNetwork reads a list of plugins, or makes one of a file that has a single plugin.
func loadNetwork(file string) (*libcni.NetworkConfigList, error) {
	// To read a pipe or a device might never end.
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	if filepath.Ext(file) == ".conflist" {
		return libcni.NetworkConfFromFile(file)
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	plugin, err := libcni.NetworkPluginConfFromBytes(content)
	if err != nil {
		return nil, err
	}
	return libcni.ConfListFromConf(plugin) //nolint:staticcheck // the agent reads such files this way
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
		file, err := fsutil.ReadSmall(r.Path())
		switch {
		case err == nil:
			r.Owner, r.Interface = parseReservation(file.Content)
			r.ModTime = file.ModTime
		case isFileFault(err) && !errors.Is(err, fs.ErrNotExist):
			r.Owner, r.Unreadable = node.UnknownOwner, err.Error()
		default:
			trouble.AddUnlessMissing(err)
			continue
		}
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
			switch {
			case errors.Is(err, fsutil.ErrChanged), errors.Is(err, fs.ErrNotExist):
			case err == nil:
				found = append(found, result)
			case isFileFault(err):
				result.Unreadable = err.Error()
				found = append(found, result)
			default:
				trouble.Add(err)
			}
		}
	}
	return found
}

// readResult gives ErrChanged if path is not the result of an allocation on that network. With any other error, the result has what its name tells.
func readResult(path, network string) (node.CachedResult, error) {
	name, onNetwork := strings.CutPrefix(filepath.Base(path), network+"-")
	owner, iface, named := machine.SplitIDAndName(name)
	if !onNetwork || !named {
		return node.CachedResult{}, fmt.Errorf("%s is not an allocation's result: %w", path, fsutil.ErrChanged)
	}
	result := node.CachedResult{Path: path, Network: network, Owner: owner, Interface: iface}
	file, err := fsutil.ReadSmall(path)
	if err != nil {
		return result, err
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
	result.NetNS, result.Setup, result.Garbled = cached.NetNS, setupOf(file.Content), isGarbled(file.Content)
	for _, ip := range append(cached.IPs, cached.Result.IPs...) {
		if ip.Address.IsValid() && !ip.Address.Addr().IsLoopback() {
			result.Addresses = append(result.Addresses, ip.Address.Addr())
		}
	}
	return result, nil
}
