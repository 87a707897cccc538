package repair

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/fsutil"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

// never stands for an agent that was not seen to start.
var never time.Time

var today = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

// pastRun describes a run for a test to lay down.
type pastRun struct {
	daysOld int
	// backup is "", "sound" or "damaged".
	backup  string
	bytes   int64
	command string
	what    string
}

func layDown(t *testing.T, runs []pastRun) *Target {
	t.Helper()
	target := &Target{Layout: node.Layout{DataDir: t.TempDir()}, Host: &host.Host{Host: machine.Host{Root: t.TempDir()}}}
	for i, run := range runs {
		id := fmt.Sprintf("%04d-20260101T000000Z", i+1)
		j := &journal{
			Version: journalVersion, ID: id, Command: run.command, Started: today.AddDate(0, 0, -run.daysOld),
			Steps: []step.Entry{{What: run.what, Step: step.RemoveEmpty{}}}, place: target.placeOf(id),
		}
		if run.backup != "" {
			j.Backup = &backup{Sound: run.backup == "sound"}
		}
		copyPath := filepath.Join(j.dir, backupName)
		for _, err := range []error{os.MkdirAll(j.dir, 0o700), j.save(), os.WriteFile(copyPath, nil, 0o600), os.Truncate(copyPath, run.bytes)} {
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	return target
}

func TestExpire(t *testing.T) {
	loop := pastRun{command: "prestart", backup: "sound", what: "the same"}
	for name, c := range map[string]struct {
		runs []pastRun
		kept []int
	}{
		"recent runs stay":           {[]pastRun{{daysOld: 29}, {}}, []int{1, 2}},
		"old runs go":                {[]pastRun{{daysOld: 32}, {daysOld: 31}}, nil},
		"so does the last good copy": {[]pastRun{{daysOld: 32, backup: "sound"}, {daysOld: 31, backup: "sound"}, {backup: "damaged"}}, []int{3}},
		"bytes are bounded":          {[]pastRun{{bytes: step.KeepBytes / 3}, {bytes: step.KeepBytes / 3}, {bytes: step.KeepBytes / 2}}, []int{2, 3}},
		"the newest stays, however large": {
			[]pastRun{{bytes: 1, backup: "sound"}, {bytes: 1}, {bytes: 2 * step.KeepBytes, backup: "damaged"}}, []int{1, 3},
		},
		"a crash loop keeps its ends": {[]pastRun{loop, loop, loop, loop}, []int{1, 4}},
		"different starts all stay":   {[]pastRun{loop, {command: "prestart", what: "other"}, loop}, []int{1, 2, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			target := layDown(t, c.runs)
			if err := target.Expire(today, never); err != nil {
				t.Fatal(err)
			}
			ids, _ := target.runIDs()
			var kept []int
			for _, id := range ids {
				kept = append(kept, sequenceOf(id))
			}
			if !slices.Equal(kept, c.kept) {
				t.Fatalf("kept %v, want %v", kept, c.kept)
			}
		})
	}
}

const asideID = "aaaaaaaa-0000-4000-8000-000000000000"

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// prunedNode is a node on which a run has pruned an allocation, and set its directory of 2 GiB aside.
type prunedNode struct {
	*Target
	t               *testing.T
	run, home, dest string
	made            time.Time
}

func prune(t *testing.T, untilStart bool) *prunedNode {
	t.Helper()
	n := &prunedNode{Target: newTarget(t), t: t}
	n.Layout.AllocDir = filepath.Join(n.Layout.DataDir, "alloc")
	n.home = filepath.Join(n.Layout.AllocDir, asideID)
	data := filepath.Join(n.home, "data")
	var err error
	n.DB, err = boltstate.Create(n.Layout.StateDB)
	must(t, err, os.MkdirAll(n.home, 0o700), os.WriteFile(data, nil, 0o600), os.Truncate(data, 2*step.KeepBytes))
	t.Cleanup(func() { _ = n.DB.Close() })
	run := n.Begin("prestart")
	aside := step.SetAside{Dir: node.Directory{Kind: node.DirAlloc, AllocID: asideID, Path: n.home}, UntilStart: untilStart}
	failures, err := run.Apply(t.Context(), []*Fix{gate.Propose("prune", step.List{aside}, step.Edits(boltstate.Prune(asideID), boltstate.PutVersion(3)))})
	must(t, append(failures, err)...)
	n.run, err = run.Finish()
	must(t, err)
	n.made, n.dest = run.journal.Started, filepath.Join(run.journal.dir, asideName, asideID)
	return n
}

// later adds runs that each have a backup of this size.
func (n *prunedNode) later(count int, bytes int64) {
	for i := range count {
		j := &journal{Version: journalVersion, ID: fmt.Sprintf("%04d-20260101T000000Z", i+2), Started: n.made, Backup: &backup{Sound: true}, Undone: true}
		j.place = n.placeOf(j.ID)
		file := filepath.Join(j.dir, backupName)
		must(n.t, os.Mkdir(j.dir, 0o700), j.save(), os.WriteFile(file, nil, 0o600), os.Truncate(file, bytes))
	}
}

func (n *prunedNode) wantUndo(force bool, notReverted string) {
	n.t.Helper()
	undone, err := n.Undo(n.t.Context(), n.run, force)
	must(n.t, err)
	if got := strings.Join(undone.NotReverted, "\n"); !strings.Contains(got, notReverted) || (got == "") != (notReverted == "") {
		n.t.Errorf("not reverted: %q, want %q", got, notReverted)
	}
}

func TestWhatNomadWouldDeleteGoesOnceTheAgentHasStarted(t *testing.T) {
	n := prune(t, true)
	now := n.made.Add(time.Minute)
	must(t, n.Expire(now, never), n.Expire(now, n.made.Add(-time.Second)))
	if isAbsent(n.dest) {
		t.Fatal("it is gone, and the agent has not started since")
	}
	must(t, n.Expire(now, now))
	if left, err := os.ReadDir(filepath.Dir(n.dest)); len(left) > 0 || err != nil {
		t.Fatalf("after the start the run has %v (%v)", left, err)
	}
	n.wantUndo(false, "as Nomad would have deleted it")
}

// A journal of an earlier release says nothing of what Nomad would have done, and so is like this one.
func TestWhatNomadWouldKeepStaysForThirtyDays(t *testing.T) {
	n := prune(t, false)
	n.later(keepRuns+3, 1)
	lastDay := n.made.Add(keepAge)
	must(t, n.Expire(lastDay, lastDay))
	if n.wantUndo(false, ""); isAbsent(filepath.Join(n.home, "data")) {
		t.Error("its data did not come back")
	}

	n = prune(t, false)
	must(t, n.Expire(n.made.Add(keepAge+time.Second), never))
	if !isAbsent(n.runsDir()) {
		t.Error("the last run did not expire")
	}
}

func TestADirectoryOutlastsABackupThatHasNoRoom(t *testing.T) {
	n := prune(t, false)
	n.later(1, step.KeepBytes)
	must(t, n.Expire(n.made, never))
	if _, err := n.Undo(t.Context(), n.run, false); err == nil || !strings.Contains(err.Error(), "records cannot be put back") {
		t.Fatalf("without --force: %v", err)
	}
	if n.wantUndo(true, "backup of state.db has been deleted"); isAbsent(filepath.Join(n.home, "data")) {
		t.Error("its data did not come back")
	}
}

func TestUndoSaysWhereADirectoryIsThatCannotGoBack(t *testing.T) {
	n := prune(t, false)
	must(t, os.Mkdir(n.home, 0o700))
	n.wantUndo(false, "the old one is "+n.dest)
	n.later(keepRuns+3, 1)
	if must(t, n.Expire(n.made, never)); isAbsent(n.dest) {
		t.Error("it went with its undone run")
	}
}

func TestWhatIsOnAnotherFilesystemExpiresToo(t *testing.T) {
	for name, lose := range map[string]func(dir string) error{
		"with its run":                func(string) error { return nil },
		"after its run was deleted":   os.RemoveAll,
		"after its journal was lost":  func(dir string) error { return os.Remove(filepath.Join(dir, journalName)) },
		"with a journal that is junk": func(dir string) error { return os.WriteFile(filepath.Join(dir, journalName), []byte("{"), 0o600) },
	} {
		target, id := layDown(t, []pastRun{{backup: "sound"}}), "0001-20260101T000000Z"
		target.Layout.AllocDir = t.TempDir()
		root, run := filepath.Join(target.Layout.AllocDir, step.BesideDir), filepath.Join(target.runsDir(), id)
		aside := filepath.Join(root, id, asideID)
		if must(t, os.MkdirAll(aside, 0o700), lose(run), target.Expire(today.Add(keepAge), never)); isAbsent(aside) {
			t.Errorf("%s: it went early", name)
		}
		if must(t, target.Expire(today.Add(keepAge+time.Second), never)); !isAbsent(root) || !isAbsent(run) {
			t.Errorf("%s: something is left", name)
		}
	}
}

func TestExpiryLeavesARunThatIsBeingMade(t *testing.T) {
	target := newTarget(t)
	run, far := target.Begin("repair"), time.Now().Add(2*keepAge)
	must(t, run.open(), target.Expire(far, never))
	failures, err := run.Apply(t.Context(), []*Fix{writing(filepath.Join(target.Layout.DataDir, "s.hcl"))})
	must(t, append(failures, err, target.Expire(far, never))...)
	if _, err := target.Undo(t.Context(), "", false); err == nil || !strings.Contains(err.Error(), "another statedoctor") {
		t.Errorf("an undo of the unfinished run: %v", err)
	}
	_, err = run.Finish()
	if must(t, err, target.Expire(far, never)); !isAbsent(target.runsDir()) {
		t.Error("the finished run did not expire")
	}
}

func TestExpiryLeavesARunThatIsBeingUndone(t *testing.T) {
	n := prune(t, true)
	j, unlock, err := n.lockRun("")
	must(t, err)
	far := n.made.Add(2 * keepAge)
	if must(t, n.Expire(far, far)); isAbsent(n.dest) {
		t.Error("the directory is gone")
	}
	unlock()
	n.wantUndo(false, "")
	unlock, err = fsutil.LockDir(j.dir)
	must(t, err)
	unlock()
}

func TestExpireBoundsTheNumberOfRuns(t *testing.T) {
	target := layDown(t, make([]pastRun, keepRuns+3))
	err := target.Expire(today, never)
	if ids, _ := target.runIDs(); err != nil || len(ids) != keepRuns || sequenceOf(ids[0]) != 4 {
		t.Fatalf("%v: %v", err, ids)
	}
}

func TestExpireLeavesWhatItDoesNotUnderstand(t *testing.T) {
	target := layDown(t, []pastRun{{daysOld: 99}})
	strangers := []string{filepath.Join(target.runsDir(), "0001-20260101T000000Z", journalName), filepath.Join(target.runsDir(), "notes")}
	for _, path := range strangers {
		if err := os.WriteFile(path, []byte(`{"version": 99}`), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := target.Expire(today, never); err != nil || isAbsent(strangers[0]) || isAbsent(strangers[1]) {
		t.Fatalf("something was deleted; error %v", err)
	}
}
