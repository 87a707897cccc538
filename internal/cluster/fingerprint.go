package cluster

import (
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// fingerprint is nil for a record with no drivers or resources, which no agent's first registration lacks.
func (w *wireNode) fingerprint() *node.Fingerprint {
	if len(w.Drivers) == 0 || w.NodeResources == nil {
		return nil
	}
	f := &node.Fingerprint{}
	for name, driver := range w.Drivers {
		if driver.Detected && driver.Healthy {
			f.Drivers = append(f.Drivers, name)
		}
	}
	slices.Sort(f.Drivers)
	for _, network := range w.NodeResources.Networks {
		if !slices.Contains(f.NetworkModes, network.Mode) {
			f.NetworkModes = append(f.NetworkModes, network.Mode)
		}
	}
	// A cluster other than the default has consul.NAME.version.
	for key := range w.Attributes {
		f.Consul = f.Consul || strings.HasPrefix(key, "consul.") && strings.HasSuffix(key, ".version")
	}
	return f
}
