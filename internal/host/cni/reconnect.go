package cni

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"time"

	"github.com/containernetworking/cni/libcni"
	"github.com/containernetworking/cni/pkg/invoke"

	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/node"
)

// pluginTimeout bounds all the plugins' work on one allocation.
const pluginTimeout = 30 * time.Second

// defaultBridge is the bridge plugin's choice for a config that names none.
const defaultBridge = "cni0"

// rerun runs an allocation's plugins again, with what its cached result says that they were given.
type rerun struct {
	node.Reconnection
	*cachedAdd
	runtime *libcni.RuntimeConf
	// scratch stands in for libcni's cache and for host-local's directory. The plugins
	// then never release the real reservation, not even when they fail.
	scratch string
}

// withPlugins is withResult for the result that is cached now, unless ctx has ended.
func withPlugins(ctx context.Context, r node.Reconnection, do func(context.Context, *rerun) error) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	file, err := fsutil.ReadSmall(r.Result.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("its network has been taken down: %w", fsutil.ErrChanged)
	} else if err != nil {
		return err
	}
	return withResult(ctx, r, file.Content, do)
}

// withResult lets do finish even if ctx ends: a plugin that is killed leaves half of its work.
func withResult(ctx context.Context, r node.Reconnection, cached []byte, do func(context.Context, *rerun) error) (err error) {
	p := &rerun{Reconnection: r}
	if p.cachedAdd, err = parseCachedAdd(cached); err != nil {
		return fmt.Errorf("%s: %w", r.Result.Path, err)
	}
	p.runtime = &libcni.RuntimeConf{
		ContainerID: r.Result.Owner, NetNS: r.Sandbox, IfName: r.Result.Interface, Args: p.Args, CapabilityArgs: map[string]any{},
	}
	// CHECK compares the namespace's path as text, with the one that the agent uses.
	if named := p.inside(r.Result.Interface).Sandbox; fsutil.Same(named, r.Sandbox) {
		p.runtime.NetNS = named
	}
	for name, value := range p.CapabilityArgs {
		p.runtime.CapabilityArgs[name] = value
	}
	if p.scratch, err = fsutil.MkdirScratch("cni"); err != nil {
		return err
	}
	defer os.RemoveAll(p.scratch)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pluginTimeout)
	defer cancel()
	return do(ctx, p)
}

func (p *rerun) library(cacheDir string) *libcni.CNIConfig {
	return libcni.NewCNIConfigWithCacheDir(p.PluginDirs, cacheDir, &detachedExec{})
}

// only returns the network with just the plugins of one type, each given the cached result.
func (p *rerun) only(pluginType string) (*libcni.NetworkConfigList, error) {
	part := *p.list
	part.Plugins = nil
	for _, plugin := range p.list.Plugins {
		if plugin.Network.Type == pluginType {
			chained, err := libcni.InjectConf(plugin, map[string]any{"prevResult": p.RawResult})
			if err != nil {
				return nil, err
			}
			part.Plugins = append(part.Plugins, chained)
		}
	}
	return &part, nil
}

func (p *rerun) add(ctx context.Context, pluginType string) error {
	part, err := p.only(pluginType)
	if err == nil {
		_, err = p.library(p.scratch).AddNetworkList(ctx, part, p.runtime)
	}
	return err
}

func (p *rerun) del(ctx context.Context, pluginType string) error {
	part, err := p.only(pluginType)
	if err != nil {
		return err
	}
	return p.library(p.scratch).DelNetworkList(ctx, part, p.runtime)
}

// pin has the bridge plugin give the interface the addresses that it had. With its old
// MAC address too, the host and its neighbours need not wait for their ARP entries to expire.
func (p *rerun) pin() (err error) {
	i := slices.IndexFunc(p.list.Plugins, func(plugin *libcni.PluginConfig) bool { return plugin.Network.Type == bridgePlugin })
	if i < 0 || p.list.Plugins[i].Network.IPAM.Type != "host-local" {
		return errors.New("only an interface of the bridge and host-local plugins can be made again")
	}
	if err := p.reserveInScratch(i); err != nil {
		return err
	}
	wanted := map[string]any{"ips": p.Result.Addresses, "mac": p.inside(p.Result.Interface).MAC}
	p.list.Plugins[i], err = libcni.InjectConf(p.list.Plugins[i], map[string]any{"args": map[string]any{"cni": wanted}})
	return err
}

