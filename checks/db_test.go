package checks

import (
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
)

func damagedBy(kind boltstate.DamageKind, lossy bool) bend {
	return func(s *scene) { s.State.Damage = []boltstate.Damage{{Kind: kind, Lossy: lossy, Text: "page 7"}} }
}

func TestDBDamaged(t *testing.T) {
	lossy := damagedBy(boltstate.DamagePage, true)
	salvaged := both(lossy, func(s *scene) { s.local.Salvaged = []boltstate.Path{boltstate.AllocPath(webID)} })
	const kept, dropped = "recovered: 1 record of " + webID, "needs them: " + webID
	expect(t, dbDamaged, both(),
		verdict{name: "sound, as after a rebuild"},
		verdict{name: "no file", bend: both(unrecorded, func(s *scene) { s.NoStateDB = true })},
		verdict{name: "nothing lost", bend: damagedBy(boltstate.DamageFreelist, false), want: "error safe", says: "page 7"},
		verdict{name: "empty", bend: both(unrecorded, damagedBy(boltstate.DamageEmpty, true)), want: "error safe"},
		verdict{name: "a lost allocation", bend: both(lossy, unrecorded), want: "error confirm", says: "restored from the server: " + webID},
		verdict{name: "the server confirms the salvage", bend: both(salvaged, rebooted), want: "error confirm", says: kept},
		verdict{name: "the host confirms it", bend: both(salvaged, offline), want: "error confirm", says: kept},
		verdict{name: "no server can say", bend: both(salvaged, offline, rebooted), want: "error confirm", says: kept, does: []string{webID}},
		verdict{name: "Docker cannot say", bend: both(salvaged, finished, forgotten, driver("docker"), dockerDown), want: "error confirm", says: kept},
		verdict{name: "its result was never sent", bend: both(salvaged, finished, jobType("batch"), serverHas("stop", "lost")), want: "error confirm", says: kept},
		verdict{name: "a deleted allocation", bend: both(salvaged, finished, forgotten), want: "error confirm", says: dropped},
		verdict{name: "a salvaged batch job", bend: both(salvaged, rebooted, jobType("batch")), want: "error confirm", says: "may run again"},
	)
}

func TestDBBadRecord(t *testing.T) {
	bad := func(problem boltstate.Problem, effect boltstate.Effect, path ...string) bend {
		return func(s *scene) {
			s.State.BadRecords = []boltstate.BadRecord{{Path: path, Problem: problem, Effect: effect}}
		}
	}
	result := func(id string) bend {
		return func(s *scene) { s.State.CheckResults = []boltstate.CheckResult{{AllocID: id, CheckID: "c"}} }
	}
	noVersion := bad(boltstate.ProblemNoVersion, boltstate.EffectWipe, "meta", "version")
	expect(t, dbBadRecord, both(),
		verdict{name: "sound, as after a repair"},
		verdict{name: "a certain version", bend: both(noVersion, func(s *scene) { s.State.InferredSchema = 3 }), want: "error safe", does: []string{"put-version"}},
		verdict{name: "an uncertain version", bend: noVersion, want: "error confirm", says: "delete every task's records"},
		verdict{name: "a check's key", bend: bad(boltstate.ProblemCheckKey, boltstate.EffectPanic, "check_results", "x"), want: "error safe", says: "panic"},
		verdict{name: "node metadata", bend: bad(boltstate.ProblemUndecodable, boltstate.EffectExit, "nodemeta", "meta"), want: "error confirm"},
		verdict{name: "a host volume", bend: bad(boltstate.ProblemNilCreateReq, boltstate.EffectPanic, "host_volumes_to_create", "v"), want: "error confirm"},
		verdict{name: "a key among the allocations", bend: bad(boltstate.ProblemNotBucket, boltstate.EffectIgnored, "allocations", "x"), want: "warning safe"},
		verdict{name: "an allocation's own record", bend: spoiled(boltstate.ProblemNilAlloc, boltstate.EffectPanic, "alloc")},
		verdict{name: "a result with no allocation", bend: result(otherID), want: "notice safe", does: []string{otherID + "_c"}},
		verdict{name: "a result with one", bend: result(webID)},
	)
}

func TestDBBloated(t *testing.T) {
	mebibytes := func(used, free int64) bend {
		return func(s *scene) {
			s.State.FileBytes, s.State.UsedBytes, s.State.FreeBytes = (used+free)<<20, used<<20, free<<20
		}
	}
	expect(t, dbBloated, both(),
		verdict{name: "large and mostly free", bend: mebibytes(1, 63), want: "notice confirm"},
		verdict{name: "small", bend: mebibytes(1, 62)},
		verdict{name: "half used", bend: mebibytes(64, 64)},
		verdict{name: "compacted", bend: mebibytes(100, 0)},
	)
}
