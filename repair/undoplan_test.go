package repair

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/step"
)

// applyAll applies one round, in which nothing may fail.
func applyAll(t testing.TB, run *Run, fixes ...*Fix) {
	t.Helper()
	failures, err := run.Apply(t.Context(), fixes)
	must(t, errors.Join(err, errors.Join(failures...)))
}

func writing(path string) *Fix {
	return gate.Propose("write a file", step.List{step.WriteConfig{Path: path, Content: []byte("new")}})
}

func upgrading() *Fix { return gate.Propose("upgrade", step.Edits(boltstate.PutVersion(3))) }

// withStateDB gives a target whose state.db is there, and not locked.
func withStateDB(t *testing.T) *Target {
	target := newTarget(t)
	db, err := boltstate.Create(target.Layout.StateDB)
	must(t, err)
	must(t, db.Close())
	return target
}

func lock(t *testing.T, target *Target) (unlock func()) {
	db, err := boltstate.Open(target.Layout.StateDB, boltstate.Exclusive)
	must(t, err)
	t.Cleanup(func() { db.Close() })
	_, err = db.Read(boltstate.ReadOptions{})
	must(t, err)
	target.DB = db
	return func() { _, target.DB = db.Close(), nil }
}

func TestARunBeginsBesideTheAgentAndEndsUnderTheLock(t *testing.T) {
	target := withStateDB(t)
	config := filepath.Join(target.Layout.DataDir, "extra.hcl")
	before, _ := os.ReadFile(target.Layout.StateDB)
	run := target.Begin("repair")
	applyAll(t, run, writing(config))
	unlock := lock(t, target)
	applyAll(t, run, upgrading())
	unlock()
	if failures, _ := run.Apply(t.Context(), []*Fix{upgrading()}); !errors.Is(failures[0], errNeedsStop) {
		t.Errorf("an edit after the lock was given up: %v", failures)
	}
	id, err := run.Finish()
	must(t, err)

	plan, err := target.PlanUndo("", false)
	must(t, err)
	want := []string{"restore meta/version in state.db as it was before the run", "remove " + config}
	if plan.Run != id || !plan.NeedsStop || !slices.Equal(plan.Actions, want) || isAbsent(config) {
		t.Errorf("%+v", plan)
	}
	if _, err := target.Undo(t.Context(), "", false); !errors.Is(err, boltstate.ErrLocked) {
		t.Errorf("an undo beside the agent: %v", err)
	}
	lock(t, target)
	undone, err := target.Undo(t.Context(), "", false)
	must(t, err)
	if diff := cmp.Diff([]string{"restored meta/version in state.db as it was before the run", "removed " + config}, undone.Reverted); diff != "" {
		t.Error(diff)
	}
	if after, _ := os.ReadFile(target.Layout.StateDB); !slices.Equal(before, after) || !isAbsent(config) {
		t.Error("both rounds should have been taken back")
	}
}

func TestAPlanFailsAsTheUndoWould(t *testing.T) {
	target := withStateDB(t)
	unlock := lock(t, target)
	run := target.Begin("repair")
	applyAll(t, run, upgrading())
	_, err := run.Finish()
	must(t, errors.Join(err, target.DB.Apply([]boltstate.Edit{boltstate.PutNodeToken("the agent's")})))
	unlock()
	for id, says := range map[string]string{"": "--force", "0009-20260101T000000Z": "there is no run"} {
		if _, err := target.PlanUndo(id, false); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("run %q: %v", id, err)
		}
	}
	if plan, err := target.PlanUndo("", true); err != nil || len(plan.Actions) != 1 {
		t.Errorf("%+v, %v", plan, err)
	}
}

func TestAForgetWithNoOriginNamesItsAllocation(t *testing.T) {
	const id = "aaaaaaaa-0000-4000-8000-000000000000"
	target := withStateDB(t)
	lock(t, target)
	run := target.Begin("forget")
	applyAll(t, run, gate.Propose("remove its records", step.Edits(boltstate.Prune(id), boltstate.PutVersion(3))))
	_, err := run.Finish()
	must(t, err)
	runs, err := target.Runs()
	if err != nil || runs[0].Repairs[0].AllocID != id || !slices.Equal(runs[0].Allocations, []string{id}) {
		t.Errorf("%+v, %v", runs, err)
	}
}

func TestAnotherFileWithTheOldFingerprintIsNotTheOldFile(t *testing.T) {
	target := withStateDB(t)
	unlock := lock(t, target)
	old, err := os.ReadFile(target.Layout.StateDB)
	must(t, err)
	run := target.Begin("repair")
	applyAll(t, run, upgrading())
	_, err = run.Finish()
	must(t, err)
	unlock()

	must(t, os.WriteFile(target.Layout.StateDB, old, 0o600))
	if _, err := target.PlanUndo("", false); err != nil {
		t.Errorf("the old file: %v", err)
	}
	old[len(old)-1]++
	must(t, os.WriteFile(target.Layout.StateDB, old, 0o600))
	if _, err := target.PlanUndo("", false); err == nil || !strings.Contains(err.Error(), "has changed since") {
		t.Errorf("a file with the same meta pages: %v", err)
	}
}
