package poststart

import (
	"github.com/statedoctor/statedoctor/internal/afterstart"
	"github.com/statedoctor/statedoctor/internal/node"
)

func (w *watch) killOf(a *node.Alloc) afterstart.Kill {
	return afterstart.KillOf(a, w.state.Alloc(a.ID), w.since())
}

// noteKills reports whether the agent is killing an allocation.
func (w *watch) noteKills(s *snapshot) (underWay bool) {
	for _, a := range s.Allocs() {
		switch {
		case w.killOf(a).UnderWay:
			w.dying[a.ID], underWay = true, true
		case w.dying[a.ID]:
			// It may have left its registrations behind.
			w.dying[a.ID], w.services.done = false, false
		}
	}
	return underWay
}
