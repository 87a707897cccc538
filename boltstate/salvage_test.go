package boltstate

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/statedoctor/statedoctor/internal/damage"
)

func TestDamageThatLosesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*testNode)
		kind  DamageKind
	}{
		"zeroed freelist":    {func(n *testNode) { n.Zero(n.Freelist()) }, DamageFreelist},
		"huge freelist":      {func(n *testNode) { n.Write(n.Freelist(), 10, []byte("\xff\xff\x00\x00\x00\x00\x00\x00\x00\x00\x02")) }, DamageFreelist},
		"live page is free":  {func(n *testNode) { n.Free(n.Leaf(n.at("bridge", keyAlloc)...)) }, DamageFreelist},
		"page is free twice": {func(n *testNode) { n.Free(n.FreePages()[0]) }, DamageFreelist},
		"older meta":         {func(n *testNode) { n.BadChecksum(1 - n.NewerMeta()) }, DamageMeta},
	} {
		t.Run(name, func(t *testing.T) {
			n := captured(t, newestRelease)
			want, allocs := n.Records(), n.read().Allocs
			c.spoil(n)
			state := n.read()
			if !hasDamage(state, c.kind) || state.Lossy() || len(state.Lost) > 0 {
				t.Fatalf("damage %v, lost %v", state.Damage, state.Lost)
			}
			equal(t, "allocations", state.Allocs, allocs)
			equal(t, "rebuilt records", n.rebuilt().Records(), want)
		})
	}
}

func TestFallbackIsReported(t *testing.T) {
	for name, spoil := range map[string]func(*testNode){
		"bad checksum": func(n *testNode) { n.BadChecksum(n.NewerMeta()) },
		"zeroed":       func(n *testNode) { n.Zero(n.NewerMeta()) },
		"stale":        func(n *testNode) { n.StaleMeta() },
	} {
		t.Run(name, func(t *testing.T) {
			n := captured(t, newestRelease)
			before := n.read()
			n.Delete(n.at("batch")...)
			spoil(n)
			state := n.read()
			if !hasDamage(state, DamageFallback) || !state.Lossy() || state.TxID != before.TxID {
				t.Fatalf("damage %v at transaction %d", state.Damage, state.TxID)
			}
			equal(t, "allocations", state.Allocs, before.Allocs)
		})
	}
}

// Here the pages with the records survive, so all must come back exactly.
func TestSalvageBehindALostPointer(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*testNode)
		kind  DamageKind
	}{
		"root":            {func(n *testNode) { n.Zero(n.Root()) }, DamagePage},
		"allocations":     {func(n *testNode) { n.Scramble(n.BucketRoot(bucketAllocs), 1) }, DamagePage},
		"cycle":           {func(n *testNode) { n.Cycle(n.at("bridge")...) }, DamagePointer},
		"pointer to root": {func(n *testNode) { n.Point(n.Root(), n.at("bridge")...) }, DamagePointer},
		"wild pointer":    {func(n *testNode) { n.WildPointer(n.at("bridge", "task-main")...) }, DamagePointer},
		"crossed pointer": {func(n *testNode) { n.Point(n.BucketRoot(n.at("docker")...), n.at("bridge")...) }, DamagePointer},
	} {
		t.Run(name, func(t *testing.T) {
			n := captured(t, newestRelease)
			// The last commit is then one that only orphans, not the older tree, show.
			n.apply(SetTaskState(n.Allocs["bridge"], "main", TaskDead))
			want, before := n.Records(), n.read()
			c.spoil(n)
			state := n.read()
			if !hasDamage(state, c.kind) || !state.Lossy() || !covered(state.Lost, n.at("bridge", "task-main", keyTaskState)) {
				t.Fatalf("damage %v, lost %v", state.Damage, state.Lost)
			}
			equal(t, "origin", state.Alloc(n.Allocs["bridge"]).Origin, OriginUnreferenced)
			equal(t, "allocations", state.Allocs, before.Allocs, cmpopts.IgnoreFields(Alloc{}, "Origin", "Reachable", "Salvaged"))
			equal(t, "rebuilt records", n.rebuilt(allocIDs(state)...).Records(), want)
			if a := n.rebuilt().alloc("bridge"); a != nil && a.Usable && a.Tasks[0].Handle != nil {
				t.Error("salvage that was not asked for is in the rebuilt file")
			}
		})
	}
}

