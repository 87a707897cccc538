package main

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/damage"
)

// A page of a task's or an allocation's bucket takes the place of a page of another level.
func TestARepairLeavesNothingMisplaced(t *testing.T) {
	files, misplaced, random := 12, 0, rand.New(rand.NewPCG(1, 1))
	if *wholeSweep {
		files = 200
	}
	for i := range files {
		b := newBench(t, []string{"1.4.9", "1.11.3"}[i%2])
		db, id := damage.Open(t, b.stateDB()), b.Allocs["bridge"]
		pages := db.TreePages()
		page, like := pages[random.IntN(len(pages))], pages[random.IntN(len(pages))]
		if i < 4 {
			page, like = db.Leaf("allocations", id), db.Leaf("allocations", id, "task-main")
		}
		if i%4 >= 2 {
			page, like = like, page
		}
		db.LoseWrite(page, like)
		isMisplaced := func(bad boltstate.BadRecord) bool { return bad.Problem == boltstate.ProblemMisplaced }
		if slices.ContainsFunc(readState(t, b.stateDB()).BadRecords, isMisplaced) {
			misplaced++
		}
		if d := b.run("repair", "--yes", "--format=json").document(); d.Error != "" {
			t.Fatalf("page %d like page %d: %s", page, like, d.Error)
		}
		for path := range db.Records() {
			if boltstate.Misplaced(strings.Split(strings.TrimSuffix(path, "/"), "/")) {
				t.Errorf("page %d like page %d: the repair leaves %s", page, like, path)
			}
		}
	}
	if t.Logf("%d of %d files had a misplaced name", misplaced, files); misplaced == 0 {
		t.Error("that proves nothing")
	}
}
