package checks

import (
	"testing"
	"time"
)

func TestOneWildIndexIsNoSnapshotRestore(t *testing.T) {
	const wild = 1<<40 + 10
	for name, c := range map[string]struct {
		bend    bend
		trusted bool
	}{
		"wild CreateIndex":      {func(s *scene) { s.local.CreateIndex = wild }, true},
		"wild ModifyIndex":      {func(s *scene) { s.local.ModifyIndex = wild }, true},
		"wild AllocModifyIndex": {func(s *scene) { s.local.AllocModifyIndex = wild }, true},
		"slightly raised":       {func(s *scene) { s.local.AllocModifyIndex = 11 }, true},
		"wild and forgotten": {both(forgotten, func(s *scene) {
			s.local.CreateIndex, s.Cluster.Node.ReportIndex = wild, new(uint64(11))
		}), true},
		"restored to before an update":    {func(s *scene) { s.local.AllocModifyIndex, s.local.ModifyIndex = 15, 15 }, false},
		"restored to before a report":     {func(s *scene) { s.local.ModifyIndex, s.local.ModifyTime = 25, now.Add(time.Second) }, false},
		"restored to before it was there": {both(forgotten, func(s *scene) { s.Cluster.AllocIndex = 9 }), false},
	} {
		s := newScene()
		s.local.ModifyTime, s.server.Modified = now, now
		c.bend(s)
		if s.Link(); (s.Distrust() == "") != c.trusted {
			t.Errorf("%s: the reason to distrust the cluster is %q", name, s.Distrust())
		}
	}
}
