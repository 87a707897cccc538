package node

import (
	"path"
	"slices"
	"strings"
)

// ConfigNeeds is what the agent's config relies on, and this machine lacks.
// It is zero if that was not looked into, as for a copied directory.
type ConfigNeeds struct {
	Reading Reading `json:"reading"`
	// Paths are the config files and directories that were read.
	Paths []string `json:"paths,omitempty"`
	// Missing is what makes the agent exit.
	Missing []Needed `json:"missing,omitempty"`
	// PluginDirs and NetworkDir are cni_path and cni_config_dir.
	PluginDirs []string `json:"plugin_dirs,omitempty"`
	NetworkDir string   `json:"network_dir,omitempty"`
	// MissingPlugins has an entry for every CNI network that is defined, which is empty if it
	// has all its plugins. It is nil if the definitions could not be read.
	MissingPlugins map[string][]string `json:"missing_plugins,omitempty"`
}

// Needed is something on the machine that a setting names.
type Needed struct {
	Kind    NeededKind `json:"kind"`
	Setting string     `json:"setting"`
	// Value is the path or the interface's name. For an address, it is why its template gave none.
	Value string `json:"value"`
}

// NeededKind says what a [Needed] is.
type NeededKind string

// The kinds.
const (
	NeededVolume    NeededKind = "volume"
	NeededFile      NeededKind = "file"
	NeededInterface NeededKind = "interface"
	NeededAddress   NeededKind = "address"
)

// configOutcome marks the config as unknown if the running agent was started with a different one.
func configOutcome(n *Node) Reading {
	needs := n.ConfigNeeds
	if agent, runs := n.Agent(); runs && needs.Reading.Known() && len(agent.Configs) > 0 {
		if !slices.EqualFunc(agent.Configs, needs.Paths, func(a, b string) bool { return path.Clean(a) == b }) {
			return Reading{Status: ReadFailed, Detail: "the agent runs with another config: " + strings.Join(agent.Configs, ", "), Help: "pass each with --config"}
		}
	}
	return needs.Reading
}
