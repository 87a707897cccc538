package node

import (
	"slices"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
)

// A restoreHook is one need of a hook that the agent runs again when it restores an allocation. If the hook
// fails, the agent kills the live tasks.
type restoreHook struct {
	// name is Nomad's, and what is the part of the job, to follow "its".
	name, what string
	on         Dependency
	// since is the first release that has the hook, or empty if Nomad 1.4 has.
	since string
	// One of these two says what turns it on. group returns a name for each cluster or volume.
	group func(restore) []string
	task  func(restore, *boltstate.Task) bool
	// retries is how long it tries by itself, unless the client's template block sets that.
	retries           time.Duration
	retriesAsTemplate bool
	leader            bool
}

// ConsulTokensStored keeps an allocation's Consul tokens in state.db. Before it, the agent logs in again at every start.
var ConsulTokensStored = Change{"1.10.5", []string{"1.8.17+ent"}}

// signingMargin covers the time between a look and the restore.
const signingMargin = 2 * time.Minute

// restoreHooks is from client/allocrunner and its taskrunner, in Nomad 1.4 to 2.0.5.
//
// These run again too, and need nothing outside the agent: alloc_dir, max_run_duration, cpuparts, the health watcher, the Consul
// sockets, checks, dynamic_users, the task's identity and consul hooks, logmon, stats, the task API, the wrangler, csi_plugin_supervisor,
// consul_si_token, connect_native and script_checks. Services are registered with Consul in the background, without limit.
// A rescue marks validate, task_dir, dispatch_payload and artifacts as done.
// No driver reads a live task's config, so no driver's setting is here.
var restoreHooks = []restoreHook{
	{name: "group_services", what: "Nomad services", on: OnServers, group: onlyIf(func(r restore) bool {
		return slices.ContainsFunc(r.record.Services, func(s boltstate.Service) bool { return s.Provider == "nomad" })
	})},
	{name: "csi_hook", what: "CSI volumes", on: OnServers, group: onlyIf(func(r restore) bool {
		return len(r.record.CSIRequested) > 0 && (r.afresh || len(r.record.CSIRequested) > r.alloc.mountedCSIVolumes())
	})},
	{name: "identity", what: "workload identities", on: OnServers, since: "1.7.0", group: onlyIf(func(r restore) bool {
		at := r.record.NeedsSigningAt
		return !at.IsZero() && (r.afresh || at.Before(r.alloc.node.Now.Add(signingMargin)))
	})},
	// It logs in once for each identity, even that of a task which has ended.
	{name: "consul", what: "Consul logins", on: OnConsul, since: "1.7.0", leader: true, group: func(r restore) (clusters []string) {
		for _, login := range r.record.ConsulLogins {
			if r.afresh || !login.Stored || ConsulTokensStored.In(r.release) == No {
				clusters = append(clusters, login.Cluster)
			}
		}
		return clusters
	}},

	// A task that still runs has its token, and needs no login. Nomad 2.0.5 restarts such a task.
	{name: "vault", what: "Vault tokens", on: OnVault, task: func(r restore, t *boltstate.Task) bool {
		return t.VaultCluster != "" && (!r.keeps(t) || RestartsVaultTasks(r.release) != No)
	}},
	{name: "template", what: "templates", on: OnServers, retriesAsTemplate: true, task: func(_ restore, t *boltstate.Task) bool {
		return t.TemplatesAskNomad
	}},
	{name: "template", what: "templates", on: OnVault, retriesAsTemplate: true, task: func(_ restore, t *boltstate.Task) bool {
		return t.TemplatesAskVault && t.VaultCluster != ""
	}},
	{name: "template", what: "templates", on: OnConsul, retriesAsTemplate: true, task: func(_ restore, t *boltstate.Task) bool {
		return t.TemplatesAskConsul
	}},
	// Only a job for Nomad 1.11 or later has such a block. Before 2.0.5 the hook marks itself as done, and prestart clears that after a reboot.
	{name: "secrets", what: "secrets", on: OnServers, task: func(r restore, t *boltstate.Task) bool {
		return r.readsSecrets(t, "nomad")
	}},
	{name: "secrets", what: "secrets", on: OnVault, task: func(r restore, t *boltstate.Task) bool {
		return r.readsSecrets(t, "vault") && t.VaultCluster != ""
	}},
	// It asks the local agent once. Before 1.4.9 and 1.5.4 it marked itself as done, which a rescued record does not say.
	{name: "envoy_version", what: "Envoy sidecars", on: OnConsul, task: func(r restore, t *boltstate.Task) bool {
		return t.Envoy.AsksVersion && (r.afresh || envoyVersionReruns.In(r.release) != No)
	}},
	// Before 1.5.15, 1.6.8 and 1.7.5 it marks itself as done, and prestart clears that after a reboot.
	{name: "envoy_bootstrap", what: "Envoy sidecars", on: OnConsul, retries: time.Minute, task: func(r restore, t *boltstate.Task) bool {
		return t.Envoy.Bootstraps && (!t.Envoy.Bootstrapped || !r.keeps(t))
	}},

	{name: "task_dir", what: "directory", on: OnDirectory, group: onlyIf(func(restore) bool { return true })},
	// From 1.9.5 it runs the plugins' CHECK, and from 1.11 it demands a stored status.
	{name: "network", what: "network", on: OnNetwork, group: func(r restore) []string {
		if network := r.alloc.Spec().CNINetwork(); network != "" {
			return []string{network}
		}
		return nil
	}},
	{name: "network", what: "network of mode none, for which the agent demands a stored status", on: OnUnseen, group: onlyIf(func(r restore) bool {
		return r.alloc.Spec().NetworkMode == "none" && NetworkMustBeRecorded.In(r.release) != No
	})},
	{name: "volumes", what: "host volume", on: OnVolume, group: func(r restore) []string { return r.copy.HostVolumes }},
	{name: "template", what: "templates and secrets", on: OnInputs, task: func(_ restore, t *boltstate.Task) bool {
		return t.HasTemplates || t.HasSecrets
	}},
	{name: "template", what: "templates", on: OnNodeMeta, group: uses(ReadsNodeMeta)},
	{name: "template", what: "template that runs a plugin", on: OnUnseen, group: uses(runsPlugin)},
	// The agent renders it again, and applies change_mode if the text differs from the file's.
	{name: "template", what: "template whose text is new at each start or whose file is gone, and which then restarts its task", on: OnUnseen, group: uses(RestartsOnRender)},
	{name: "template", what: "template that would overwrite a random value, or changes to its file", on: OnUnseen, group: uses(OverwritesOnRender)},
	{name: "secrets", what: "secret block that a plugin provides", on: OnUnseen, task: func(_ restore, t *boltstate.Task) bool {
		return slices.Contains(t.SecretProviders, "plugin")
	}},
	// Marked as done, it would leave the task without its devices at its next restart.
	{name: "devices", what: "device, which a plugin must reserve again", on: OnUnseen, group: uses(usesDevices)},
	{name: "task_services", what: "service whose port_map has a variable", on: OnUnseen, group: uses(AdvertisesUnread)},
}

// envoyVersionReruns has the envoy_version hook run at every start.
var envoyVersionReruns = Change{"1.5.4", []string{"1.4.9", "1.3.14"}}

// onlyIf is for a hook of the whole allocation that has no cluster or volume.
func onlyIf(on func(restore) bool) func(restore) []string {
	return func(r restore) []string {
		if on(r) {
			return []string{""}
		}
		return nil
	}
}

func uses(f Feature) func(restore) []string {
	return onlyIf(func(r restore) bool { return slices.Contains(r.copy.Features, f) })
}

// readsSecrets reports whether the agent will ask a provider for a task's secret blocks. An older bundle names no provider.
func (r restore) readsSecrets(t *boltstate.Task, provider string) bool {
	return t.HasSecrets && (!t.SecretsRead || !r.keeps(t)) && (t.SecretProviders == nil || slices.Contains(t.SecretProviders, provider))
}
