package cni

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containernetworking/cni/libcni"
	"github.com/hashicorp/go-version"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// MissingPlugins names, for bridge mode and each network defined in configDir,
// the plugins that it runs and that are in none of pluginDirs.
func MissingPlugins(configDir string, pluginDirs []string) (map[string][]string, error) {
	files, err := libcni.ConfFiles(configDir, definitionTypes)
	if err != nil {
		return nil, err
	}
	networks := map[string][]string{node.BridgeNetwork: {"loopback", "bridge", "host-local", "firewall", "portmap"}}
	for _, file := range files {
		list, err := loadNetwork(file)
		if isFileFault(err) {
			continue // Read reports it.
		} else if err != nil {
			return nil, err
		}
		name := list.Name
		// As in the agent, the first definition of a name counts.
		if _, defined := networks[name]; defined {
			continue
		}
		types := []string{}
		for _, plugin := range list.Plugins {
			types = append(types, plugin.Network.Type, plugin.Network.IPAM.Type)
		}
		slices.Sort(types)
		networks[name] = slices.Compact(types)
	}
	for name, types := range networks {
		networks[name] = slices.DeleteFunc(types, func(plugin string) bool { return plugin == "" || mayBeInstalled(plugin, pluginDirs) })
	}
	return networks, nil
}

// mayBeInstalled goes by the first file of that name, which is the one that the agent runs.
func mayBeInstalled(plugin string, dirs []string) bool {
	for _, dir := range dirs {
		info, err := os.Stat(filepath.Join(dir, plugin))
		switch {
		case !filepath.IsAbs(dir), err != nil && !errors.Is(err, fs.ErrNotExist):
			return true
		case err == nil && info.Mode().IsRegular():
			return info.Mode()&0o111 != 0
		}
	}
	return false
}

// BridgeReleases returns what the agent takes for the release of the bridge plugin in each directory that has one: the first word
// that it prints which looks like one, or "" if none does.
func BridgeReleases(ctx context.Context, pluginDirs []string) (releases []string) {
	for _, dir := range pluginDirs {
		if !filepath.IsAbs(dir) {
			return []string{node.UnaskedPlugin}
		}
		about, err := describePlugin(ctx, filepath.Join(dir, bridgePlugin))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return []string{node.UnaskedPlugin}
		}
		release := ""
		for _, word := range slices.Backward(strings.Fields(string(about))) {
			if _, err := version.NewSemver(word); err == nil {
				release = word
			}
		}
		releases = append(releases, release)
	}
	return releases
}

// describePlugin runs a plugin with no CNI_COMMAND among its variables, upon which it only describes itself.
func describePlugin(ctx context.Context, path string) ([]byte, error) {
	cmd := machine.Command(ctx, path)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	return cmd.CombinedOutput()
}
