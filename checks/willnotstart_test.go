package checks

import (
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

// configRead is a config that lacks nothing.
func configRead(s *scene) {
	s.ConfigNeeds = node.ConfigNeeds{
		Reading: node.Reading{Status: node.ReadOK}, Paths: []string{"/etc/nomad.d"}, PluginDirs: []string{"/opt/cni/bin"},
		NetworkDir: "/opt/cni/config", MissingPlugins: map[string][]string{node.BridgeNetwork: {}, "lan": {}},
	}
}

func TestAgentWillExit(t *testing.T) {
	missing := func(kind node.NeededKind, setting, value string) bend {
		return func(s *scene) { s.ConfigNeeds.Missing = []node.Needed{{Kind: kind, Setting: setting, Value: value}} }
	}
	agentReads := func(paths ...string) bend {
		return both(besideAgent, func(s *scene) { s.Host.Agents[0].Configs = paths })
	}
	noAddress := missing(node.NeededAddress, "bind_addr", "it matches no address of this machine")
	expect(t, willNotStart, both(configRead, missing(node.NeededVolume, "client.host_volume.data", "/srv/data")),
		verdict{name: "a volume", want: "error advice", says: "exit at its next start: client.host_volume.data names /srv/data"},
		verdict{name: "offline", bend: offline, want: "error advice"},
		verdict{name: "beside the agent", bend: agentReads("/etc/nomad.d/"), want: "error advice"},
		verdict{name: "a file", bend: missing(node.NeededFile, "tls.ca_file", "/ca.pem"), want: "error advice", says: "/ca.pem"},
		verdict{name: "an address", bend: noAddress, want: "error advice", says: "template in bind_addr"},
		verdict{name: "an address, seen from another network", bend: both(noAddress, func(s *scene) { s.Host.Sources.Firewall = unreadable })},
		verdict{name: "the agent has another config", bend: agentReads("/etc/nomad.d/client.hcl")},
		verdict{name: "in a container", bend: func(s *scene) { s.Host.Sources.Directories = unreadable }},
		verdict{name: "put back", bend: configRead},
	)
}

func TestAllocationWillFailForItsConfig(t *testing.T) {
	noPortmap := func(s *scene) { s.ConfigNeeds.MissingPlugins[node.BridgeNetwork] = []string{"portmap"} }
	mode := func(mode string) bend { return func(s *scene) { s.local.NetworkMode = mode } }
	failed := func(ending node.Ending) bend {
		return both(finished, serverHas("run", "failed"), func(s *scene) { s.server.Tasks[0].Ending = ending })
	}
	volume := func(v node.HostVolume) bend {
		return both(configRead, func(s *scene) { s.server.HostVolumes, s.Cluster.Volumes = []string{"data"}, []node.HostVolume{v} })
	}
	expect(t, willNotStart, both(configRead, noPortmap),
		verdict{name: "a plugin", want: "error advice", says: "missing or not executable: portmap"},
		verdict{name: "a network", bend: mode("cni/wan"), want: "error advice", says: "defines its CNI network, wan"},
		verdict{name: "it has failed for that", bend: failed(node.EndingNetwork), want: "warning advice"},
		verdict{name: "a volume", bend: volume(node.HostVolume{Name: "data", Absent: true}), want: "error advice", says: "no longer has its host volume, data"},
		verdict{name: "a volume that is there", bend: volume(node.HostVolume{Name: "data"})},
		verdict{name: "it has failed for another reason", bend: failed(node.EndingExit)},
		verdict{name: "it is being stopped", bend: serverHas("stop", "running")},
		verdict{name: "nothing uses the plugin", bend: mode("host")},
		verdict{name: "another network", bend: mode("cni/lan")},
		verdict{name: "the definitions cannot be read", bend: both(mode("cni/wan"), func(s *scene) { s.ConfigNeeds.MissingPlugins = nil })},
		verdict{name: "installed", bend: configRead},
	)
}
