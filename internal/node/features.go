package node

import (
	"maps"
	"slices"
	"strings"
)

// Feature names something that a job uses, and never holds a value of the job's own.
// It is a block and a field that is set there, as Nomad's API spells it (task.Vault),
// with the choice where Nomad offers a few (volume.Type=csi). A driver's settings are
// under its name (docker.image), and what a template calls is under "function".
type Feature string

// Features that the checks ask about.
const (
	// ReadsNodeMeta is a template that may read the node's metadata.
	ReadsNodeMeta Feature = "template.NodeMeta"
	// UnreadableJob is a copy whose job could not be made out.
	UnreadableJob Feature = "job.Unreadable"
)

// ReadsConsul are the template functions that fail without Consul.
var ReadsConsul = []Feature{"function.key", "function.keyOrDefault", "function.service"}

// testedFeatures are those with which a live task has been seen to survive a rescue by a real
// agent. TestZoo fails if this table has one that none of its jobs uses.
// TestPodmanDriver does the same for Podman's.
var testedFeatures = featureSet(map[string]string{
	"job": `Type=service Type=system Type=batch Type=sysbatch Meta Payload`,
	"group": `Meta Networks Services Volumes RestartPolicy EphemeralDisk Update Migrate ShutdownDelay Consul
		Disconnect MaxClientDisconnect`,
	"disconnect": `LostAfter Replace Reconcile`,
	"consul":     `Cluster`,
	"network":    `Mode=host Mode=bridge DNS ReservedPorts DynamicPorts Hostname`,
	"volume":     `Type=host Type=csi Name Source ReadOnly AccessMode AttachmentMode`,
	"service": `Provider=nomad Provider=consul Name TaskName PortLabel AddressMode Tags CanaryTags Meta Checks
		Namespace Cluster OnUpdate`,
	"check": `Type=http Type=tcp Name Path Protocol Method Header PortLabel Interval Timeout CheckRestart OnUpdate TaskName`,
	"task": `Driver=raw_exec Driver=exec Driver=java Driver=docker Driver=podman Name User Env Meta Services Vault Secrets Templates
		Resources RestartPolicy DispatchPayload Lifecycle KillTimeout KillSignal ShutdownDelay LogConfig Artifacts
		Leader VolumeMounts CSIPluginConfig Identity Identities Actions`,
	"resources": `CPU MemoryMB MemoryMaxMB Networks`,
	"lifecycle": `Hook=prestart Hook=poststart Hook=poststop Sidecar`,
	"logs":      `MaxFiles MaxFileSizeMB Disabled`,
	"identity":  `Name Audience Env File TTL`,
	"vault":     `Role Cluster Env ChangeMode ChangeSignal`,
	"secret":    `Provider=nomad Name Path`,
	"template": `EmbeddedTmpl DestPath ChangeMode=restart ChangeMode=noop ChangeMode=signal ChangeSignal Splay Perms
		Envvars LeftDelim RightDelim Wait ErrMissingKey NodeMeta`,
	"function": `env nomadVar nomadService secret key keyOrDefault service`,

	"raw_exec": `command args`,
	"exec":     `command args`,
	"java":     `class class_path jar_path args jvm_options`,
	"docker": `image command args entrypoint work_dir network_mode ports port_map volumes mount labels hostname
		cap_add cap_drop extra_hosts dns_servers ulimit shm_size readonly_rootfs logging image_pull_timeout`,
	"podman": `image command args network_mode ports`,
})

// inertFeatures cannot bear on a rescue. They are the servers' own bookkeeping, what only
// the scheduler reads, and template functions that compute from their arguments alone.
var inertFeatures = featureSet(map[string]string{
	"job": `Region Namespace ID ParentID Name Priority AllAtOnce Datacenters NodePool Constraints Affinities Spreads
		Update Multiregion Periodic ParameterizedJob Dispatched DispatchIdempotencyToken NomadTokenID Stop Status
		StatusDescription Stable Version VersionTag UI SubmitTime CreateIndex ModifyIndex JobModifyIndex`,
	"group": `Name Count Constraints Affinities Spreads Scaling ReschedulePolicy PreventRescheduleOnLost`,
	"task":  `Constraints Affinities ScalingPolicies`,
	"function": `and or not eq ne lt le gt ge len index slice print printf println html js urlquery
		add subtract multiply divide modulo minimum maximum loop contains containsAll containsAny containsNone in
		join split trimSpace trimPrefix trimSuffix indent replaceAll regexMatch regexReplaceAll toLower toUpper toTitle
		toJSON toJSONPretty toYAML toTOML parseBool parseFloat parseInt parseUint parseJSON parseYAML
		base64Decode base64Encode base64URLDecode base64URLEncode md5sum sha256Hex byKey byTag explode`,
})

func featureSet(blocks map[string]string) map[Feature]bool {
	set := map[Feature]bool{}
	for block, names := range blocks {
		for name := range strings.FieldsSeq(names) {
			set[Feature(block+"."+name)] = true
		}
	}
	return set
}

// Known reports whether a live task is known to survive a rescue with the feature.
func (f Feature) Known() bool { return testedFeatures[f] || inertFeatures[f] }

// TestedFeatures returns the features that real agents must be shown to keep a task with.
func TestedFeatures() []Feature { return slices.Sorted(maps.Keys(testedFeatures)) }

// UntestedFeatures returns those of its job's features with which a live task is not known to survive a rescue.
func (a *ServerAlloc) UntestedFeatures() []string {
	var names []string
	for _, f := range a.Features {
		if !f.Known() {
			names = append(names, string(f))
		}
	}
	return names
}
