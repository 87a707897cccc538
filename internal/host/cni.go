package host

import (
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
)

type cniState struct {
	networks     []Network
	reservations []Reservation
	results      []CachedResult
}

// defaultDataDirs are host-local's own default, and the place that Nomad uses from 1.9.4.
var defaultDataDirs = []string{"/var/lib/cni/networks", "/var/run/cni", "/run/cni"}

func (h *Host) readCNI() (cniState, Source) {
	var trouble problems
	state := cniState{networks: h.readNetworks(&trouble)}
	for _, network := range state.networks {
		for _, dir := range network.Dirs {
			state.reservations = append(state.reservations, readReservations(network.Name, dir, &trouble)...)
		}
	}
	for _, dir := range h.distinctDirs([]string{h.path("/var/lib/cni/results")}, &trouble) {
		state.results = readResults(dir, state.networks, &trouble)
	}
	return state, sourceOf(trouble.err())
}

func (h *Host) readNetworks(trouble *problems) []Network {
	networks := []Network{{Name: BridgeNetwork}}
	var files []string
	if h.CNIConfigDir != "" {
		var err error
		files, err = libcni.ConfFiles(h.CNIConfigDir, []string{".conflist", ".conf", ".json"})
		trouble.add(err)
	}
	for _, file := range files {
		network, err := h.readNetwork(file)
		if err != nil {
			trouble.add(helpError{fmt.Errorf("%s: %w", file, err), "correct or remove that file"})
			continue
		}
		if i := slices.IndexFunc(networks, func(n Network) bool { return n.Name == network.Name }); i >= 0 {
			networks[i].Dirs = append(networks[i].Dirs, network.Dirs...)
		} else {
			networks = append(networks, network)
		}
	}
	for i, network := range networks {
		for _, dir := range defaultDataDirs {
			network.Dirs = append(network.Dirs, filepath.Join(h.path(dir), network.Name))
		}
		networks[i].Dirs = h.distinctDirs(network.Dirs, trouble)
	}
	return networks
}

type ipamRange struct {
	Subnet     netip.Prefix `json:"subnet"`
	RangeStart netip.Addr   `json:"rangeStart"`
	RangeEnd   netip.Addr   `json:"rangeEnd"`
}

func (h *Host) readNetwork(file string) (Network, error) {
	name, plugins, err := loadNetwork(file)
	if err != nil {
		return Network{}, err
	}
	// The name becomes part of a path.
	if err := utils.ValidateNetworkName(name); err != nil {
		return Network{}, err
	}
	network := Network{Name: name}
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
			return Network{}, err
		}
		if conf.IPAM.DataDir != "" {
			network.Dirs = append(network.Dirs, filepath.Join(h.rooted(conf.IPAM.DataDir), name))
		}
		for _, r := range append([]ipamRange{conf.IPAM.ipamRange}, slices.Concat(conf.IPAM.Ranges...)...) {
			if r.Subnet.IsValid() {
				network.Ranges = append(network.Ranges, Range{r.Subnet.Masked(), r.RangeStart, r.RangeEnd})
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

func readReservations(network, dir string, trouble *problems) []Reservation {
	entries, err := os.ReadDir(dir)
	trouble.addUnlessMissing(err)
	var found []Reservation
	for _, entry := range entries {
		ip, err := netip.ParseAddr(entry.Name())
		if err != nil || ip.String() != entry.Name() {
			continue // the lock or a cursor
		}
		r := Reservation{Network: network, Dir: dir, IP: ip}
		file, err := SaveFile(r.Path())
		if err != nil {
			trouble.addUnlessMissing(err)
			continue
		}
		r.Owner, r.Interface = parseReservation(file.Content)
		r.ModTime = file.ModTime
		found = append(found, r)
	}
	slices.SortFunc(found, func(a, b Reservation) int { return a.IP.Compare(b.IP) })
	return found
}

// parseReservation reads both formats. A power loss can leave zeros, which count as empty.
func parseReservation(content []byte) (owner, iface string) {
	const maxName = 256
	owner, iface, _ = strings.Cut(strings.Trim(string(content), "\x00 \t\r\n"), "\n")
	owner, iface = strings.TrimSpace(owner), strings.TrimSpace(iface)
	return owner[:min(len(owner), maxName)], iface[:min(len(iface), maxName)]
}

func readResults(dir string, networks []Network, trouble *problems) []CachedResult {
	entries, err := os.ReadDir(dir)
	trouble.addUnlessMissing(err)
	var found []CachedResult
	for _, entry := range entries {
		for _, network := range networks {
			result, err := readResult(filepath.Join(dir, entry.Name()), network.Name)
			if err == nil {
				found = append(found, result)
			} else if !errors.Is(err, ErrChanged) {
				trouble.addUnlessMissing(err)
			}
		}
	}
	return found
}

// readResult gives ErrChanged if path is not the result of an allocation on that network.
func readResult(path, network string) (CachedResult, error) {
	name, onNetwork := strings.CutPrefix(filepath.Base(path), network+"-")
	owner, iface, named := splitIDAndName(name)
	if !onNetwork || !named {
		return CachedResult{}, fmt.Errorf("%s is not an allocation's result: %w", path, ErrChanged)
	}
	file, err := SaveFile(path)
	if err != nil {
		return CachedResult{}, err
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
		return CachedResult{}, fmt.Errorf("%s belongs to another container: %w", path, ErrChanged)
	}
	result := CachedResult{Path: path, Network: network, Owner: owner, Interface: iface, NetNS: cached.NetNS}
	for _, ip := range append(cached.IPs, cached.Result.IPs...) {
		if ip.Address.IsValid() && !ip.Address.Addr().IsLoopback() {
			result.Addresses = append(result.Addresses, ip.Address.Addr())
		}
	}
	return result, nil
}

// RemoveResult removes a cached result, if it is still its owner's.
func (h *Host) RemoveResult(r CachedResult) error {
	now, err := readResult(r.Path, r.Network)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case now.Owner != r.Owner:
		return fmt.Errorf("%s belongs to %s: %w", r.Path, now.Owner, ErrChanged)
	}
	return removeFile(r.Path)
}
