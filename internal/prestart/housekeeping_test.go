package prestart

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/heartbeat"
	"github.com/statedoctor/statedoctor/internal/logs"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/result"
	"github.com/statedoctor/statedoctor/internal/step"
)

const someID = "11111111-1111-4111-8111-111111111111"

func TestWhenAFixGoesWithoutABackup(t *testing.T) {
	const small, large = 1 << 20, 300 << 20
	roomy, tight := node.Disk{Free: 50 << 30, Total: 100 << 30}, node.Disk{Free: 1 << 30, Total: 100 << 30}
	deferral, stop := boltstate.DeferServices(someID), boltstate.MarkStopped(someID)
	for name, c := range map[string]struct {
		edits    []boltstate.Edit
		bytes    int64
		disk     node.Disk
		damaged  bool
		backedUp bool
	}{
		"a deferral":                           {edits: []boltstate.Edit{deferral}, bytes: small, disk: roomy, backedUp: true},
		"a deferral in a large file":           {edits: []boltstate.Edit{deferral}, bytes: large, disk: roomy},
		"and with an edit that lasts":          {edits: []boltstate.Edit{deferral, stop}, bytes: large, disk: roomy, backedUp: true},
		"a nearly full disk":                   {edits: []boltstate.Edit{stop}, bytes: small, disk: tight},
		"a disk with no inodes":                {edits: []boltstate.Edit{stop}, bytes: small, disk: node.Disk{Free: 50 << 30, Total: 100 << 30, Inodes: 1000}},
		"a damaged file on a nearly full disk": {edits: []boltstate.Edit{stop}, bytes: small, disk: tight, damaged: true, backedUp: true},
	} {
		n := &node.Node{State: &boltstate.State{FileBytes: c.bytes}, Host: node.Host{DataDisk: c.disk}}
		if c.damaged {
			n.State.Damage = make([]boltstate.Damage, 1)
		}
		_, deadline := heartbeat.NewDeadline(t.Context(), startBudget)
		p := &hook{Options: Options{Deadline: deadline}, Session: &doctor.Session{Last: &result.Result{Node: n}}}
		p.Log = func(logs.Priority, string) {}
		var plan []result.Repair
		for _, edit := range c.edits {
			plan = append(plan, result.Repair{Finding: checks.Finding{Fix: gate.Propose("edit", step.Edits(edit))}})
		}
		for _, r := range p.fitUrgent(plan) {
			if edit := r.Fix.Steps()[0].(step.Edit); edit.Unsaved == c.backedUp {
				t.Errorf("%s: %s is made with a backup: %v", name, edit, !edit.Unsaved)
			}
		}
	}
}

func TestRunsExpireWithoutPoststart(t *testing.T) {
	onStoppedNode(t, func(s *stoppedNode) {
		old := filepath.Join(s.Layout.DataDir, step.RunsDir, "0001-19900101T000000Z")
		s.Must(os.MkdirAll(filepath.Join(old, "dirs", someID), 0o700))
		s.prestart()
		if _, err := os.Stat(old); err == nil {
			s.T.Error("the old run is still there")
		}
	})
}

func TestOnlyWhatNomadWouldDeleteNeedsRoom(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "data"), make([]byte, 600), 0o600); err != nil {
		t.Fatal(err)
	}
	n := &node.Node{Host: node.Host{AllocDisk: node.Disk{Free: 2000, Total: 10_000}}}
	var room setAsideSpace
	for i, c := range []struct{ untilStart, fits bool }{{true, true}, {true, false}, {false, true}} {
		fix := gate.Propose("prune", step.List{step.SetAside{Dir: node.Directory{Path: dir}, UntilStart: c.untilStart}})
		if why := room.take(n, fix, time.Now().Add(time.Hour)); (why == "") != c.fits {
			t.Errorf("directory %d: %q", i, why)
		}
	}
}