// reserveInScratch has the host-local of the i'th plugin keep its reservations in the scratch directory.
func (p *rerun) reserveInScratch(i int) error {
	var conf struct {
		IPAM map[string]json.RawMessage `json:"ipam"`
	}
	err := json.Unmarshal(p.list.Plugins[i].Bytes, &conf)
	if err == nil {
		conf.IPAM["dataDir"], err = json.Marshal(p.scratch)
	}
	if err == nil {
		p.list.Plugins[i], err = libcni.InjectConf(p.list.Plugins[i], map[string]any{"ipam": conf.IPAM})
	}
	return err
}

// Reconnect puts an allocation's rules back, or its interface too, unless its cached result or its veth is
// no longer as planned (ErrChanged). The caller must hold the lock of LockAddresses, and know that the addresses are its own.
func Reconnect(ctx context.Context, r node.Reconnection) error {
	return withPlugins(ctx, r, func(ctx context.Context, p *rerun) error {
		now, err := readResult(r.Result.Path, r.Result.Network)
		if err != nil {
			return err
		}
		if noteLinks(now); !reflect.DeepEqual(now, r.Result) {
			return fmt.Errorf("its network is no longer as it was: %w", fsutil.ErrChanged)
		}
		// A plugin that turned out to be missing halfway would leave less than there was.
		for _, plugin := range p.list.Plugins {
			if _, err := invoke.FindInPath(plugin.Network.Type, r.PluginDirs); err != nil {
				return fmt.Errorf("%w; if the agent has another cni_path, pass its config with --config", err)
			}
		}
		if r.Interface {
			if err := p.checkGateway(); err != nil {
				return err
			}
		}
		if r.ClearPorts {
			if err := p.del(ctx, portmapPlugin); err != nil {
				return err
			}
		}
		if r.Interface {
			err = p.addInterface(ctx)
		} else {
			err = p.addRules(ctx)
		}
		if err != nil || !r.Accepts {
			return err
		}
		return p.admitToBridge()
	})
}

// checkGateway gives ErrChanged if the bridge has moved to another IPv4 subnet, as after bridge_network_subnet
// was changed. With forceAddress the plugin would move it back, and the newer allocations would lose their gateway.
func (p *rerun) checkGateway() error {
	for _, settings := range p.plugins {
		if !settings.ForceAddress {
			continue
		}
		subnets, err := readSubnets(cmp.Or(settings.Bridge, defaultBridge))
		if err != nil {
			return err
		}
		for _, address := range p.addresses() {
			if address.Addr().Is4() && len(subnets) > 0 && !slices.Contains(subnets, address.Masked()) {
				return fmt.Errorf("its bridge now serves %s, so the allocation must be replaced: %w", subnets[0], fsutil.ErrChanged)
			}
		}
	}
	return nil
}

func (p *rerun) addRules(ctx context.Context) (err error) {
	for _, settings := range p.plugins {
		if p.Masquerade && settings.IPMasq {
			err = masquerade(settings.IPMasqBackend, p.Result, p.addresses())
		}
	}
	if err == nil && p.Accepts {
		err = p.add(ctx, firewallPlugin)
	}
	if err == nil && p.Ports {
		err = p.add(ctx, portmapPlugin)
	}
	return err
}

func (p *rerun) addInterface(ctx context.Context) error {
	if err := p.removeInterface(ctx); err != nil {
		return err
	}
	// A veth that is still there has its other end in another namespace, which has the address.
	if links, err := readLinks(); err != nil {
		return err
	} else if links[p.Result.Setup.Veth] != "" {
		return fmt.Errorf("its old interface is in use in another namespace: %w", fsutil.ErrChanged)
	}
	if _, err := p.library(p.scratch).AddNetworkList(ctx, p.list, p.runtime); err != nil {
		return err
	}
	// libcni has cached the new result with the config as the agent gave it.
	fresh, err := fsutil.ReadSmall(filepath.Join(p.scratch, "results", filepath.Base(p.Result.Path)))
	if err != nil {
		return err
	}
	return fsutil.ReplaceSmall(p.Result.Path, fs.FileMode(fresh.Mode), fresh.Content)
}

