package host

import (
	"cmp"
	"slices"

	"github.com/statedoctor/statedoctor/internal/host/cgroups"
	"github.com/statedoctor/statedoctor/internal/host/cni"
	"github.com/statedoctor/statedoctor/internal/host/containers"
	"github.com/statedoctor/statedoctor/internal/host/firewall"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/mounts"
	"github.com/statedoctor/statedoctor/internal/host/namespaces"
	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/node"
)

// source is one kind of evidence on the host. Package node declares, under the same
// name, what it provides and when its absence matters.
type source struct {
	// name is empty for facts that are merely zero when they are unknown.
	name string
	// reads are started at once, with those of every other source.
	reads parts
	// store puts their results among the facts, and returns why those may be incomplete.
	// It may run after time is up, so it does no I/O. It may use the facts of the sources before it.
	store func(*look, *node.Host) error
}

var sources = []source{
	{"mounts", parts{layout}, func(l *look, _ *node.Host) error {
		_, err := layout.get(l)
		return err
	}},
	{"directories", parts{directories, neighbours}, func(l *look, f *node.Host) error {
		found, err := directories.get(l)
		others, late := neighbours.get(l)
		f.AllocDir, f.Directories, f.Neighbours = found.AllocDir, found.List, others
		return cmp.Or(err, late)
	}},
	{"cni", parts{cniFiles}, func(l *look, f *node.Host) error {
		files, err := cniFiles.get(l)
		f.Networks, f.UnreadNetworks, f.Reservations, f.Results = files.Networks, files.UnreadNetworks, files.Reservations, files.Results
		return err
	}},
	{"firewall", parts{rules}, func(l *look, f *node.Host) error {
		found, err := rules.get(l)
		f.RuleGroups = found.Groups(cni.State{Networks: f.Networks, Reservations: f.Reservations, Results: f.Results}, l.hinted)
		f.IdleChains, f.Diversions = found.Idle(), found.Diversions(f.RuleGroups)
		return err
	}},
	{"docker", parts{docker}, func(l *look, f *node.Host) (err error) {
		f.Containers, err = docker.get(l)
		return err
	}},
	{"namespaces", parts{namedSpaces, sandboxes}, func(l *look, f *node.Host) error {
		found, err := namedSpaces.get(l)
		// Without containers there are no sandboxes to miss, so a hung engine costs nothing here.
		if len(f.Containers) > 0 {
			more, moreErr := sandboxes.get(l)
			found, err = slices.Concat(found, more), cmp.Or(err, moreErr)
		}
		// The read that finds the other namespaces may still be using the first list.
		f.Namespaces = slices.Clone(found)
		namespaces.NotePauses(f.Namespaces, f.Containers)
		return err
	}},
	{"podman", parts{podman}, func(l *look, f *node.Host) error {
		found, err := podman.get(l)
		f.Containers = slices.Concat(f.Containers, found)
		return err
	}},
	{"processes", parts{procs}, func(l *look, f *node.Host) error {
		table, err := procs.get(l)
		return cmp.Or(err, table.Describe(f, l.withPlugins))
	}},
	{"", parts{otherSpaces}, func(l *look, f *node.Host) error {
		found, err := otherSpaces.get(l)
		f.OtherNamespaces = namespaces.Without(found, f.Namespaces)
		if err != nil {
			f.OtherNamespaces = append(f.OtherNamespaces, node.Namespace{Unreadable: err.Error()})
		}
		return err
	}},
	{"", parts{taskDirs, controlGroups}, func(l *look, f *node.Host) error {
		var err error
		f.TaskDirs, err = taskDirs.get(l)
		f.TaskDirsUnread = err != nil
		f.Cgroups, _ = controlGroups.get(l)
		return err
	}},
	{"", parts{ownLinks, listeners}, storeOwnNetwork},
	{"", parts{dataDisk, allocDisk}, func(l *look, f *node.Host) error {
		f.DataDisk, _ = dataDisk.get(l)
		f.AllocDisk, _ = allocDisk.get(l)
		return nil
	}},
}

var (
	vantage = newPart(func(l *look) (processes.Vantage, error) { return processes.ReadVantage(l.host), nil })
	layout  = newPart(func(l *look) (*mounts.Layout, error) { return mounts.ReadLayout(l.ctx, l.host) })

	directories = newPart(func(l *look) (mounts.Directories, error) {
		places, err := layout.get(l)
		if places == nil {
			return mounts.Directories{}, err
		}
		return places.Directories(err == nil, l.hinted)
	})
	taskDirs = newPart(func(l *look) ([]node.TaskDir, error) {
		places, unplaced := layout.get(l)
		found, err := directories.get(l)
		if err = cmp.Or(unplaced, err); err != nil {
			return nil, err
		}
		return places.TaskDirs(found.List, l.hints)
	})
	controlGroups = newPart(func(l *look) ([]node.Cgroup, error) { return cgroups.Read(l.host), nil })
	neighbours    = newPart(func(l *look) ([]string, error) {
		places, err := layout.get(l)
		if places == nil {
			return nil, err
		}
		return places.Neighbours(), nil
	})

	procs = newPart(func(l *look) (processes.Table, error) {
		places, unplaced := layout.get(l)
		if places == nil {
			return processes.Table{}, unplaced
		}
		// A process that only its root or working directory gives away needs every name of alloc_dir.
		table, err := processes.Read(l.host, places, l.withPlugins, l.hinted)
		return table, cmp.Or(err, unplaced)
	})

	docker = newPart(func(l *look) ([]node.Container, error) {
		places, err := layout.get(l)
		if places == nil {
			return nil, err
		}
		return containers.Read(l.ctx, l.host, places, l.hinted, func() processes.Runtime { return processes.FindRuntime(l.host) })
	})

	podman = newPart(func(l *look) ([]node.Container, error) {
		if !containers.PodmanInUse(l.host, l.hints) {
			return nil, machine.Absent(`the agent's config has no plugin "nomad-driver-podman" block`)
		}
		places, err := layout.get(l)
		if places == nil {
			return nil, err
		}
		return containers.ReadPodman(l.ctx, l.host, places, l.hinted)
	})

	namedSpaces = newPart(func(l *look) ([]node.Namespace, error) { return namespaces.ReadNamed(l.host, l.hints) })
	sandboxes   = newPart(func(l *look) ([]node.Namespace, error) {
		list, err := docker.get(l)
		if len(list) == 0 {
			return nil, err
		}
		known, _ := namedSpaces.get(l)
		return namespaces.ReadSandboxes(l.host, list, known)
	})
	otherSpaces = newPart(func(l *look) ([]node.Namespace, error) {
		table, _ := procs.get(l)
		known, _ := namedSpaces.get(l)
		return namespaces.ReadOthers(l.host, table.NetNamespaces(), known)
	})

	cniFiles = newPart(func(l *look) (cni.State, error) { return cni.Read(l.host) })
	rules    = newPart(func(l *look) (firewall.Ruleset, error) {
		if here, _ := vantage.get(l); here.OtherNetwork {
			return firewall.Ruleset{}, processes.Confined("in another network namespace than process 1")
		}
		return firewall.Read(l.ctx, l.host)
	})

	dataDisk  = newPart(func(l *look) (node.Disk, error) { return mounts.ReadDisk(l.host, l.host.DataDir) })
	allocDisk = newPart(func(l *look) (node.Disk, error) { return mounts.ReadDisk(l.host, l.host.AllocDir) })
)
