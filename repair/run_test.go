package repair

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

func newTarget(t *testing.T) *Target {
	dir := t.TempDir()
	return &Target{Layout: node.Layout{DataDir: dir, StateDB: filepath.Join(dir, "state.db")}, Host: &host.Host{Host: machine.Host{Root: filepath.Dir(dir)}}}
}

func TestAFixWithNoStepsFails(t *testing.T) {
	run := newTarget(t).Begin("repair")
	failures, err := run.Apply(t.Context(), []*Fix{gate.Propose("do nothing")})
	if err != nil || !errors.Is(failures[0], errNoSteps) {
		t.Errorf("%v, %v", failures, err)
	}
	if id, err := run.Finish(); id != "" || err != nil {
		t.Errorf("run %q was kept (%v)", id, err)
	}
}

func TestARunWithoutTheLockLeavesStateDBAlone(t *testing.T) {
	target := newTarget(t)
	if err := os.WriteFile(target.Layout.StateDB, []byte("the agent's"), 0o600); err != nil {
		t.Fatal(err)
	}
	servers := filepath.Join(target.Layout.DataDir, "servers.hcl")
	run := target.Begin("poststart")
	failures, err := run.Apply(t.Context(), []*Fix{
		gate.Propose("prune", step.Edits(boltstate.Prune("a"))), writing(servers),
	})
	if err != nil || !errors.Is(failures[0], errNeedsStop) || failures[1] != nil {
		t.Fatalf("%v, %v", failures, err)
	}
	id, err := run.Finish()
	if err != nil || isAbsent(servers) {
		t.Fatalf("the file was not written (%v)", err)
	}
	if _, err := target.Undo(t.Context(), "", false); err == nil {
		t.Error("an undo with no ID took the hook's run for the latest repair")
	}
	if _, err := target.Undo(t.Context(), id, false); err != nil || !isAbsent(servers) {
		t.Errorf("the file is still there (%v)", err)
	}
}