func (p *rerun) removeInterface(ctx context.Context) error {
	if err := p.pin(); err != nil {
		return err
	}
	return p.del(ctx, bridgePlugin)
}

func (p *rerun) admitToBridge() (err error) {
	for _, settings := range p.plugins {
		if p.Result.Network == node.BridgeNetwork && settings.Bridge != "" {
			for _, address := range p.addresses() {
				err = errors.Join(err, admit(settings.Bridge, address))
			}
		}
	}
	return err
}

// SameNetwork gives ErrChanged if the agent has set the allocation's network up afresh since its cached
// result was read. After a reboot, the new network can have the old one's address and namespace path.
func (Files) SameNetwork(was node.CachedResult) error {
	now, err := readResult(was.Path, was.Network)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("its network has been taken down: %w", fsutil.ErrChanged)
	case err != nil:
		return err
	case now.Setup == nil || now.Setup.MAC != was.Setup.MAC || !slices.Equal(now.Addresses, was.Addresses):
		return fmt.Errorf("its network has been set up again since: %w", fsutil.ErrChanged)
	}
	return nil
}

// RemoveInterface takes back the interface that Reconnect made, and puts the earlier cached result in place.
// The reservation stays. It does nothing if the cached result is still the earlier one.
func RemoveInterface(ctx context.Context, r node.Reconnection, earlier fsutil.SavedFile) error {
	return withPlugins(ctx, r, func(ctx context.Context, p *rerun) error {
		now, err := readResult(r.Result.Path, r.Result.Network)
		switch {
		case err != nil || now.Setup == nil || now.Setup.Veth == r.Result.Setup.Veth:
			return err
		case !fsutil.Same(p.inside(r.Result.Interface).Sandbox, r.Sandbox):
			return fmt.Errorf("it has another namespace now: %w", fsutil.ErrChanged)
		}
		if err := p.removeInterface(ctx); err != nil {
			return err
		}
		return fsutil.ReplaceSmall(earlier.Path, fs.FileMode(earlier.Mode), earlier.Content)
	})
}

// Check runs CHECK on an allocation's network, as a starting agent does. host-local takes
// its lock for that, so the caller must not hold it.
func Check(ctx context.Context, r node.Reconnection) error {
	if err := context.Cause(ctx); err != nil {
		return fmt.Errorf("it is back, but the plugins' CHECK was not run: %w", err)
	}
	return withPlugins(ctx, r, func(ctx context.Context, p *rerun) error {
		err := p.library(filepath.Dir(filepath.Dir(r.Result.Path))).CheckNetworkList(ctx, p.list, p.runtime)
		if err == nil || errors.Is(err, libcni.ErrorCheckNotSupp) || p.checkIsBroken(ctx) {
			return nil
		}
		return fmt.Errorf("it is back, but the plugins' CHECK fails, so the agent's next start may fail the allocation: %w", err)
	})
}

var bridgeRelease = regexp.MustCompile(`CNI bridge plugin v?([0-9]+\.[0-9]+\.[0-9]+)`)

// checkIsBroken reports whether the plugins are from before 1.3.0. Their CHECK fails on sound networks, and no agent runs it.
func (p *rerun) checkIsBroken(ctx context.Context) bool {
	path, err := invoke.FindInPath(bridgePlugin, p.PluginDirs)
	if err == nil {
		path, err = filepath.Abs(path)
	}
	if err != nil {
		return false
	}
	// BridgeReleases will not do: like the agent, it may pick a protocol's version from a plugin that names no release.
	about, _ := describePlugin(ctx, path)
	release := bridgeRelease.FindSubmatch(about)
	return release != nil && node.Before(string(release[1]), node.CheckingBridge)
}
