package checks

import (
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

func altered(problem boltstate.Problem, effect boltstate.Effect, below ...string) bend {
	return func(s *scene) {
		path := append(boltstate.AllocPath(webID), below...)
		s.State.BadRecords = append(s.State.BadRecords, boltstate.BadRecord{Path: path, Problem: problem, Effect: effect})
	}
}

func TestAllocDiverged(t *testing.T) {
	const write = "write-alloc"
	differs := func(s *scene) { s.server.Differences = []string{"Group.Tasks[0].Driver"} }
	panics := altered(boltstate.ProblemAltered, boltstate.EffectPanic, "alloc")
	badHandle := both(altered(boltstate.ProblemAltered, boltstate.EffectPanic, "task-t", "local_state"), func(s *scene) {
		s.local.Tasks[0].Handle = &boltstate.Handle{}
		s.Host.Processes[0].Plugin = node.Plugin{Socket: "/tmp/plugin1", Child: 101}
	})
	badShipper := altered(boltstate.ProblemLogShipper, boltstate.EffectMisleads, "task-t", "local_state")
	shipperAlive := func(s *scene) {
		s.Host.Processes = append(s.Host.Processes, node.Process{
			PID: 99, AllocID: webID, Task: "t", Role: node.RoleLogShipper, Strong: true, Plugin: node.Plugin{Socket: "/tmp/plugin2"},
		})
	}
	expect(t, allocDiverged, func(s *scene) { s.server.HasCopy, s.server.CopyIsSigned = true, true },
		verdict{name: "healthy"},
		verdict{name: "not the server's", bend: differs, want: "error safe", does: []string{write, "!write-handle"}, says: "Group.Tasks[0].Driver"},
		verdict{name: "after the fix", bend: both(differs, func(s *scene) { s.local.AllocModifyIndex = 1 })},
		verdict{name: "a wild index", bend: both(differs, func(s *scene) { s.local.AllocModifyIndex = 1 << 30 }), want: "error safe"},
		verdict{name: "a restored cluster", bend: both(differs, func(s *scene) { s.local.AllocModifyIndex, s.local.ModifyIndex = 15, 15 })},
		verdict{name: "finished", bend: both(differs, finished)},
		verdict{name: "no copy came", bend: both(differs, func(s *scene) { s.server.HasCopy = false }), want: "error advice"},
		verdict{name: "also undecodable", bend: both(differs, altered(boltstate.ProblemUndecodable, boltstate.EffectSkip, "deploy_status"))},

		verdict{name: "a panic", bend: panics, want: "error safe", does: []string{write}, says: "panic"},
		verdict{name: "a panic, and dead", bend: both(panics, finished), want: "error safe", does: []string{"prune"}},
		verdict{name: "a panic, and no server", bend: both(panics, offline), want: "error confirm", does: []string{"delete"}},
		verdict{name: "no panic, and no server", bend: both(altered(boltstate.ProblemAltered, boltstate.EffectMisleads, "alloc"), offline), want: "error advice"},

		verdict{name: "a handle", bend: badHandle, want: "error safe", does: []string{"write-handle", "!" + write}},
		verdict{name: "a handle, and no server", bend: both(badHandle, offline), want: "error advice", says: "panic"},
		verdict{name: "a handle that leads to nothing", bend: both(badHandle, rebooted), want: "notice advice"},
		verdict{name: "a live log shipper", bend: both(badShipper, shipperAlive, offline), want: "error safe", does: []string{"write-log-shipper"}},
		verdict{name: "a dead log shipper", bend: badShipper, want: "error safe", does: []string{"neutralize-pid logmon"}},
	)
	expect(t, allocCorrupt, panics, verdict{name: "left to alloc.diverged"})
}
