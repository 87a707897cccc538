package main

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/damage"
	"github.com/statedoctor/statedoctor/internal/report"
)

// agentRuns commits to state.db as an agent would: it deletes one allocation.
func (b *bench) agentRuns(role string) {
	b.t.Helper()
	file, err := boltstate.Open(b.stateDB(), boltstate.Exclusive)
	must(b.t, err)
	defer file.Close()
	_, err = file.Read(boltstate.ReadOptions{})
	must(b.t, err)
	must(b.t, file.Apply([]boltstate.Edit{boltstate.Prune(b.Allocs[role])}))
}

func TestUndoAfterTheAgentHasRunKeepsItsWork(t *testing.T) {
	b := newBench(t, "demo")
	b.run("repair", "--yes").exits(0)
	b.agentRuns("healthy")
	before := b.files()
	b.run("undo").exits(3, "state.db has changed since", "--force")
	b.is(before)

	b.run("undo", "--force").exits(0)
	state := readState(t, b.stateDB())
	if state.Alloc(b.Allocs["orphaned"]) == nil || len(state.Alloc(b.Allocs["replayed-delete"]).Services) == 0 {
		t.Error("the run's edits were not reverted")
	}
	if state.Alloc(b.Allocs["healthy"]) != nil {
		t.Error("the agent's later commit was lost")
	}
}

func TestRunsAreUndoneNewestFirst(t *testing.T) {
	b := newBench(t, "demo")
	b.run("undo", "--list").exits(0, "No run")
	before := b.files()
	first := b.run("repair", "--yes", "--only=alloc.orphaned", "--format=json").document().Run
	second := b.run("repair", "--yes", "--format=json").document().Run
	b.run("undo", "--list").exits(0, first+" repair applied", second+" repair applied")

	b.run("undo", "--run", first).exits(3, "a later repair")
	b.run("undo", "--run", "../x").exits(3, "there is no run")
	b.run("undo").exits(0, second)
	b.run("undo", "--run", second).exits(3, "already undone")
	b.run("undo", "--run", first).exits(0)
	b.is(before)
	var list runList
	must(t, json.Unmarshal([]byte(b.run("undo", "--list", "--format=json").stdout), &list))
	if len(list.Runs) != 2 || list.Runs[0].Status != "undone" {
		t.Errorf("%+v", list)
	}
}

func TestUndoWarnsBeforeGivingUpARebuiltFile(t *testing.T) {
	b := newBench(t, "demo")
	db := damage.Open(t, b.stateDB())
	db.Zero(db.Freelist())
	b.run("repair", "--yes").exits(0)
	b.agentRuns("healthy")
	b.run("undo").exits(3, "--force", "replacing the whole file")
}

func TestUndoNeverTakesAnAddressFromItsNewOwner(t *testing.T) {
	b := newBench(t, "demo")
	address := b.path("var/lib/cni/networks/nomad", b.finds(demoFaults...).Findings[0].Subject)
	b.run("repair", "--yes").exits(0)
	b.write(address, "someone-else")
	b.run("undo").exits(0, "NOT REVERTED", "release")
	if content, _ := os.ReadFile(address); string(content) != "someone-else" {
		t.Fatalf("the reservation now holds %q", content)
	}
}

func TestUndoRefusesWhatItCannotTrust(t *testing.T) {
	for says, spoil := range map[string]func(b *bench, run string){
		"has changed since it was made": func(b *bench, run string) { must(b.t, os.Truncate(filepath.Join(run, "state.db"), 4096)) },
		"is damaged":                    func(b *bench, run string) { b.write(filepath.Join(run, "journal.json"), `{"version": 1, "chan`) },
		"needs a newer statedoctor":     func(b *bench, run string) { b.write(filepath.Join(run, "journal.json"), `{"version": 99}`) },
	} {
		t.Run(says, func(t *testing.T) {
			b := newBench(t, "demo")
			b.run("repair", "--yes").exits(0)
			spoil(b, b.runs()[0])
			before := b.files()
			b.run("undo").exits(3, says)
			b.is(before)
		})
	}
}

func TestUndoInACopyLeavesTheOriginalAlone(t *testing.T) {
	b := newBench(t, "demo")
	b.run("repair", "--yes").exits(0)
	copied := filepath.Join(t.TempDir(), "nomad")
	must(t, os.CopyFS(copied, os.DirFS(b.dataDir())))
	before := b.files()
	b.run("undo", copied).exits(3, "not on this directory")
	b.is(before)
}

var freeze = flag.String("freeze-run", "", "save a repaired node and its run as testdata/runs/`NAME`.zip")

// rootMark stands for the temporary folder in a frozen journal.
const rootMark = "@ROOT@"

// TestReleasedRunsCanBeUndone undoes a run of every journal version that was
// ever released. The files of testdata/runs are never changed, only added to.
func TestReleasedRunsCanBeUndone(t *testing.T) {
	if *freeze != "" {
		freezeRun(t, filepath.Join("testdata/runs", *freeze+".zip"))
	}
	versions, _ := filepath.Glob("testdata/runs/*.zip")
	if len(versions) == 0 {
		t.Fatal("no released run to test")
	}
	for _, frozen := range versions {
		b := newBench(t, "demo")
		must(t, os.RemoveAll(b.path("var")))
		archive, err := zip.OpenReader(frozen)
		must(t, err)
		must(t, errors.Join(os.CopyFS(b.path("var"), archive), archive.Close()))
		// The saved files go back to whoever runs the test.
		b.rewriteJournal(rootMark, b.root, `"uid":0`, fmt.Sprint(`"uid":`, os.Getuid()), `"gid":0`, fmt.Sprint(`"gid":`, os.Getgid()))
		backup, err := os.ReadFile(filepath.Join(b.runs()[0], "state.db"))
		must(t, err)

		var result report.UndoDocument
		must(t, json.Unmarshal([]byte(b.run("undo", "--format=json").exits(0).stdout), &result))
		restored, _ := os.ReadFile(b.stateDB())
		dirs, _ := filepath.Glob(filepath.Join(b.dataDir(), "alloc/*"))
		addresses, _ := filepath.Glob(b.path("var/lib/cni/networks/nomad/172.*"))
		if !bytes.Equal(restored, backup) || len(dirs) != len(readState(t, b.stateDB()).Allocs) || len(addresses) != 1 || len(result.NotReverted) != 1 {
			t.Errorf("%s: directories %v, addresses %v, not reverted %v", frozen, dirs, addresses, result.NotReverted)
		}
	}
}

func freezeRun(t *testing.T, dest string) {
	b := newBench(t, "demo")
	b.run("repair", "--yes").exits(0)
	b.rewriteJournal(b.root, rootMark, fmt.Sprint(`"uid":`, os.Getuid()), `"uid":0`, fmt.Sprint(`"gid":`, os.Getgid()), `"gid":0`)
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	must(t, errors.Join(archive.AddFS(os.DirFS(b.path("var"))), archive.Close()))
	b.write(dest, packed.String())
}

func (b *bench) rewriteJournal(oldNew ...string) {
	path := filepath.Join(b.runs()[0], "journal.json")
	content, err := os.ReadFile(path)
	must(b.t, err)
	b.write(path, strings.NewReplacer(oldNew...).Replace(string(content)))
}
