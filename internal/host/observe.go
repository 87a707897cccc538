package host

import (
	"context"
	"os"
	"strings"
)

// Observe reads every source, side by side, and returns by the time ctx ends. It writes nothing.
//
// From inside a container, where that can be told, every source fails.
//
// Two sources lean on others. Namespace.Occupants is complete only with Sources.Processes,
// and a pause container's sandbox that no hint names is found only with Sources.Docker.
func (h *Host) Observe(ctx context.Context, hints []Hint) *Facts {
	if h.Root == "" && !h.live() {
		return unseen(ErrUnavailable)
	}
	hinted := make(map[string]bool, len(hints))
	for _, hint := range hints {
		hinted[hint.AllocID] = true
	}

	mounts := start(h.readLayout)
	here, _ := start(func() (v vantage, _ Source) {
		if l, _ := mounts.wait(ctx); l != nil {
			v = l.vantage()
		}
		return v, Source{}
	}).wait(ctx)
	if err := here.blindness(); err != nil {
		return unseen(err)
	}
	dirs := start(func() (directories, Source) {
		l, source := mounts.wait(ctx)
		if l == nil {
			return directories{}, source
		}
		return h.readDirectories(l, source.Known(), hinted)
	})
	procs := start(func() (processTable, Source) {
		l, source := mounts.wait(ctx)
		if l == nil {
			return processTable{}, source
		}
		return h.readProcesses(l, hints, hinted)
	})
	docker := start(func() ([]Container, Source) {
		l, source := mounts.wait(ctx)
		if l == nil {
			return nil, source
		}
		table, _ := procs.wait(ctx)
		return h.readContainers(ctx, l, hinted, table.listed && !table.runtime)
	})
	// Sandboxes are read apart, so that a hung engine does not cost the other namespaces.
	named := start(func() ([]namespace, Source) { return h.readNamedNamespaces(hints) })
	sandboxes := start(func() ([]namespace, Source) {
		containers, _ := docker.wait(ctx)
		known, _ := named.wait(ctx)
		return h.readSandboxes(containers, known)
	})
	cni := start(h.readCNI)
	firewall := start(func() (ruleset, Source) {
		if here.otherNetwork {
			return ruleset{}, sourceOf(confined("in another network namespace than process 1"))
		}
		return h.readFirewall(ctx)
	})

	f := &Facts{
		Hostname: h.kernelValue("hostname"),
		BootID:   h.kernelValue("random/boot_id"),
	}
	_, f.Sources.Mounts = mounts.wait(ctx)

	found, source := dirs.wait(ctx)
	f.AllocDir, f.Directories, f.Neighbours, f.Sources.Directories = found.state, found.list, found.neighbours, source

	networks, source := cni.wait(ctx)
	f.Networks, f.Reservations, f.Results, f.Sources.CNI = networks.networks, networks.reservations, networks.results, source

	rules, source := firewall.wait(ctx)
	f.RuleGroups, f.Sources.Firewall = rules.groups(networks, hinted), source

	f.Containers, f.Sources.Docker = docker.wait(ctx)

	spaces, source := named.wait(ctx)
	f.Sources.Namespaces = source
	more, source := sandboxes.wait(ctx)
	if f.Sources.Namespaces.Known() && len(f.Containers) > 0 {
		f.Sources.Namespaces = source
	}
	spaces = mergeNamespaces(spaces, more, f.Containers)

	table, source := procs.wait(ctx)
	f.Sources.Processes, f.Agents, f.ContainerRuntime = source, table.agents, table.runtime
	f.Namespaces = table.countOccupants(spaces)
	f.Processes = h.withPlugins(table, table.identify(f.Containers, spaces))
	f.StoredPIDs = table.storedPIDs(hints, f.Processes)
	return f
}

// unseen is the facts of a host of which nothing can be known.
func unseen(err error) *Facts {
	s := sourceOf(err)
	return &Facts{Sources: Sources{s, s, s, s, s, s, s}}
}

func (h *Host) kernelValue(name string) string {
	value, err := os.ReadFile(h.path("/proc/sys/kernel/" + name))
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(value))
}