func TestALostLeafComesFromTheOlderTransaction(t *testing.T) {
	n := captured(t, newestRelease)
	want := n.alloc("bridge")
	n.apply(SetTaskState(want.ID, "main", TaskDead))
	local := n.at("bridge", "task-main", keyLocalState)
	n.Zero(n.Leaf(local...))
	want.Origin, want.Salvaged = OriginOlder, []Path{local, n.at("bridge", "task-main", keyTaskState)}
	equal(t, "allocation", n.alloc("bridge"), want)
	equal(t, "lost", n.read().Lost, []Loss{{Bucket: n.at("bridge", "task-main")}})
}

func TestADeletedAllocationStaysOutUnlessItsRangeIsLost(t *testing.T) {
	n := captured(t, newestRelease)
	n.apply(Prune(n.Allocs["batch"]))
	list := n.BucketRoot(bucketAllocs)
	n.Zero(n.Leaf(n.at("bridge", keyAlloc)...))
	equal(t, "the deleted allocation", n.alloc("batch"), nil)

	n.Zero(list)
	if a := n.alloc("batch"); a.Reachable || a.Origin == OriginIntact {
		t.Errorf("the deleted allocation passes for a reachable one: %+v", a)
	}
	equal(t, "rebuilt", allocIDs(n.rebuilt(n.Allocs["docker"]).read()), []string{n.Allocs["docker"]})
}

func TestBothMetasDestroyed(t *testing.T) {
	eachCaptured(t, func(t *testing.T, n *testNode) {
		before := n.read()
		n.Zero(0)
		n.Scramble(1, 1)
		state := n.read()
		equal(t, "lost", state.Lost, []Loss{{}})
		equal(t, "schema", state.Schema, 3)
		for _, a := range before.Allocs {
			found := state.Alloc(a.ID)
			equal(t, "handle", found.Tasks[0].Handle, a.Tasks[0].Handle)
			equal(t, "state", found.Tasks[0].State, a.Tasks[0].State)
			// An agent that shuts down can write back a copy older than one it had.
			equal(t, "the newest copy", found.ModifyIndex >= a.ModifyIndex, true)
		}
	})
}

func TestAnEmptyFileRebuildsWithAVersion(t *testing.T) {
	n := captured(t, newestRelease)
	n.Cut(0)
	if state := n.read(); !hasDamage(state, DamageEmpty) || !state.Lossy() || len(state.BadRecords) > 0 {
		t.Fatalf("%+v", state)
	}
	equal(t, "records", n.rebuilt().Records(), map[string]string{"meta/": "", "meta/version": "2"})
}

func TestRebuildCompactsAndKeepsWhatItDoesNotKnow(t *testing.T) {
	n := captured(t, newestRelease)
	ids, err := damage.Grow(n.path, n.Allocs["batch"], 1200)
	must(t, err)
	var edits []Edit
	for _, id := range ids[400:] {
		edits = append(edits, Prune(id))
	}
	n.apply(edits...)
	n.Put([]byte{}, "future", "nested", "\xff")
	n.Put([]byte("2"), bucketMeta, keyVersion)
	before, rebuilt := n.read(), n.rebuilt()
	after := rebuilt.read()
	if !maps.Equal(rebuilt.Records(), n.Records()) {
		t.Error("the records differ")
	}
	if before.FreeBytes < before.UsedBytes || after.FileBytes > before.UsedBytes*11/10 {
		t.Errorf("%d bytes used and %d free became a file of %d", before.UsedBytes, before.FreeBytes, after.FileBytes)
	}
	if with(t, n.path, Exclusive, func(f *File) error { return f.Rebuild(n.path, nil) }) == nil {
		t.Error("rebuilt a file over itself")
	}
	info, err := os.Stat(rebuilt.path)
	must(t, err)
	equal(t, "mode", info.Mode(), 0o600)
}

func TestManyFaultsAreSummedUp(t *testing.T) {
	n := captured(t, newestRelease)
	ids, err := damage.Grow(n.path, n.Allocs["batch"], 150)
	must(t, err)
	var pages []int
	for _, id := range ids {
		pages = append(pages, n.BucketRoot(AllocPath(id)...))
	}
	for _, page := range pages {
		n.Zero(page)
	}
	state := n.read()
	if last := state.Damage[len(state.Damage)-1]; len(state.Damage) != 100+1 || !strings.HasPrefix(last.Text, "44 more") || !last.Lossy {
		t.Errorf("%d faults, the last %v", len(state.Damage), last)
	}
	equal(t, "losses", len(state.Lost), len(ids))
	equal(t, "any unusable", slices.ContainsFunc(state.Allocs, func(a *Alloc) bool { return !a.Usable }), false)
}
