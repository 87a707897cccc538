package boltstate

import (
	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
)

// AgentPlugin is an external driver or device plugin that a starting agent reattaches to.
type AgentPlugin struct {
	// Role is PIDDriverPlugin or PIDDevicePlugin.
	Role PIDRole `json:"role"`
	Name string  `json:"name"`
	Plugin
}

// pluginBuckets has the bucket in which each kind of plugin is recorded.
var pluginBuckets = map[PIDRole]string{PIDDriverPlugin: bucketDrivers, PIDDevicePlugin: bucketDevices}

// agentPlugins reads a PluginState.
func (d *decoder) agentPlugins(role PIDRole) (plugins []AgentPlugin) {
	for name := range d.Members() {
		if string(name) != "ReattachConfigs" {
			continue
		}
		for plugin := range d.Entries() {
			p := AgentPlugin{Role: role, Name: string(plugin)}
			for name := range d.Members() {
				switch string(name) {
				case "Pid":
					p.PID = realPID(d.Int())
				case "Addr":
					p.Socket = d.Text()
				}
			}
			plugins = append(plugins, p)
		}
	}
	return plugins
}

func (t *transaction) neutralizePlugin(at Path, name string) error {
	record := t.decodable(at)
	if record == nil {
		return nil // Nomad can read no PID from it.
	}
	neutral := func([]byte) []byte { return msgpack.Encode(neutralPID) }
	return t.putChecked(at, msgpack.Change(record, neutral, "ReattachConfigs", name, "Pid"))
}
