package main

import (
	"testing"

	"github.com/statedoctor/statedoctor/internal/report"
)

func TestUndoShowsItsPlanAndAsks(t *testing.T) {
	b := newBench(t, "demo")
	before := b.files()
	b.run("repair", "--yes").exits(0)
	repaired := b.files()

	b.run("undo", "--dry-run").exits(0, "The agent is stopped.", "Undoing run", "This was a dry run")
	if d := decoded[report.UndoDocument](b.run("undo", "--dry-run", "--format=json")); len(d.Reverted) > 0 || len(d.Plan.Actions) == 0 {
		t.Errorf("a dry run gives %+v", d)
	}
	b.onTerminal([]string{"undo"}, 1, says("n")).exits(1, "Undoing run", "Nothing was changed")
	b.is(repaired)

	b.onTerminal([]string{"undo"}, 1, says("y")).exits(0, "is undone")
	b.is(before)
	b.run("repair", "--yes", "--only=alloc.orphaned")
	b.onTerminal([]string{"undo", "--yes"}, 0).exits(0, "is undone")
	b.is(before)
}
