package symptom

import "github.com/statedoctor/statedoctor/internal/node"

const consulLogin = "failed to derive consul token"

// primary has the errors from which a task's ending is told, and poststart acts on that: a row that only
// explains belongs in causes. It is searched in order, so a cause stands before the error that wraps it. Phrases are in lower case.
var primary = []Symptom{
	// The agent does not start.
	{
		Meaning: "the agent cannot read state.db, which is damaged", Checks: []string{"db.damaged"}, Next: Repair,
		signs: []sign{
			{"invalid freelist page"}, {"freepages: failed to get all reachable pages"}, {"invalid page type"},
			{"page expected to be:"}, {"has unexpected type/flags"}, {"already freed", "page "}, {"unexpected fault address"},
			{"failed to create state database"},
		},
	},
	{
		Meaning: "the agent cannot read one of the node's own records in state.db", Checks: []string{"db.bad-record"}, Next: Repair,
		signs: []sign{{"error reading dynamic node metadata"}, {"failed to upgrade state database"}},
	},
	{
		Meaning: "the agent cannot restore its state", Checks: []string{"db.damaged", "db.bad-record", "volume.ghost"}, Next: Repair,
		signs: []sign{{"failed to restore state"}}, general: true,
	},
	{
		Meaning: "the agent crashed. If it does so at every start, the likely cause is a bad record in state.db",
		Checks:  []string{"alloc.corrupt", "alloc.diverged", "db.bad-record", "db.damaged"}, Next: Repair,
		signs: []sign{{"panic: runtime error"}, {"invalid memory address or nil pointer dereference"}}, general: true, crash: true,
	},
	{
		Meaning: "a host volume in the agent's config has a path that does not exist", Checks: []string{"config.will-not-start"},
		signs: []sign{{"failed to validate volume"}},
	},
	{
		Meaning: "the agent's config names a network interface or an address that this machine does not have", Checks: []string{"config.will-not-start"},
		signs: []sign{{"failed to parse network-interface"}, {"failed to start http listener", "no such host"}},
	},
	{
		Meaning: "the agent crashed while it had no HTTP listener. The likely cause is the listener's address, not state.db",
		Checks:  []string{"config.will-not-start"},
		signs:   []sign{{"command/agent.(*builtinapi).serve("}}, inStack: true,
	},
	{
		Meaning: "another process has state.db open, such as a second agent or a statedoctor repair that is waiting at its prompt",
		signs:   []sign{{"timed out while opening database"}},
	},
	{
		Meaning: "the disk is full", Checks: []string{"host.disk-full"},
		signs: []sign{{"no space left on device"}},
	},

	// An allocation fails as it is restored.
	{
		Meaning: "the allocation's old address was still reserved", Checks: []string{"cni.stale-reservation", "cni.missing-result"}, Next: Prevent,
		signs: []sign{{"duplicate allocation is not allowed"}}, ending: node.EndingAddressReserved,
	},
	{
		Meaning: "the allocation's cached CNI result was lost, so the agent took its network for broken", Checks: []string{"cni.missing-result"},
		signs: []sign{{"network configuration check failed", "required prevresult missing"}},
	},
	{
		Meaning: "the allocation's network was not in the client's state", Checks: []string{"cni.broken-sandbox"}, Next: Prevent,
		signs: []sign{{"network already configured but not found in state"}}, ending: node.EndingNetworkUnrecorded,
	},
	{
		Meaning: "the bridge was left with no address by an earlier failure", Checks: []string{"job.system-missing", "cni.stale-reservation"},
		signs: []sign{{"could not set bridge's mac"}}, ending: node.EndingBridge,
	},
	{
		Meaning: "the bridge network has no free address left", Checks: []string{"cni.leaked-reservation"},
		signs: []sign{{"no ip addresses available in range set"}}, ending: node.EndingNetwork,
	},
	{
		Meaning: "a CNI plugin is not installed", Checks: []string{"config.will-not-start"},
		signs: []sign{{"failed to find plugin", "in path"}}, ending: node.EndingNetwork,
	},
	{
		Meaning: "the allocation's network could not be set up", Checks: []string{"cni.broken-sandbox", "cni.stale-reservation"},
		signs: []sign{{`pre-run hook "network" failed`}}, ending: node.EndingNetwork, general: true,
	},
	{
		Meaning: "Consul refused the allocation's login. Its auth method, or the binding rules for this job, do not accept the workload identity", Next: Show,
		signs: []sign{{consulLogin, "response code: 403"}, {consulLogin, "response code: 401"}},
	},
	{
		Meaning: "Consul had no leader when the agent logged the allocation in", Checks: []string{"start.consul"}, Next: Prevent,
		signs:  []sign{{consulLogin, "no cluster leader"}, {consulLogin, "no known consul servers"}, {consulLogin, "rpc error getting client"}},
		ending: node.EndingConsul,
	},
	{
		Meaning: "the agent could not log the allocation in to Consul", Checks: []string{"start.consul"}, Next: Prevent,
		signs: []sign{{consulLogin}}, ending: node.EndingConsul,
	},
	{
		Meaning: "the servers could not get a Consul token for the task's Connect service", Checks: []string{"start.consul", "start.no-servers"},
		signs: []sign{{"failed to derive si token"}, {"attempt to derive si token"}, {"error deriving si tokens"}}, ending: node.EndingConsul,
	},
	{
		Meaning: "the Consul agent did not say which Envoy the sidecar should run", Checks: []string{"start.consul"}, Next: Prevent,
		signs: []sign{{"error retrieving supported envoy versions from consul"}}, ending: node.EndingConsul,
	},
	{
		Meaning: "the sidecar got no bootstrap configuration from Consul, which was out or did not have its service", Checks: []string{"start.consul"},
		signs: []sign{{"error creating bootstrap configuration for connect proxy sidecar"}}, ending: node.EndingConsul,
	},
	{
		Meaning: "the task's template could not read from Consul", Checks: []string{"config.template-retries", "start.consul"},
		signs: []sign{
			{"template failed: kv."}, {"template failed: health."}, {"template failed: catalog."}, {"template failed: connect."},
			{"template failed: list.peerings"}, {"template failed: list.partitions"}, {"template failed: list.exportedservices"},
		},
		ending: node.EndingConsul,
	},
	{
		Meaning: "the job's Consul service cannot be registered as it is written", Next: Show,
		signs: []sign{{`group_services" failed`, "invalid consul connect configuration"}},
	},
	{
		Meaning: "the allocation's services could not be registered, because the agent had found no server yet",
		Checks:  []string{"start.no-servers", "start.slow-discovery"}, Next: Prevent,
		signs: []sign{{`group_services" failed`, "no servers"}}, ending: node.EndingServices,
	},
	{
		Meaning: "the allocation's services could not be registered", Checks: []string{"start.no-servers"}, Next: Prevent,
		signs: []sign{{`group_services" failed`}}, ending: node.EndingServices,
	},
	{
		Meaning: "the allocation's CSI volume could not be mounted", Checks: []string{"volume.stale-claim", "start.no-servers"},
		signs: []sign{{`hook "csi_hook" failed`}}, ending: node.EndingCSI, general: true,
	},
	{
		Meaning: "no server answered while the allocation was set up", Checks: []string{"start.no-servers"}, Next: Prevent,
		signs: []sign{{"hook", "failed", "no servers"}}, ending: node.EndingNoServers,
	},
	{
		Meaning: "Vault was sealed", Checks: []string{"start.vault"}, Next: Prevent,
		signs:  []sign{{"failed to derive vault token", "vault is sealed"}, {"template failed", "vault is sealed"}},
		ending: node.EndingVault,
	},
	{
		Meaning: "the task could not get a token from Vault", Checks: []string{"start.vault"}, Next: Prevent,
		signs: []sign{{"failed to derive vault token"}}, ending: node.EndingVault,
	},
	{
		Meaning: "the task's template could not read from Vault", Checks: []string{"config.template-retries", "start.vault"},
		signs: []sign{{"template failed", "vault."}}, ending: node.EndingVault,
	},
	{
		Meaning: "the task's template could not be rendered", Checks: []string{"config.template-retries"},
		signs: []sign{{"template failed"}}, general: true,
	},
	{
		Meaning: "the agent does not know a host volume that the task mounts", Checks: []string{"volume.missing-record"}, Next: RepairWithRestart,
		signs: []sign{{"host volume validation error"}},
	},
	{
		Meaning: "the allocation's directory is gone", Checks: []string{"alloc.dir-missing"}, Next: Prevent,
		signs: []sign{{"allocation directory is inaccessible"}},
	},
	{
		Meaning: "the agent skipped an allocation whose record it cannot read, and does not manage its tasks",
		Checks:  []string{"alloc.corrupt"}, Next: RepairWithRestart,
		signs: []sign{{"error restoring alloc"}}, general: true,
	},
	{
		Meaning: "the agent could not take a task back. That is normal after a reboot, and otherwise the task may be running unmanaged",
		Checks:  []string{"host.orphan-process", "task.duplicate", "alloc.diverged", "alloc.stale-pid"},
		signs:   []sign{{"error recovering task"}, {"failed to reattach to executor"}}, general: true,
	},

	// The node and its servers.
	{
		Meaning: "the servers refuse the node's secret or identity token", Checks: []string{"node.identity"},
		signs: []sign{{"node secret id does not match"}, {"error registering", "permission denied"}, {"error heartbeating", "permission denied"}},
	},
	{
		Meaning: "the node missed its heartbeat, so the servers may have marked it down and dropped its services",
		Checks:  []string{"node.down", "service.missing"},
		signs:   []sign{{"missed heartbeat"}, {"node heartbeat missed"}, {"node ttl expired"}, {"alloc is lost since its node is down"}},
	},
	{
		Meaning: "the agent cannot update its services in Consul, and keeps trying. Leave it running: a restart now can fail allocations",
		Checks:  []string{"start.consul"},
		signs:   []sign{{"failed to update services in consul"}, {"unable to update services in consul"}},
	},
	{
		Meaning: "the agent cannot look for its servers in Consul, which has no leader", Checks: []string{"start.consul", "start.slow-discovery"},
		signs: []sign{{"error discovering nomad servers", "no cluster leader"}, {"error discovering nomad servers", "no known consul servers"}},
	},
	{
		Meaning: "the agent cannot reach a leader. Leave it running: a restart now can fail allocations", Checks: []string{"start.no-servers"},
		signs: []sign{{"error heartbeating"}, {"no cluster leader"}, {"error registering", "failed to get conn"}, {"error registering", "no servers"}},
	},
	{
		Meaning: "the agent tried again to remove a finished allocation's service, which is harmless",
		Checks:  []string{"service.replayed-delete", "alloc.orphaned"},
		signs:   []sign{{"attempted to delete non-existent service registration"}},
	},
	{
		Meaning: "the agent remembers a host volume of the same name", Checks: []string{"volume.ghost"}, Next: RepairWithRestart,
		signs: []sign{{"volume name already exists"}},
	},
	{
		Meaning: "another allocation still has the claim on a CSI volume", Checks: []string{"volume.stale-claim"},
		signs: []sign{{"exhausted its available writer claims"}, {"volume max claim"}},
	},
	{
		Meaning: "something else is listening on the task's port", Checks: []string{"host.orphan-process", "task.duplicate", "alloc.stuck"},
		signs: []sign{{"address already in use"}, {"port is already allocated"}},
	},

	// The job's own failures.
	{Meaning: "an artifact could not be downloaded", Next: Show, signs: []sign{{"failed to download artifact"}}, general: true},
	{Meaning: "the task's image could not be pulled", Next: Show, signs: []sign{{"failed to pull"}}, general: true},
	{
		Meaning: "the task's command was not found", Next: Show,
		signs: []sign{{"failed to launch command", "could not be found"}, {"failed to launch command", "not found"}, {"failed to start container", "executable file not found"}},
	},
	{Meaning: "the task ran out of memory", Next: Show, signs: []sign{{"oom killed"}}},
}
