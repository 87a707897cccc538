package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/damage"
)

func (b *bench) hasRecords(id string) bool {
	_, has := damage.Open(b.t, b.stateDB()).Records()["allocations/"+id+"/"]
	return has
}

func TestForgetRemovesOneAllocationAndUndoBringsItBack(t *testing.T) {
	for _, garbled := range []bool{false, true} {
		b := newBench(t, "1.7.7")
		id := b.Allocs["bridge"]
		if garbled {
			damage.Open(t, b.stateDB()).Garble("allocations", id, "alloc")
		}
		before := b.files()
		b.run("forget", id[:8], "--dry-run").exits(1, "no server has said that it is over", "set aside", "nomad alloc stop -namespace=default "+id)
		b.run("forget", id[:8]).exits(1, "no terminal to ask")
		b.untouched(before)

		d := b.run("forget", strings.ToUpper(id[:8]), b.dataDir(), "--yes", "--format=json").exits(0).document()
		if len(d.Repairs) != 1 || d.Repairs[0].AllocID != id || d.Run == "" {
			t.Fatalf("%+v", d)
		}
		for role, other := range b.Allocs {
			_, err := os.Stat(filepath.Join(b.dataDir(), "alloc", other))
			if kept := other != id; b.hasRecords(other) != kept || (err == nil) != kept {
				t.Errorf("%s has records: %v; its directory: %v", role, b.hasRecords(other), err)
			}
		}
		for path := range b.files() {
			if content, _ := os.ReadFile(b.path(path)); strings.Contains(path, "/cni/") && strings.Contains(string(content), id) {
				t.Errorf("%s is left", path)
			}
		}
		b.run("undo").exits(0)
		b.is(before)
	}
}

func TestForgetNeedsNoServer(t *testing.T) {
	b := newBench(t, "1.11.3")
	id := b.Allocs["system"]
	damage.Open(t, b.stateDB()).NilAlloc(id)
	b.run("forget", id, "--offline", "--yes").exits(0, "FIXED")
	if b.hasRecords(id) {
		t.Error("its records are left")
	}
	b.run("forget", id, "--offline", "--yes").exits(3, "no allocation's ID starts with")
}

func TestRefetchRewritesOnlyTheOneRecord(t *testing.T) {
	for _, garbled := range []bool{false, true} {
		b := newBench(t, "1.11.3")
		id, db := b.Allocs["system"], damage.Open(t, b.stateDB())
		if garbled {
			db.Garble("allocations", id, "alloc")
		}
		before, records := b.files(), db.Records()
		b.run("refetch", id, "--offline", "--yes").exits(3, "no server gave its record")
		b.run("refetch", id, "--dry-run").exits(1, "write-alloc")
		b.untouched(before)
		b.run("refetch", id[:6], "--yes").exits(0, "FIXED")
		var changed []string
		for path, value := range db.Records() {
			if records[path] != value {
				changed = append(changed, path)
			}
		}
		if !slices.Equal(changed, []string{"allocations/" + id + "/alloc"}) || slices.Contains(found(b.run("scan", "--format=json").document()), "alloc.corrupt") {
			t.Errorf("changed %v", changed)
		}
		b.run("undo").exits(0)
		b.is(before)
	}
}

func TestRequestsThatAreRefused(t *testing.T) {
	b := newBench(t, "demo")
	before := b.files()
	b.run("forget").exits(3, "needs an allocation's ID")
	b.run("forget", "", "--yes").exits(3, "needs an allocation's ID")
	b.run("refetch", "zz", "--yes").exits(3, "no allocation's ID starts with")
	b.run("refetch", b.Allocs["orphaned"], "--yes").exits(3, "no longer have it", "statedoctor forget")
	b.run("repair", "--live", "--restart").exits(3, "give one of them")
	b.untouched(before)

	db := damage.Open(t, b.stateDB())
	db.Zero(db.Root())
	b.run("forget", b.Allocs["healthy"], "--yes").exits(3, "state.db is damaged")
}
