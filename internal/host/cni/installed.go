package cni

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/containernetworking/cni/libcni"

	"github.com/statedoctor/statedoctor/internal/node"
)

// MissingPlugins names, for bridge mode and each network defined in configDir,
// the plugins that it runs and that are in none of pluginDirs.
func MissingPlugins(configDir string, pluginDirs []string) (map[string][]string, error) {
	files, err := libcni.ConfFiles(configDir, []string{".conflist", ".conf", ".json"})
	if err != nil {
		return nil, err
	}
	networks := map[string][]string{node.BridgeNetwork: {"loopback", "bridge", "host-local", "firewall", "portmap"}}
	for _, file := range files {
		name, plugins, err := loadNetwork(file)
		if err != nil {
			return nil, err
		}
		// As in the agent, the first definition of a name counts.
		if _, defined := networks[name]; defined {
			continue
		}
		types := []string{}
		for _, plugin := range plugins {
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
