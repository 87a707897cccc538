package processes

import (
	"strings"

	"github.com/statedoctor/statedoctor/internal/node"
)

// isConmon knows the monitor that Podman starts as the parent of each container.
func (p *proc) isConmon() bool { return p.comm == "conmon" }

// doubtPodmanEnvironments weakens what only the environment says of a process in a Podman container.
// `podman commit` puts a task's environment into an image, and the driver sets no label by which
// to tell a container of that image. Podman's own word makes the ties of Nomad's containers strong again.
func (t Table) doubtPodmanEnvironments() {
	// An agent that runs in such a container has all of its tasks there.
	if me := t.byPID[t.self]; me != nil && t.inPodman(me) {
		return
	}
	for _, p := range t.procs {
		for i, tie := range p.ties {
			if tie.by == node.ByEnvironment && tie.strong && t.inPodman(p) {
				p.ties[i].strong = false
			}
		}
	}
}

// inPodman goes by the cgroup and, since a rootless container may have none of its own, by descent.
func (t Table) inPodman(p *proc) bool {
	if strings.Contains(p.cgroups, "/libpod-") {
		return true
	}
	// PIDs that were reused during the listing could form a loop.
	for range t.procs {
		if p = t.byPID[p.parent]; p == nil {
			return false
		} else if p.isConmon() {
			return true
		}
	}
	return false
}
