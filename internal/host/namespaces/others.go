package namespaces

import (
	"cmp"
	"slices"

	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/host/mounts"
	"github.com/statedoctor/statedoctor/internal/host/processes"
	"github.com/statedoctor/statedoctor/internal/node"
)

// ReadAll reads every network namespace that has an interface, whoever made it. With an error there may be more.
func ReadAll(h *machine.Host) ([]node.Namespace, error) {
	occupied, unlisted := processes.NetNamespaces(h)
	found, err := ReadOthers(h, occupied, nil)
	return found, cmp.Or(unlisted, err)
}

// ReadOthers is ReadAll without the known ones, and with the result of [processes.NetNamespaces] at hand.
// It finds those that a process is in, those that are mounted, and those at the far end of one of the host's veths.
func ReadOthers(h *machine.Host, occupied map[string][]string, known []node.Namespace) ([]node.Namespace, error) {
	if !h.Live() {
		return nil, nil
	}
	table, unlisted := mounts.ReadTable(h)
	paths := table.NetNamespaces()
	for id, occupants := range occupied {
		paths[id] = append(paths[id], occupants...)
	}
	found, err := survey(paths, known)
	found = slices.DeleteFunc(found, func(ns node.Namespace) bool { return len(ns.Interfaces) == 0 })
	for i, ns := range found {
		found[i].Occupants = len(occupied[ns.ID])
	}
	return found, cmp.Or(unlisted, err)
}

// Without returns the namespaces that are not among the known ones.
func Without(list, known []node.Namespace) []node.Namespace {
	ids := idsOf(known)
	return slices.DeleteFunc(slices.Clone(list), func(ns node.Namespace) bool { return ids[ns.ID] })
}

func idsOf(list []node.Namespace) map[string]bool {
	ids := map[string]bool{}
	for _, ns := range list {
		if ns.ID != "" {
			ids[ns.ID] = true
		}
	}
	return ids
}
