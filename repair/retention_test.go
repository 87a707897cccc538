package repair

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/step"
)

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
	target := &Target{Layout: node.Layout{DataDir: t.TempDir()}, Host: &host.Host{}}
	for i, run := range runs {
		id := fmt.Sprintf("%04d-20260101T000000Z", i+1)
		j := &journal{
			Version: journalVersion, ID: id, Command: run.command, Started: today.AddDate(0, 0, -run.daysOld),
			Steps: []step.Entry{{What: run.what, Step: step.RemoveEmpty{}}}, dir: filepath.Join(target.runsDir(), id),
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
		"but not the last good copy": {[]pastRun{{daysOld: 99, backup: "sound"}, {daysOld: 98, backup: "sound"}, {daysOld: 97, backup: "damaged"}}, []int{2}},
		"bytes are bounded":          {[]pastRun{{bytes: step.KeepBytes / 3}, {bytes: step.KeepBytes / 3}, {bytes: step.KeepBytes / 2}}, []int{2, 3}},
		"the newest stays, however large": {
			[]pastRun{{backup: "sound"}, {}, {bytes: 2 * step.KeepBytes, backup: "damaged"}}, []int{1, 3},
		},
		"a crash loop keeps its ends": {[]pastRun{loop, loop, loop, loop}, []int{1, 4}},
		"different starts all stay":   {[]pastRun{loop, {command: "prestart", what: "other"}, loop}, []int{1, 2, 3}},
	} {
		t.Run(name, func(t *testing.T) {
			target := layDown(t, c.runs)
			if err := target.Expire(today); err != nil {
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

func TestForgottenDirectoriesGoOnceTheAgentHasStarted(t *testing.T) {
	const id = "aaaaaaaa-0000-4000-8000-000000000000"
	for name, c := range map[string]struct {
		started, pruned, kept bool
	}{
		"the agent would have deleted it": {started: true, pruned: true},
		"the agent has not started":       {pruned: true, kept: true},
		"the agent would have left it":    {started: true, kept: true},
	} {
		target := layDown(t, []pastRun{{bytes: 2 * step.KeepBytes}})
		target.Layout.StateDB = filepath.Join(target.Layout.DataDir, "state.db")
		j, err := readJournal(filepath.Join(target.runsDir(), "0001-20260101T000000Z"))
		if err != nil {
			t.Fatal(err)
		}
		aside := filepath.Join(j.dir, "dirs", id)
		j.Steps = []step.Entry{{Step: step.SetAside{Dir: node.Directory{AllocID: id}, Dest: aside}}}
		if c.pruned {
			j.Steps = append(j.Steps, step.Entry{Step: step.Edit{Records: []boltstate.Path{boltstate.AllocPath(id)}}})
		}
		if c.started {
			err = os.WriteFile(target.Layout.StateDB, nil, 0o600)
		}
		if err := errors.Join(err, os.MkdirAll(aside, 0o700), j.save(), target.Expire(today)); err != nil {
			t.Fatal(err)
		}
		if isAbsent(aside) == c.kept || isAbsent(j.dir) {
			t.Errorf("%s: the directory is gone: %v; the run: %v", name, isAbsent(aside), isAbsent(j.dir))
		}
	}
}

func TestExpireBoundsTheNumberOfRuns(t *testing.T) {
	target := layDown(t, make([]pastRun, keepRuns+3))
	err := target.Expire(today)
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
	if err := target.Expire(today); err != nil || isAbsent(strangers[0]) || isAbsent(strangers[1]) {
		t.Fatalf("something was deleted; error %v", err)
	}
}
