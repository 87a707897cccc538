package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/fixtures"
	"github.com/statedoctor/statedoctor/internal/result"
)

var demoFaults = []string{"alloc.orphaned", "alloc.stale-pid", "cni.stale-reservation", "service.replayed-delete", "service.zombie"}

func TestRepairCuresEveryCapturedNodeAndUndoBringsItBack(t *testing.T) {
	for _, name := range fixtures.Names() {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, name)
			before := b.files()
			if d := b.run("scan", "--format=json").document(); len(d.Findings) == 0 {
				t.Fatal("every captured node has at least a replayed delete")
			}
			b.untouched(before)

			if d := b.run("repair", "--yes", "--format=json").document(); d.Run == "" || d.Error != "" {
				t.Fatalf("run %q, error %q", d.Run, d.Error)
			}
			b.finds()
			repaired := b.files()
			b.run("repair", "--yes")
			if b.is(repaired); len(b.runs()) != 1 {
				t.Fatalf("a second repair left a run: %v", b.runs())
			}

			b.run("undo").exits(0, "is undone")
			b.is(before)
			b.run("undo").exits(3, "no run to undo")
		})
	}
}

func TestRepairDoesWhatItSaysOnTheDemoNode(t *testing.T) {
	b := newBench(t, "demo")
	for _, f := range b.finds(demoFaults...).Findings {
		if role := f.Check[strings.Index(f.Check, ".")+1:]; f.AllocID != b.Allocs[role] {
			t.Errorf("%s names %s, want %s", f.Check, f.AllocID, b.Allocs[role])
		}
	}
	b.run("repair", "--yes").exits(0, "FIXED cni.stale-reservation", "no problems found", "statedoctor undo")

	state := readState(t, b.stateDB())
	for role, id := range b.Allocs {
		_, err := os.Stat(filepath.Join(b.dataDir(), "alloc", id))
		if kept := role != "orphaned"; (state.Alloc(id) != nil) != kept || (err == nil) != kept {
			t.Errorf("%s: record kept %t, directory: %v", role, state.Alloc(id) != nil, err)
		}
	}
	if services := state.Alloc(b.Allocs["replayed-delete"]).Services; len(services) > 0 {
		t.Errorf("services left: %v", services)
	}
	if held, _ := filepath.Glob(b.path("var/lib/cni/networks/nomad/172.*")); len(held) > 0 {
		t.Errorf("still reserved: %v", held)
	}
	if info, err := os.Stat(b.runsDir()); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("runs directory: %v, %v", info, err)
	}
	b.run("undo").exits(0, "NOT REVERTED", "delete Nomad service")
}

func readState(t *testing.T, path string) *boltstate.State {
	t.Helper()
	file, err := boltstate.Open(path, boltstate.Shared)
	must(t, err)
	defer file.Close()
	state, err := file.Read(boltstate.ReadOptions{})
	must(t, err)
	return state
}

func TestRepairWritesNothingWithoutLeave(t *testing.T) {
	b := newBench(t, "demo")
	before := b.files()
	b.stdin = "y\n" // A pipe is no terminal, whatever it says.
	for _, args := range [][]string{
		{"repair", b.dataDir(), "--dry-run"},
		{"repair", b.dataDir(), "-dry-run", "--yes"},
		{"--dry-run", "repair", "--yes", b.dataDir()},
		{"repair"},
		{"repair", "--safe-only"},
	} {
		b.run(args...).exits(1, "PLANNED alloc.orphaned")
		b.untouched(before)
	}
	b.run("repair").exits(1, "add --yes")
	// A flag that lacks its value must not swallow the next.
	b.run("repair", "--yes", "--token", "--dry-run").exits(3, "flag needs an argument")
	b.run("repair", "--yes", "--dry-run", "false").exits(3, "does not exist")
	b.untouched(before)
	b.finds(demoFaults...)
}

func TestPolicyFlagsNarrowARepair(t *testing.T) {
	for name, c := range map[string]struct {
		args func(*bench) []string
		left []string
	}{
		"only": {func(*bench) []string {
			return []string{"--only", "cni.stale-reservation,alloc.orphaned,alloc.stale-pid"}
		}, demoFaults[3:]},
		"skip": {func(*bench) []string { return []string{"--skip", "alloc.orphaned", "--skip=service.zombie"} }, []string{"alloc.orphaned", "service.zombie"}},
		// Deleting the zombie unlocks its replayed delete in the same run.
		"alloc": {func(b *bench) []string { return []string{"--alloc", b.Allocs["zombie"][:8]} }, demoFaults[:4]},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, "demo")
			d := b.run(append(c.args(b), "repair", "--yes", "--format=json")...).exits(1).document()
			b.finds(slices.Clone(c.left)...)
			if !slices.ContainsFunc(d.Repairs, func(r result.Repair) bool { return r.Status == result.Held && strings.Contains(r.Detail, "--"+name) }) {
				t.Errorf("no repair is shown as held by --%s: %+v", name, d.Repairs)
			}
		})
	}
}

func TestSafeOnlyLeavesWhatNeedsConfirming(t *testing.T) {
	b := newBench(t, "demo")
	b.write(filepath.Join(b.dataDir(), "alloc", "12345678-0000-4000-8000-000000000000", "alloc", "data"), "kept")
	b.run("repair", "--yes", "--safe-only").exits(1, "HELD host.leaked-dir")
	b.finds("host.leaked-dir")
	b.run("repair", "--yes").exits(0)
}

func TestRepairRefusesAMistypedScope(t *testing.T) {
	b := newBench(t, "demo")
	before := b.files()
	b.run("repair", "--yes", "--skip", "alloc.orphan").exits(3, `"alloc.orphan", which is not a check`)
	b.run("repair", "--yes", "--alloc", "zzz").exits(3, "no allocation's ID starts with")
	b.run("repair", "--yes", "--alloc=").exits(3, "--alloc is empty")
	b.run("repair", "--yes", b.dataDir(), "extra").exits(3, `unexpected argument "extra"`)
	b.untouched(before)
}

func TestDemoNeedsNothingAndLeavesNothing(t *testing.T) {
	b := newBench(t, "demo")
	b.outage()
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	t.Setenv("NOMAD_CACERT", "/does/not/exist")
	t.Setenv("NOMAD_ADDR", "http://elsewhere.invalid")
	out := b.run("demo").exits(0, append(demoFaults, "no problems found")...).stdout
	for line := range strings.Lines(out) {
		if len(line) > 81 || strings.Contains(line, temp) || strings.Contains(line, "\x1b") {
			t.Errorf("too wide, coloured or not rebased: %q", line)
		}
	}
	if d := b.run("demo", "--format=json").exits(0).document(); len(d.Repairs) < len(demoFaults) {
		t.Errorf("repairs: %+v", d.Repairs)
	}
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
