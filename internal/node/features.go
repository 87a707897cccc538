package node

import (
	"cmp"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
)

// Feature names something that a job uses, and never holds a value of the job's own.
// It is a block and a field that is set there, as Nomad's API spells it (task.Vault),
// with the choice where Nomad offers a few (volume.Type=csi). What a template calls is under "function".
type Feature string

// Features that are worked out from a job, and are none of its fields.
const (
	// ReadsNodeMeta is a template that may read the node's metadata.
	ReadsNodeMeta Feature = "template.NodeMeta"
	// RestartsOnRender is a template whose text varies or whose file is gone, and whose change_mode restarts or ends the task.
	RestartsOnRender Feature = "template.RestartsOnRender"
	// OverwritesOnRender is a template whose file has something that would be lost: a random value, or the task's own changes.
	OverwritesOnRender Feature = "template.OverwritesOnRender"
	// AdvertisesUnread is a service at a container's own address, with a port_map that could not be worked out.
	AdvertisesUnread Feature = "docker.port_map=variable"
	// UnreadableJob is a copy whose job could not be made out.
	UnreadableJob Feature = "job.Unreadable"
)

// Features that turn a hook on.
const (
	runsPlugin  Feature = "function.plugin"
	usesDevices Feature = "resources.Devices"
)

// blockStructs has Nomad's struct for each block that a feature names as a job file does. Any other has its struct's name.
var blockStructs = map[string]string{
	"job": "Job", "group": "TaskGroup", "task": "Task", "network": "NetworkResource", "service": "Service", "check": "ServiceCheck",
	"volume": "VolumeRequest", "disconnect": "DisconnectStrategy", "consul": "Consul", "vault": "Vault", "secret": "Secret",
	"template": "Template", "resources": "Resources", "lifecycle": "TaskLifecycleConfig", "logs": "LogConfig", "identity": "WorkloadIdentity",
}

// choices are the fields whose value decides which hooks run or what they do, with the values that known releases have.
var choices = map[Feature][]string{
	"job.Type":            {"service", "system", "batch", "sysbatch"},
	"network.Mode":        {"host", "bridge", "none", "cni"},
	"volume.Type":         {"host", "csi"},
	"service.Provider":    {"nomad", "consul"},
	"check.Type":          {"http", "tcp", "grpc", "script"},
	"lifecycle.Hook":      {"prestart", "poststart", "poststop"},
	"template.ChangeMode": {"restart", "noop", "signal", "script"},
	"task.Kind":           {"connect-proxy", "connect-native", "connect-ingress", "connect-terminating", "connect-mesh"},
}

// FieldFeature names a field of one of Nomad's structs. isChoice says that the field's value is to follow an equals sign.
func FieldFeature(structName, field string) (f Feature, isChoice bool) {
	for block, name := range blockStructs {
		if name == structName {
			f = Feature(block + "." + field)
			return f, choices[f] != nil
		}
	}
	return Feature(structName + "." + field), false
}

// Known reports whether a release of Nomad that restoreHooks covers has the feature.
func (f Feature) Known() bool {
	field, choice, hasChoice := strings.Cut(string(f), "=")
	block, name, _ := strings.Cut(field, ".")
	switch values := choices[Feature(field)]; {
	case block == "function":
		_, known := boltstate.FunctionNeeds(name)
		return known
	case f == ReadsNodeMeta, f == RestartsOnRender, f == OverwritesOnRender, DriverNamed(block).Runtime != Uninspectable:
		return true
	case hasChoice && values != nil:
		return slices.Contains(values, strings.ToLower(choice))
	}
	_, _, known := boltstate.FieldOf(cmp.Or(blockStructs[block], block), name)
	return known
}

// UnknownFeatures returns those of its job's features whose needs at a restore are not known.
func (a *ServerAlloc) UnknownFeatures() []string {
	var names []string
	for _, f := range a.Features {
		if !f.Known() || a.Record == nil && f.needsNewerFacts() {
			names = append(names, string(f))
		}
	}
	return names
}

// needsNewerFacts reports whether judging the feature takes facts that a bundle with no Record, from an earlier release, lacks.
func (f Feature) needsNewerFacts() bool {
	if name, ok := strings.CutPrefix(string(f), "function."); ok {
		needs, _ := boltstate.FunctionNeeds(name)
		return needs != 0 && !slices.Contains([]string{"nomadVar", "nomadService", "secret"}, name)
	}
	return slices.Contains([]Feature{"template.SourcePath", "service.Connect", "task.Kind", "docker.advertise_ipv6_address"}, f) ||
		strings.HasPrefix(string(f), "secret.Provider=") && f != "secret.Provider=nomad"
}

// olderRecord stands in for Record in a bundle of an earlier release, which has only the Consul logins and the Vault clusters.
func (a *ServerAlloc) olderRecord() *boltstate.Alloc {
	record := &boltstate.Alloc{}
	for _, cluster := range a.ConsulLogins {
		record.ConsulLogins = append(record.ConsulLogins, boltstate.ConsulLogin{Cluster: cluster})
	}
	for _, t := range a.Tasks {
		record.Tasks = append(record.Tasks, boltstate.Task{Name: t.Name, Hook: string(t.Hook), VaultCluster: t.VaultCluster, HasTemplates: true})
	}
	return record
}
