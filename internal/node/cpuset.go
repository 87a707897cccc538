package node

import (
	"path"
	"strings"
)

// SharedCpuset returns the cgroup that has the cores which a task without cores of its own may use. Docker's
// driver copies them to the container whenever another task reserves or frees one. It is empty if the host shows no cgroup of the task.
func (a *Alloc) SharedCpuset(task string) string {
	for _, g := range a.cgroups {
		switch path.Base(g.Path) {
		case a.ID + "." + task + ".scope":
			return g.Path
		case a.ID + "." + task:
			// In version 1 they share one group, in a tree beside this controller's.
			if controller, _, found := strings.Cut(g.Path, "/nomad/"); found {
				return path.Join(path.Dir(controller), "cpuset/nomad/share")
			}
		}
	}
	return ""
}
