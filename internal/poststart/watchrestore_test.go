package poststart

import (
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
)

func TestWatchWaitsForTheAgentToTakeTasksOver(t *testing.T) {
	noSocket := func(v *view) { v.taskAPIs = map[string]bool{} }
	restored := func(v *view) { v.Cluster.Node.Version, v.taskAPIs = "1.9.7", map[string]bool{watchedID: true} }
	atOnce := func(name string, change twist) plot {
		return plot{name: name, change: twists(noSocket, change), says: []string{allWell}, from: 1, to: 1}
	}
	playAll(t, restored,
		plot{name: "a hook is slow", change: between(0, 6, noSocket), says: []string{allWell, noWarnings}, from: 7, to: 11},
		plot{
			name: "it then fails", change: twists(noSocket, between(6, 99, failsWith(node.EndingSetup, "its hook failed"))),
			says: []string{"1 did not survive"}, from: 6, to: 11,
		},
		plot{name: "it never ends", change: noSocket, says: []string{"has yet to take them over", "0 allocations running", "1 still starting"}, from: 20, to: 26},
		atOnce("a release with no Task API", func(v *view) { v.Cluster.Node.Version = "1.4.9" }),
		atOnce("a path too long for a socket", func(v *view) { v.Layout.AllocDir = "/" + strings.Repeat("d", 60) }),
		atOnce("sockets that cannot be listed", func(v *view) { v.taskAPIs = nil }),
		atOnce("an agent that started long ago", func(v *view) { v.agentStart = agentStarted.Add(-time.Minute) }),
	)
}
