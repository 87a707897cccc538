package checks

import "github.com/statedoctor/statedoctor/internal/node"

var hostUnreadable = Check{
	ID:    "host.unreadable",
	Title: "one container, namespace or CNI file cannot be read",
	Finds: "An engine lists a container but cannot describe it in time, or a network namespace, a network's definition, an " +
		"address reservation or a cached CNI result cannot be read. The others are checked as usual. The allocation that the " +
		"container or namespace belongs to may be alive, and is never taken for dead. While a mounted namespace cannot be read, " +
		"no network is removed, since it may have any address. A reservation that cannot be read counts as taken. An unreadable " +
		"file in cni_config_dir makes the forecast unknown for every allocation of a custom network.",
	Fixes: "You only get advice.",
	start: atStart{harm: costsNothing},
	run: func(n *node.Node, found func(Finding)) {
		report := func(allocID, subject, problem, message, advice string) {
			if a := n.Alloc(allocID); problem != "" && (a == nil || a.Ours()) {
				found(Finding{Severity: Warning, AllocID: allocID, Subject: subject, Message: message, Evidence: []string{problem}, Advice: advice})
			}
		}
		for _, c := range n.Host.Containers {
			report(c.AllocID, c.Name, c.Unreadable, "Its container cannot be inspected, so the allocation cannot be judged.",
				"Scan again. If this stays, see what the engine's log says of the container.")
		}
		for _, ns := range n.Host.Namespaces {
			// Where none can be entered, the source says why.
			if n.Host.Sources.Namespaces.Known() {
				report(ns.AllocID, ns.Path, ns.Unreadable, "Its network namespace cannot be read, so the allocation cannot be judged.",
					"If that file is not the one that Nomad made, remove it.")
			}
		}
		for _, f := range n.Host.UnreadNetworks {
			report("", f.Path, f.Problem, "A CNI network's definition cannot be read, so its addresses are not checked. The agent may fail allocations of custom networks.",
				"Correct or remove that file.")
		}
		for _, r := range n.Host.Reservations {
			report("", r.Path(), r.Unreadable, "The reservation of "+r.IP.String()+" cannot be read, so the address stays taken.",
				"If no allocation has that address, remove the file.")
		}
		for _, r := range n.Host.Results {
			report(r.Owner, r.Path, r.Unreadable, "Its cached CNI result cannot be read, so its firewall rules are not checked.", "Remove that file, and scan again.")
		}
	},
}
