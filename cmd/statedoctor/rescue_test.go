package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/fixtures"
	"github.com/statedoctor/statedoctor/internal/damage"
)

// A spoiler damages a captured node's state.db. id is its running bridge allocation.
type spoiler struct {
	name, check, safety string
	spoil               func(db *damage.DB, id string)
}

func garble(below ...string) func(*damage.DB, string) {
	return func(db *damage.DB, id string) { db.Garble(append([]string{"allocations", id}, below...)...) }
}

func putRecord(value string, path ...string) func(*damage.DB, string) {
	return func(db *damage.DB, _ string) { db.Put([]byte(value), path...) }
}

var pageSpoilers = []spoiler{
	{"zeroed freelist", "db.damaged", "safe", func(db *damage.DB, _ string) { db.Zero(db.Freelist()) }},
	{"live page freed", "db.damaged", "safe", func(db *damage.DB, _ string) { db.Free(db.Root()) }},
	{"older meta", "db.damaged", "safe", func(db *damage.DB, _ string) { db.BadChecksum(1 - db.NewerMeta()) }},
	{"newer meta", "db.damaged", "confirm", func(db *damage.DB, _ string) { db.BadChecksum(db.NewerMeta()) }},
	{"stale meta", "db.damaged", "confirm", func(db *damage.DB, _ string) { db.StaleMeta() }},
	{"zeroed leaf", "db.damaged", "confirm", func(db *damage.DB, id string) { db.Zero(db.Leaf("allocations", id, "alloc")) }},
	{"scrambled leaf", "db.damaged", "confirm", func(db *damage.DB, id string) { db.Scramble(db.Leaf("allocations", id, "task-main", "local_state"), 1) }},
	{"lost root", "db.damaged", "confirm", func(db *damage.DB, _ string) { db.Zero(db.Root()) }},
	{"cycle", "db.damaged", "confirm", func(db *damage.DB, id string) { db.Cycle("allocations", id) }},
	{"wild pointer", "db.damaged", "confirm", func(db *damage.DB, id string) { db.WildPointer("allocations", id) }},
	{"cut", "db.damaged", "confirm", func(db *damage.DB, _ string) { db.Cut(db.Pages() / 2) }},
	{"empty", "db.damaged", "safe", func(db *damage.DB, _ string) { db.Cut(0) }},
}

var recordSpoilers = []spoiler{
	{"nil allocation", "alloc.corrupt", "safe", (*damage.DB).NilAlloc},
	{"garbled allocation", "alloc.corrupt", "safe", garble("alloc")},
	{"no job", "alloc.corrupt", "safe", func(db *damage.DB, id string) {
		db.Put([]byte("\x81\xa5Alloc\x81\xa2ID\xda\x00\x24"+id), "allocations", id, "alloc")
	}},
	{"no alloc record", "alloc.corrupt", "safe", func(db *damage.DB, id string) { db.Delete("allocations", id, "alloc") }},
	{"garbled task state", "alloc.corrupt", "safe", garble("task-main", "task_state")},
	{"garbled local state", "alloc.corrupt", "safe", garble("task-main", "local_state")},
	{"garbled deploy status", "alloc.corrupt", "safe", garble("deploy_status")},
	{"garbled network status", "alloc.corrupt", "safe", garble("network_status")},
	{"no task bucket", "alloc.missing", "safe", func(db *damage.DB, id string) { db.Delete("allocations", id, "task-main") }},
	{"no bucket", "alloc.missing", "safe", func(db *damage.DB, id string) { db.Delete("allocations", id) }},
	{"no version", "db.bad-record", "safe", func(db *damage.DB, _ string) { db.Delete("meta", "version") }},
	{"bad version", "db.bad-record", "safe", putRecord("x", "meta", "version")},
	{"check key", "db.bad-record", "safe", putRecord("\x80", "check_results", "x")},
	{"stray check result", "db.bad-record", "safe", putRecord("\x80", "check_results", "x_y")},
	{"key among allocations", "db.bad-record", "safe", putRecord("x", "allocations", "x")},
	{"task among allocations", "db.bad-record", "safe", putRecord("\x80", "allocations", "task-t", "local_state")},
	{"task's record beside the allocation's", "db.bad-record", "safe", func(db *damage.DB, id string) { db.Put([]byte("\x80"), "allocations", id, "local_state") }},
	{"allocation's record in a task", "db.bad-record", "safe", func(db *damage.DB, id string) { db.Put([]byte("\x80"), "allocations", id, "task-main", "alloc") }},
	{"task among host volumes", "db.bad-record", "safe", putRecord("\x80", "host_volumes_to_create", "task_state")},
	{"stale check result", "db.bad-record", "safe", func(db *damage.DB, id string) { db.Put([]byte("\x80"), "check_results", id+"_0123") }},
	{"wild time", "alloc.diverged", "confirm", func(db *damage.DB, id string) { db.WildTime("StartedAt", "allocations", id, "task-main", "task_state") }},
	{"node metadata", "db.bad-record", "confirm", putRecord("\xc1", "nodemeta", "meta")},
	{"host volume", "db.bad-record", "confirm", putRecord("\x80", "host_volumes_to_create", "v")},
	{"driver state", "db.bad-record", "confirm", putRecord("\xc1", "drivermanager", "plugin_state")},
}

