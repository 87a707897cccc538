package main

import (
	"testing"

	"github.com/statedoctor/statedoctor/internal/damage"
)

func TestUndoSaysWhatItDoes(t *testing.T) {
	b := newBench(t, "demo")
	b.run("repair", "--yes").exits(0)
	records := " the records of " + b.Allocs["orphaned"][:8] + " (billing) in state.db"
	const address = " the reservation of 172.26.64.2 on network nomad for "
	b.run("undo", "--dry-run", "--verbose").exits(0, "- restore"+records, "- restore"+address, "- move ", "CANNOT REVERT 1 change", "delete Nomad service", "WARNING A stale address")
	b.run("undo", "--verbose").exits(0, "- restored"+records, "- restored"+address, "- moved ", "NOT REVERTED 1 change")
}

func TestUndoWarnsOfWhatComesBack(t *testing.T) {
	for warning, spoil := range map[string]func(*bench, *damage.DB){
		"WARNING A record comes back that keeps the agent from starting": func(b *bench, db *damage.DB) { db.NilAlloc(b.Allocs["healthy"]) },
		"WARNING The whole of state.db is replaced":                      func(_ *bench, db *damage.DB) { db.Zero(db.Freelist()) },
	} {
		b := newBench(t, "demo")
		spoil(b, damage.Open(t, b.stateDB()))
		b.run("repair", "--yes")
		before := b.files()
		b.run("undo", "--dry-run").exits(0, warning)
		b.is(before)
	}
}
