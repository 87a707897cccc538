package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

func TestWhenAFixGoesWithoutABackup(t *testing.T) {
	const small, large = 1 << 20, 300 << 20
	roomy, tight := node.Disk{Free: 50 << 30, Total: 100 << 30}, node.Disk{Free: 1 << 30, Total: 100 << 30}
	deferral, stop := boltstate.DeferServices(watchedID), boltstate.MarkStopped(watchedID)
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
		"a damaged file on a nearly full disk": {edits: []boltstate.Edit{stop}, bytes: small, disk: tight, damaged: true, backedUp: true},
	} {
		n := &node.Node{State: &boltstate.State{FileBytes: c.bytes}, Host: node.Host{DataDisk: c.disk}}
		if c.damaged {
			n.State.Damage = make([]boltstate.Damage, 1)
		}
		_, lease := NewLease(t.Context(), startBudget)
		p := &Prestart{PrestartOptions: PrestartOptions{Lease: lease}, log: func(Priority, string) {}, session: &session{result: &Result{Node: n}}}
		var plan []Repair
		for _, edit := range c.edits {
			plan = append(plan, Repair{Finding: checks.Finding{Fix: gate.Propose("edit", step.Edits(edit))}})
		}
		for _, r := range p.fitUrgent(plan) {
			if edit := gate.Steps(r.Fix)[0].(step.Edit); edit.Unsaved == c.backedUp {
				t.Errorf("%s: %s is made with a backup: %v", name, edit, !edit.Unsaved)
			}
		}
	}
}

func TestBackupsDoNotPileUpWithoutPoststart(t *testing.T) {
	for fileBytes, kept := range map[int64]int{step.KeepBytes / 100: 5, step.KeepBytes / 4: 0} {
		onStoppedNode(t, func(s *stoppedNode) {
			runs := filepath.Join(s.Layout.DataDir, step.RunsDir)
			// Expiry deletes any run that was killed before its journal, so these show whether it ran.
			for i := range 5 {
				s.must(os.MkdirAll(filepath.Join(runs, fmt.Sprintf("%04d-20000101T000000Z", i+1)), 0o700))
			}
			_, p := s.begun()
			p.look().State.FileBytes = fileBytes
			p.expireNeglected()
			if left, _ := os.ReadDir(runs); len(left) != kept {
				s.t.Errorf("with a state.db of %d bytes, %d runs are left, want %d", fileBytes, len(left), kept)
			}
		})
	}
}
