package repair_test

import (
	"context"
	"path/filepath"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/repair"
)

// What a program written against the first release may name. These only need to compile.
var (
	_ func(string, ...repair.Steps) *repair.Fix                          = repair.New
	_ func([]string) repair.Steps                                        = repair.Rebuild
	_ func(string) repair.Steps                                          = repair.DeregisterService
	_ func(string, []string) repair.Steps                                = repair.WriteServers
	_ func(repair.Policy, string, string, *repair.Fix) string            = repair.Policy.Holds
	_ func(*repair.Run, context.Context, []*repair.Fix) ([]error, error) = (*repair.Run).Apply

	_ = []any{
		repair.Stop, repair.RemoveContainers, repair.ReleaseNetwork, repair.Release, repair.Reserve, repair.SetAside, repair.ForeignMounts,
		repair.Compact, repair.DeleteService, repair.RescheduleReplacement, repair.CollectReplacement,
		repair.Target{Host: nil, DB: nil, Nomad: nil, Consul: nil, Progress: nil},
		checks.Finding{Fix: &repair.Fix{Summary: "", Safety: repair.Confirm, StopsTask: false}},
	}
)

func TestAnotherProgramAppliesAndUndoesItsOwnFix(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	var target repair.Target
	target.Layout.DataDir = t.TempDir()
	target.Layout.StateDB = filepath.Join(target.Layout.DataDir, "state.db")
	db, err := boltstate.Create(target.Layout.StateDB)
	must(err)
	defer db.Close()
	target.DB = db
	schema := func() int {
		state, err := db.Read(boltstate.ReadOptions{})
		must(err)
		return state.Schema
	}

	fix := repair.New("upgrade", repair.Edit(boltstate.PutVersion(3))).SafeIf(true)
	if fix.Safety != repair.Safe || len(fix.Actions()) != 1 {
		t.Fatalf("%+v does %q", fix, fix.Actions())
	}
	run := target.Begin("mine")
	failures, err := run.Apply(t.Context(), []*repair.Fix{fix})
	must(err)
	must(failures[0])
	id, err := run.Finish()
	must(err)
	must(target.Expire(time.Now()))
	if runs, err := target.Runs(); err != nil || len(runs) != 1 || runs[0].ID != id || schema() != 3 {
		t.Fatalf("the runs are %+v (%v), and the schema is %d", runs, err, schema())
	}
	if undone, err := target.Undo(t.Context(), "", false); err != nil || len(undone.Reverted) != 1 || schema() != 2 {
		t.Fatalf("%+v (%v), and the schema is %d", undone, err, schema())
	}
}
