package prestart

import (
	"cmp"
	"context"

	"github.com/statedoctor/statedoctor/internal/node"
)

// hostDependency gives a busy host more time to show its tasks when records are lost.
// A rescue that is put off comes too late: the agent would start without those tasks.
var hostDependency = &dependency{
	check: "alloc.missing", what: "the host",
	needs: func(_ *hook, n *node.Node, a *node.Alloc) bool {
		return a.Server != nil && a.Server.Wanted() && (a.NeedsServerCopy() || a.Corrupt()) && a.BlindSpot() != "" && (slowSource(n) != "" || a.HasSlowContainer())
	},
	why: func(n *node.Node) string {
		return cmp.Or(slowSource(n), "a container's engine") + " did not answer in time"
	},
	// Only another look shows whether the host answers now, and during a wait each look gets more time.
	poll: func(*hook, context.Context) string { return "reading the host again" },
}

// slowSource names a source that shows tasks and ran out of time in the last look, or is empty.
func slowSource(n *node.Node) string {
	switch from := n.Host.Sources; {
	case from.Processes.TimedOut, from.Namespaces.TimedOut:
		return "/proc"
	case from.Docker.TimedOut:
		return docker.name
	case from.Podman.TimedOut:
		return podman.name
	}
	return ""
}