// rescue repairs the node, and demands a sound file with none but the node's own
// allocations, and with every running one. The bench has no Docker engine, so a
// lost Docker allocation cannot be proved idle, and must be left with advice.
func (b *bench) rescue() {
	b.t.Helper()
	d := b.run("repair", "--yes", "--format=json").document()
	if d.Error != "" {
		b.t.Fatal(d.Error)
	}
	for _, f := range b.run("scan", "--format=json").document().Findings {
		if f.AllocID == "" || f.AllocID != b.Allocs["docker"] || f.Fix != nil {
			b.t.Fatalf("a second scan finds %+v", f)
		}
	}
	db := damage.Open(b.t, b.stateDB())
	db.Check()
	records, own := db.Records(), slices.Collect(maps.Values(b.Allocs))
	for path := range records {
		if parts := strings.Split(path, "/"); parts[0] == "allocations" && parts[1] != "" && !slices.Contains(own, parts[1]) {
			b.t.Fatalf("%s is invented", path)
		}
	}
	for _, role := range []string{"bridge", "secrets", "system"} {
		for _, record := range []string{"/alloc", "/task-main/task_state"} {
			if records["allocations/"+b.Allocs[role]+record] == "" {
				b.t.Fatalf("the %s allocation has no %s", role, record)
			}
		}
	}
}

func TestEveryKindOfDamageIsRepaired(t *testing.T) {
	bloat := spoiler{"bloat", "db.bloated", "confirm", func(db *damage.DB, _ string) {
		db.Put(make([]byte, 64<<20), "ballast", "ballast")
		db.Delete("ballast")
	}}
	for _, s := range slices.Concat(pageSpoilers, recordSpoilers, []spoiler{bloat}) {
		t.Run(s.name, func(t *testing.T) {
			t.Parallel()
			b := newBench(t, "1.11.3")
			s.spoil(damage.Open(t, b.stateDB()), b.Allocs["bridge"])
			var got []string
			for _, f := range b.run("scan", "--format=json").document().Findings {
				if f.Check == s.check && f.Fix != nil {
					got = append(got, string(f.Fix.Safety))
				}
			}
			if !slices.Equal(got, []string{s.safety}) {
				t.Fatalf("the fixes of %s are %q, want one that is %s", s.check, got, s.safety)
			}
			b.rescue()
		})
	}
}

func TestRepairThenUndoIsTheIdentity(t *testing.T) {
	releases := slices.DeleteFunc(fixtures.Names(), func(name string) bool { return name == "demo" })
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(seed, 0))
			b := newBench(t, releases[random.IntN(len(releases))])
			db := damage.Open(t, b.stateDB())
			for _, role := range []string{"secrets", "system", "batch", "stopped"} {
				if random.IntN(2) == 0 {
					recordSpoilers[random.IntN(len(recordSpoilers))].spoil(db, b.Allocs[role])
				}
			}
			switch random.IntN(6) {
			case 0:
				must(t, os.Remove(b.stateDB()))
			case 1, 2, 3:
				pageSpoilers[random.IntN(len(pageSpoilers))].spoil(db, b.Allocs["bridge"])
			}
			before := b.files()
			b.rescue()
			b.run("undo").exits(0)
			b.is(before)
		})
	}
}

func TestForcedUndoSparesWhatTheAgentHasOutgrown(t *testing.T) {
	b := newBench(t, "1.11.3")
	started, deleted, idle := b.Allocs["bridge"], b.Allocs["system"], b.Allocs["secrets"]
	db := damage.Open(t, b.stateDB())
	sound := db.Records()
	for _, id := range []string{started, deleted, idle} {
		garble("task-main", "local_state")(db, id)
	}
	b.rescue()
	local := func(id string) string { return "allocations/" + id + "/task-main/local_state" }
	db.Put([]byte(sound[local(started)]), strings.Split(local(started), "/")...)
	db.Delete("allocations", deleted)

	b.run("undo", "--force").exits(0, "deleted since", "the task that runs now")
	now := db.Records()
	if _, back := now["allocations/"+deleted+"/"]; back {
		t.Error("a part of the deleted allocation is back")
	}
	if now[local(started)] != sound[local(started)] {
		t.Error("the running task has lost its handle")
	}
	if !strings.Contains(now[local(idle)], "garbage") {
		t.Error("the untouched allocation was not reverted")
	}
}

func TestRepairOfEachDamagedPage(t *testing.T) {
	if testing.Short() {
		t.Skip("repairs 280 files")
	}
	for name, spoil := range map[string]func(*damage.DB, int){
		"zeroed":    (*damage.DB).Zero,
		"scrambled": func(db *damage.DB, page int) { db.Scramble(page, 1) },
		"cut":       (*damage.DB).Cut,
	} {
		for _, release := range []string{"1.4.9", "1.11.3"} {
			t.Run(release+" "+name, func(t *testing.T) {
				t.Parallel()
				b := newBench(t, release)
				sound, err := os.ReadFile(b.stateDB())
				must(t, err)
				db := damage.Open(t, b.stateDB())
				pages := db.Pages()
				t.Logf("%d pages", pages)
				for page := range pages {
					spoil(db, page)
					b.rescue()
					must(t, os.WriteFile(b.stateDB(), sound, 0o600))
					must(t, os.RemoveAll(b.runsDir()))
				}
			})
		}
	}
}
