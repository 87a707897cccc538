package poststart

import (
	"path"
	"slices"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

// beingRestored reports whether the agent is still in the hooks that come before it takes over an allocation's live tasks. One
// that hangs or retries, such as a Consul login or a network's setup, stores nothing until it fails, and the servers have the
// allocation as running meanwhile. But only after those hooks does the agent listen on a task's Task API.
func (w *watch) beingRestored(s *snapshot, a *node.Alloc) bool {
	switch {
	case s.taskAPIs == nil, s.taskAPIs[a.ID], node.HasTaskAPI.In(s.ClientVersion()) != node.Yes:
		return false
	case a.Server.Created.After(w.since()), w.began.Sub(w.since()) >= settleTimeout:
		return false
	}
	return slices.ContainsFunc(a.TasksToRun(), func(t *boltstate.Task) bool {
		return a.SeenRunning(t.Name) && node.TaskAPIFits(path.Join(s.Layout.AllocDir, a.ID, t.Name))
	})
}
