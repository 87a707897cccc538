package cni

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/types/create"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
)

// This file writes a cached result again, from the network as the kernel has it.

// isGarbled reports whether libcni would find no result in a file, or one that names no interface.
func isGarbled(content []byte) bool {
	var cached struct {
		Kind   string
		Result json.RawMessage
	}
	// An older file is the bare result.
	if json.Unmarshal(content, &cached) == nil && cached.Kind == libcni.CNICacheV1 {
		content = cached.Result
	}
	var made struct{ Interfaces, IPs []json.RawMessage }
	_, err := create.CreateFromBytes(content)
	return err != nil || json.Unmarshal(content, &made) != nil || len(made.Interfaces)+len(made.IPs) == 0
}

// wiring is how an allocation's interface is connected.
type wiring struct {
	// inside is the interface, outside the host's end of its veth, and bridge what that is on. The last two may be zero.
	inside, outside cachedInterface
	bridge          string
	hairpin         bool
	// routes are those through a gateway.
	routes []route
}

type route struct {
	Destination netip.Prefix `json:"dst"`
	Gateway     netip.Addr   `json:"gw,omitzero"`
}

type assignment struct {
	Version   string       `json:"version,omitempty"`
	Interface int          `json:"interface"`
	Address   netip.Prefix `json:"address"`
	Gateway   netip.Addr   `json:"gateway,omitzero"`
}

// ComposeResult returns the file that libcni would have cached for the network as it is now. It changes nothing.
// What a third-party plugin had added to the old result, such as DNS servers, is not in it.
func ComposeResult(r node.ResultRecipe) ([]byte, error) {
	w, err := readWiring(r.Sandbox, node.AllocInterface)
	if err != nil {
		return nil, fmt.Errorf("read its interface: %w", err)
	}
	list, err := networkOf(r, w)
	if err != nil {
		return nil, err
	}
	result, err := w.result(r, list.CNIVersion)
	if err != nil {
		return nil, err
	}
	ports, err := json.Marshal(r.Ports)
	if err != nil {
		return nil, err
	}
	return json.Marshal(struct {
		Kind        string `json:"kind"`
		ContainerID string `json:"containerId"`
		IfName      string `json:"ifName"`
		NetworkName string `json:"networkName"`
		NetNS       string `json:"netns"`
		cachedAdd
	}{libcni.CNICacheV1, r.Owner, node.AllocInterface, r.Network, r.Sandbox, cachedAdd{
		Config: list.Bytes, Args: [][2]string{{"IgnoreUnknown", "true"}}, CapabilityArgs: map[string]json.RawMessage{"portMappings": ports}, RawResult: result,
	}})
}

// result lists the interfaces in the standard plugins' order. It leaves out the bridge's MAC address, which may change as ports come and go.
func (w wiring) result(r node.ResultRecipe, cniVersion string) (json.RawMessage, error) {
	var made struct {
		CNIVersion string            `json:"cniVersion"`
		Interfaces []cachedInterface `json:"interfaces"`
		IPs        []assignment      `json:"ips"`
		Routes     []route           `json:"routes,omitempty"`
	}
	made.CNIVersion, w.inside.Sandbox = cniVersion, r.Sandbox
	for _, link := range []cachedInterface{{Name: w.bridge}, w.outside, w.inside} {
		if link.Name != "" {
			made.Interfaces = append(made.Interfaces, link)
		}
	}
	for _, address := range r.Addresses {
		given := assignment{Version: "6", Interface: len(made.Interfaces) - 1, Address: address}
		if address.Addr().Is4() {
			given.Version = "4"
		}
		for _, route := range w.routes {
			// Any other route may be a task's, and CHECK would fail once that had gone.
			if route.Destination.Bits() == 0 && address.Contains(route.Gateway) {
				given.Gateway, made.Routes = route.Gateway, append(made.Routes, route)
			}
		}
		made.IPs = append(made.IPs, given)
	}
	return json.Marshal(made)
}

