package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/text"
)

// serverSays words the cluster's view of an allocation.
func serverSays(a *node.Alloc) string {
	switch {
	case a.Gone:
		return "the servers no longer have an allocation with this ID"
	case a.Server == nil:
		return "the server's view of the allocation is unknown"
	}
	return "the server has it as " + a.Server.Status()
}

const nothingAlive = "it has no process or container on the host, and nothing runs in its network namespace"

// deathEvidence is the proof behind Alloc.Dead.
func deathEvidence(a *node.Alloc, more ...string) []string {
	return append([]string{serverSays(a), nothingAlive}, more...)
}

// describeStrays names processes and containers, tasks first.
func describeStrays(processes []node.Process, containers []node.Container) string {
	var tasks, helpers []string
	for _, c := range containers {
		tasks = append(tasks, "container "+c.Name)
	}
	for _, p := range processes {
		if p.Role == node.RoleTask {
			tasks = append(tasks, fmt.Sprintf("PID %d (%s, task %s)", p.PID, p.Comm, p.Task))
		} else {
			helpers = append(helpers, fmt.Sprintf("PID %d (%s)", p.PID, p.Role))
		}
	}
	return text.Some(slices.Concat(tasks, helpers), 8)
}

func describeRecord(bad boltstate.BadRecord) string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", bad.Path, bad.Problem, bad.Detail), ": ")
}
