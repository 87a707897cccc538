package checks

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/statedoctor/statedoctor/internal/evidence"
	"github.com/statedoctor/statedoctor/internal/text"
	"github.com/statedoctor/statedoctor/repair"
)

var noServers = Check{
	ID:    "start.no-servers",
	Title: "the agent will fail allocations if it starts during this outage",
	Finds: "No server has a leader or accepts connections, and an allocation's setup needs one: Nomad services, templates, " +
		"workload identities or CSI. Restored now, it fails and its tasks are killed.",
	Fixes:   "prestart waits for a leader.",
	Symptom: `pre-run hook "group_services" failed`,
	needs:   evidence.State,
	run: eachAlloc(func(n *evidence.Node, a *evidence.Alloc, found func(Finding)) {
		if n.Reach.Outage == "" || n.Settings.IsServer || len(a.NeedsServer()) == 0 {
			return
		}
		found(Finding{
			Severity: Error, Evidence: []string{n.Reach.Outage},
			Message:  "It will fail if the agent starts now: its " + strings.Join(a.NeedsServer(), " and ") + " need a server.",
			Advice:   "Start the agent only once the cluster has a leader. This waits for one:",
			Commands: []string{text.Command("statedoctor", "prestart", "--require-server", n.Layout.DataDir)},
		})
	}),
}

var slowDiscovery = Check{
	ID:    "start.slow-discovery",
	Title: "the agent may restore allocations before it has found a server",
	Finds: "The config names no server, so they are found by a retry_join query or through Consul. " +
		"If that takes more than a few seconds, the allocations whose setup needs a server fail.",
	Fixes: "Needs confirming: write the cluster's peers to statedoctor-servers.hcl in the agent's config directory. " +
		"prestart --write-servers keeps such a file fresh.",
	Symptom: `group_services" failed: no servers`,
	needs:   evidence.State,
	run: func(n *evidence.Node, found func(Finding)) {
		var exposed []string
		for _, a := range n.Allocs() {
			if len(a.NeedsServer()) > 0 {
				exposed = append(exposed, text.ShortID(a.ID))
			}
		}
		if n.Settings.Discovery == "" || len(exposed) == 0 {
			return
		}
		f := Finding{
			Severity: Warning, Subject: "client.servers",
			Message: fmt.Sprintf("Servers are found only through %s. If that is slow, %s will fail.",
				n.Settings.Discovery, text.Count(len(exposed), "allocation")),
			Evidence: []string{"their setup needs a server: " + text.Some(exposed, 10)},
		}
		if n.Settings.ConfigDir != "" && n.Lacks(evidence.Server|evidence.Directories) == "" && len(n.Cluster.Peers) > 0 {
			path := filepath.Join(n.Settings.ConfigDir, "statedoctor-servers.hcl")
			f.Fix = repair.New("write the servers' addresses to "+path, repair.WriteServers(path, n.Cluster.Peers))
		} else {
			f.Advice = "Add client { servers = [...] } to the agent's config. prestart --write-servers FILE keeps such a file fresh."
		}
		found(f)
	},
}
