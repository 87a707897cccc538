package mounts

import "strings"

// NetNamespaces gives, by the ID of each network namespace that is mounted, the places where it is.
func (t Table) NetNamespaces() map[string][]string {
	paths := map[string][]string{}
	for _, m := range t {
		if m.fsType == "nsfs" && strings.HasPrefix(m.from.path, "net:") {
			paths[m.from.path] = append(paths[m.from.path], m.point)
		}
	}
	return paths
}
