package checks

import (
	"reflect"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// features gives the servers' copy a job with these features, and a task with a template.
func features(names ...node.Feature) bend {
	return func(s *scene) {
		s.server.Features = append(names, "job.Name")
		s.server.Record = &boltstate.Alloc{Tasks: []boltstate.Task{{Name: s.server.Tasks[0].Name, HasTemplates: true}}}
	}
}

// olderBundle has the features, and no more of the job, as the first releases gathered them.
func olderBundle(names ...node.Feature) bend {
	return both(features(names...), func(s *scene) { s.server.Record = nil })
}

func copiedTask(change func(*boltstate.Task)) bend {
	return func(s *scene) { change(&s.server.Record.Tasks[0]) }
}

func needsVault(state node.HealthState) bend {
	return func(s *scene) {
		s.server.Record.Tasks[0].VaultCluster, s.Vault = "default", []node.Health{{Cluster: "default", State: state}}
	}
}

func defaultConsulIs(state node.HealthState) bend {
	return func(s *scene) { s.ConsulClusters = []node.Health{{Cluster: "default", State: state}} }
}

func TestOnlyKnownFeaturesAreRescuedUnattended(t *testing.T) {
	novel := features("task.Env", "task.Teleport")
	expect(t, allocMissing, both(executorListens, copyFetched),
		verdict{name: "known", bend: both(unrecorded, features("task.Env", "check.Type=script", "resources.Cores", "ConsulProxy.Upstreams", "function.sprig_upper")), want: "error safe"},
		verdict{name: "an unknown field", bend: both(unrecorded, novel), want: "error confirm", says: "not known to survive a rescue: task.Teleport"},
		verdict{name: "only its handle is lost", bend: both(handleLost, novel), want: "error confirm", says: "task.Teleport"},
		verdict{name: "nothing is alive", bend: both(unrecorded, rebooted, novel), want: "error safe"},
		verdict{name: "nothing is lost", bend: novel},
		verdict{name: "the copy did not come", bend: both(handleLost, func(s *scene) { s.server.HasCopy, s.server.CopyMissed = false, true }), want: "error advice"},
		verdict{name: "java", bend: both(unrecorded, driver("java")), want: "error safe", does: []string{"write-handle"}},
		verdict{name: "a signed identity", bend: both(unrecorded, usesIdentity, func(s *scene) { s.server.CopyIsSigned = true }), want: "error safe"},
	)
	expect(t, allocCorrupt, both(executorListens, copyFetched, spoiled(boltstate.ProblemUndecodable, boltstate.EffectSkip, "alloc")),
		verdict{name: "an unknown field", bend: novel, want: "error confirm", says: "task.Teleport", does: []string{"write-alloc"}},
	)
}

func TestARescueBringsWhatTheTaskNeeds(t *testing.T) {
	meta := func(m node.NodeMeta) bend { return func(s *scene) { s.Cluster.Node.Meta = m } }
	readsMeta := func(m node.MetaReads) bend { return func(s *scene) { s.server.Meta = m } }
	logsIn := func(leader bool, clusters ...string) bend {
		return func(s *scene) {
			for _, cluster := range clusters {
				s.server.Record.ConsulLogins = append(s.server.Record.ConsulLogins, boltstate.ConsulLogin{Cluster: cluster})
			}
			if leader {
				defaultConsulIs(node.HealthReady)(s)
			}
		}
	}
	plugins := func(missing ...string) bend {
		return func(s *scene) { s.ConfigNeeds.MissingPlugins = map[string][]string{node.BridgeNetwork: missing} }
	}
	noNetwork := func(s *scene) { s.server.NetworkMode, s.Host.Namespaces[0].Interfaces = "none", nil }
	readsConsul := copiedTask(func(t *boltstate.Task) { t.TemplatesAskConsul = true })
	sidecar := copiedTask(func(t *boltstate.Task) { t.Envoy.Bootstraps = true })
	static := func(absent bool) bend { return serverVolume(func(v *node.HostVolume) { v.ID, v.Absent = "", absent }) }
	expect(t, allocMissing, both(executorListens, unrecorded, copyFetched, features()),
		verdict{name: "its network", want: "error safe", does: []string{"write-network-status", "!write-node-meta", "!write-host-volume"}},
		verdict{name: "one with no interface", bend: noNetwork, want: "error confirm", says: "mode none"},
		verdict{name: "on a release that takes that", bend: both(noNetwork, release("1.9.7")), want: "error safe"},
		verdict{name: "one that has lost its address", bend: func(s *scene) { s.Host.Namespaces[0].Interfaces = nil }, want: "error confirm", says: "an address in it"},
		verdict{name: "one that has lost a plugin", bend: plugins("portmap"), want: "error confirm", says: "plugin of CNI network"},
		verdict{name: "one that has them all", bend: plugins(), want: "error safe"},
		verdict{name: "one that has lost its cached result", bend: bridgePlugins("v1.3.0"), want: "error confirm", says: "cached CNI result"},
		verdict{name: "one that would pass CHECK", bend: both(bridgePlugins("v1.3.0"), withCachedResult), want: "error safe"},
		verdict{name: "no directory", bend: func(s *scene) { s.Host.Directories = nil }, want: "error confirm", says: "its directory"},
		verdict{name: "no Consul", bend: both(readsConsul, defaultConsulIs(node.HealthDown)), want: "error confirm", says: "Consul, which its templates need"},
		verdict{name: "a Consul that was not asked", bend: readsConsul, want: "error confirm", says: "Consul"},
		verdict{name: "Consul for a template", bend: both(readsConsul, defaultConsulIs(node.HealthReady)), want: "error safe"},
		verdict{name: "a sidecar", bend: both(sidecar, defaultConsulIs(node.HealthReady)), want: "error safe"},
		verdict{name: "a sidecar without Consul", bend: both(sidecar, defaultConsulIs(node.HealthDown)), want: "error confirm", says: "Envoy sidecars"},
		verdict{name: "a device", bend: features("resources.Devices"), want: "error confirm", says: "may not survive its: device"},
		verdict{name: "a device of a task that is to start", bend: both(rebooted, features("resources.Devices")), want: "error safe"},
		verdict{name: "a template's plugin", bend: features("function.plugin"), want: "error confirm", says: "runs a plugin"},
		verdict{name: "a template that varies", bend: features(node.RestartsOnRender), want: "error confirm", says: "restarts its task"},
		verdict{name: "a template's changed file", bend: features(node.OverwritesOnRender), want: "error confirm", says: "would overwrite"},
		verdict{name: "that of a task that is to start", bend: both(rebooted, features(node.OverwritesOnRender)), want: "error safe"},
		verdict{name: "a secret's plugin", bend: copiedTask(func(t *boltstate.Task) { t.SecretProviders = []string{"plugin"} }), want: "error confirm", says: "secret block"},
		verdict{name: "a bundle with no features", bend: func(s *scene) { s.server.Features, s.server.Record, s.Host.Directories = nil, nil, nil }, want: "error safe"},
		verdict{name: "a dynamic volume", bend: both(usesVolume, dynamicVolume), want: "error safe", does: []string{"write-host-volume"}},
		verdict{name: "one that is still stored", bend: both(usesVolume, storedVolume(volumeID)), want: "error safe", does: []string{"!write-host-volume"}},
		verdict{name: "one of an unknown plugin", bend: both(usesVolume, dynamicVolume, volumePlugins("lvm")), want: "error confirm"},
		verdict{name: "one that the node no longer reports", bend: usesVolume, want: "error confirm", says: "without: host volume db"},
		verdict{name: "a static volume", bend: both(usesVolume, static(false)), want: "error safe", does: []string{"!write-host-volume"}},
		verdict{name: "one that has left the config", bend: both(usesVolume, static(true)), want: "error confirm", says: "host volume db"},
		verdict{name: "dynamic metadata", bend: readsMeta(node.MetaReads{Lost: []string{"rack", "room"}}), want: "error safe", does: []string{"write-node-meta rack room"}, says: "rack, room"},
		verdict{name: "metadata that the servers lack", bend: both(readsMeta(node.MetaReads{Unknown: true}), features(node.ReadsNodeMeta)), want: "error confirm", says: "do not have"},
		verdict{name: "the same, in a constraint", bend: readsMeta(node.MetaReads{Unknown: true}), want: "error safe"},
		verdict{name: "a deleted variable", bend: func(s *scene) { s.server.Tasks[0].LacksInput = true }, want: "error confirm", says: "variable or Vault secret that task t"},
		verdict{name: "Consul has a leader", bend: logsIn(true, "default"), want: "error safe"},
		verdict{name: "Consul has none", bend: logsIn(false, "default"), want: "error confirm", says: "log in to Consul"},
		verdict{name: "nor for a task that is to start", bend: both(rebooted, logsIn(false, "default")), want: "error confirm", says: "log in to Consul"},
		verdict{name: "a second Consul cluster", bend: logsIn(true, "default", "east"), want: "error confirm", says: "leader: east"},
		verdict{name: "unclear metadata that nothing reads", bend: meta(node.NodeMeta{Unclear: true}), want: "error safe"},
		verdict{name: "unclear metadata in a template", bend: both(meta(node.NodeMeta{Unclear: true}), features(node.ReadsNodeMeta)), want: "error confirm"},
		verdict{name: "Vault is ready", bend: needsVault(node.HealthReady), want: "error safe"},
		verdict{name: "Vault is sealed", bend: needsVault(node.HealthSealed), want: "error confirm", says: "Vault, which is sealed"},
		verdict{name: "Vault is unknown", bend: needsVault(node.HealthUnknown), want: "error confirm", says: "could not be asked"},
	)
}

func TestAnOlderBundleShowsFewerNeedsToBeMet(t *testing.T) {
	login := func(leader bool) bend {
		return func(s *scene) { s.server.ConsulLogins, s.ConsulLeader = []string{"default"}, leader }
	}
	sealed := func(s *scene) {
		s.server.Tasks[0].VaultCluster, s.Vault = "default", []node.Health{{Cluster: "default", State: node.HealthSealed}}
	}
	cases := []verdict{
		{name: "what needs nothing", bend: olderBundle("task.Driver=docker", "docker.privileged", "function.nomadVar", "secret.Provider=nomad"), want: "error safe"},
		{name: "a login", bend: login(true), want: "error safe"},
		{name: "with no leader", bend: login(false), want: "error confirm"},
		{name: "a sealed Vault", bend: sealed, want: "error confirm"},
		{name: "a deleted variable", bend: func(s *scene) { s.server.Tasks[0].LacksInput = true }, want: "error confirm"},
	}
	for _, f := range []node.Feature{
		"function.key", "function.file", "function.timestamp", "function.other", "template.SourcePath", "service.Connect", "resources.Devices",
		"secret.Provider=vault", "docker.port_map=variable", "docker.advertise_ipv6_address", "task.Teleport", "network.Mode=other", "job.Unreadable",
	} {
		cases = append(cases, verdict{name: string(f), bend: olderBundle(f), want: "error confirm"})
	}
	expect(t, allocMissing, both(executorListens, unrecorded, copyFetched, olderBundle()), cases...)
}

func TestANewRecordLeavesNoOldVerdict(t *testing.T) {
	judged := func(s *scene) {
		s.local.Deploy = &boltstate.DeployStatus{Healthy: new(true)}
		s.State.CheckResults = []boltstate.CheckResult{{AllocID: webID, CheckID: "c"}}
	}
	expect(t, allocCorrupt, both(executorListens, copyFetched, features(), judged, spoiled(boltstate.ProblemNilAlloc, boltstate.EffectPanic, "alloc")),
		verdict{name: "a new deployment", want: "error safe", does: []string{"deploy_status", "check_results"}},
		verdict{name: "the same one", bend: func(s *scene) { s.server.HealthyAt = now }, want: "error safe", does: []string{"!deploy_status", "check_results"}},
		verdict{name: "the agent must start, even without Vault", bend: needsVault(node.HealthSealed), want: "error safe"},
	)
}

func TestAContainersHandleHasItsAddressAndItsSharedCores(t *testing.T) {
	scope := "/sys/fs/cgroup/nomad.slice/share.slice/" + webID + ".t.scope"
	for reserves, want := range map[bool]string{false: scope, true: ""} {
		s := newScene()
		both(inContainer("c"), unrecorded, copyFetched)(s)
		s.Host.Cgroups = []node.Cgroup{{AllocID: webID, Path: scope}}
		c := &s.Host.Containers[0]
		c.Address, c.AddressIPv6, c.Network = "172.17.0.2", "fd00::2", "bridge"
		s.server.Tasks[0].ReservesCores, s.server.Tasks[0].AdvertisesIPv6 = reserves, true
		if live := rebuiltHandle(s); live.SharedCpuset != want || live.Network.IP != "fd00::2" || !live.Network.AutoAdvertise {
			t.Errorf("with cores of its own %t, the handle has %q and %+v", reserves, live.SharedCpuset, live.Network)
		}
	}
}

func rebuiltHandle(s *scene) (live boltstate.LiveTask) {
	for _, st := range s.findings(allocMissing)[0].Fix.Steps() {
		if e := st.(step.Edit).Edit; e.Live != nil {
			live = *e.Live
		}
	}
	return live
}

func TestAContainersHandleHasItsOwnNetwork(t *testing.T) {
	ports := map[string]int{"http": 80}
	for network, advertised := range map[string]bool{"shop": true, "bridge": false} {
		s := newScene()
		both(inContainer("c"), unrecorded, copyFetched)(s)
		s.Host.Containers[0].Address, s.Host.Containers[0].Network = "10.89.0.2", network
		s.server.Tasks[0].PortMap, s.server.Tasks[0].NoLogs = ports, true
		live := rebuiltHandle(s)
		if want := (&boltstate.DriverNetwork{IP: "10.89.0.2", AutoAdvertise: advertised, PortMap: ports}); !reflect.DeepEqual(live.Network, want) || !live.NoLogs {
			t.Errorf("in network %s, the handle has %+v and NoLogs is %t", network, live.Network, live.NoLogs)
		}
	}
}