func networkOf(r node.ResultRecipe, w wiring) (*libcni.NetworkConfigList, error) {
	if r.Definition != "" {
		return loadNetwork(r.Definition)
	}
	if w.bridge == "" {
		return nil, errors.New("its interface is on no bridge")
	}
	var ranges [][]ipamRange
	var routes []route
	for _, address := range r.Addresses {
		anywhere, _ := address.Addr().Prefix(0) // Zero bits fit any address.
		ranges, routes = append(ranges, []ipamRange{{Subnet: address.Masked()}}), append(routes, route{Destination: anywhere})
	}
	values, err := json.Marshal(struct {
		Type   string        `json:"type"`
		Dir    string        `json:"dataDir"`
		Ranges [][]ipamRange `json:"ranges"`
		Routes []route       `json:"routes"`
	}{"host-local", filepath.Dir(r.ReservationDir), ranges, routes})
	if err != nil {
		return nil, err
	}
	bridge, err := json.Marshal(w.bridge)
	if err != nil {
		return nil, err
	}
	return libcni.NetworkConfFromBytes(fmt.Appendf(nil, bridgeMode, bridge, w.hairpin, values))
}

// bridgeMode is the network that the agent defines for itself, less the bridge's name, its hairpin mode and the addresses.
const bridgeMode = `{"cniVersion": "0.4.0", "name": "` + node.BridgeNetwork + `", "plugins": [
	{"type": "loopback"},
	{"type": "bridge", "bridge": %s, "hairpinMode": %t, "ipMasq": true, "isGateway": true, "forceAddress": true, "ipam": %s},
	{"type": "firewall", "backend": "iptables", "iptablesAdminChainName": "` + node.AdminChain + `"},
	{"type": "portmap", "capabilities": {"portMappings": true}, "snat": true}
]}`

// CheckResult runs CHECK as a starting agent would if it found content in the cache, and the recipe's reservations made. Both
// are only in a scratch directory, so nothing untried is left even by a run that is killed. host-local takes its lock, so the caller must not hold it.
func CheckResult(ctx context.Context, r node.ResultRecipe, content []byte) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	network := node.Reconnection{
		Result: node.CachedResult{Path: r.Path, Network: r.Network, Owner: r.Owner, Interface: node.AllocInterface}, Sandbox: r.Sandbox, PluginDirs: r.PluginDirs,
	}
	return withResult(ctx, network, content, func(ctx context.Context, p *rerun) error {
		trial := filepath.Join(p.scratch, "results", filepath.Base(r.Path))
		if err := cmp.Or(os.Mkdir(filepath.Dir(trial), 0o700), os.WriteFile(trial, content, 0o600)); err != nil {
			return err
		}
		if err := p.tryReservations(r.Reservations()); err != nil {
			return err
		}
		if err := p.library(p.scratch).CheckNetworkList(ctx, p.list, p.runtime); err != nil {
			return fmt.Errorf("the plugins' CHECK fails even with a cached result, so none was written; have the allocation replaced: %w", err)
		}
		return nil
	})
}

// tryReservations has host-local see these reservations in place of the real ones, if there are any.
func (p *rerun) tryReservations(list []node.Reservation) (err error) {
	for _, r := range list {
		r.Dir = filepath.Join(p.scratch, r.Network)
		err = cmp.Or(err, os.MkdirAll(r.Dir, 0o700), os.WriteFile(r.Path(), contentOf(r), 0o600))
	}
	for i, plugin := range p.list.Plugins {
		if len(list) > 0 && plugin.Network.IPAM.Type == "host-local" {
			err = cmp.Or(err, p.reserveInScratch(i))
		}
	}
	return err
}

// SwapResult replaces a cached result, if it still has the content from. nil stands for no file. Any other content gives ErrChanged.
func (Files) SwapResult(path string, from, to []byte) error {
	now, err := fsutil.ReadSmall(path)
	missing := errors.Is(err, fs.ErrNotExist)
	holds := func(content []byte) bool { return missing == (content == nil) && bytes.Equal(now.Content, content) }
	switch {
	case err != nil && !missing:
		return err
	case holds(to):
		return nil
	case !holds(from):
		return fmt.Errorf("%s has changed: %w", path, fsutil.ErrChanged)
	case to == nil:
		return fsutil.RemoveFile(path)
	case !missing:
		return fsutil.ReplaceSmall(path, fs.FileMode(now.Mode), to)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	return fsutil.RestoreFile(fsutil.SavedFile{Path: path, Content: to, Mode: 0o600, UID: -1, GID: -1})
}

// MakeReservationDir makes a network's directory, as host-local would.
func (Files) MakeReservationDir(dir string) error { return os.MkdirAll(dir, 0o755) }
