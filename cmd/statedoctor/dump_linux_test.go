package main

import (
	"encoding/json"
	"io"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/statedoctor/statedoctor/internal/damage"
	"github.com/statedoctor/statedoctor/internal/report"
)

type dumped struct {
	Entries []struct {
		Path  []string
		Error string
		Value any
	}
}

func TestDumpOfOneAllocation(t *testing.T) {
	b := newBench(t, "demo")
	id := b.Allocs["zombie"]
	damage.Open(t, b.stateDB()).Garble("allocations", id, "alloc")
	want := decoded[dumped](b.run("dump")).Entries
	got := decoded[dumped](b.run("dump", "--alloc", id[:8])).Entries
	for i := len(want) - 1; i >= 0; i-- {
		if path := want[i].Path; len(path) < 2 || !strings.HasPrefix(path[1], id) {
			want = slices.Delete(want, i, i+1)
		}
	}
	if len(got) < 4 || !reflect.DeepEqual(got, want) {
		t.Errorf("got %d entries, want %d", len(got), len(want))
	}
	b.run("dump", "--alloc=zz").exits(report.ExitCannotRun, `no allocation's ID starts with "zz"`)
	b.run("dump", "--alloc=").exits(report.ExitCannotRun, "--alloc is empty")
}

func TestDumpIsIndentedOnlyOnATerminal(t *testing.T) {
	b := newBench(t, "demo")
	screen, terminal, err := pty.Open()
	must(t, err)
	defer screen.Close()
	go func() {
		defer terminal.Close()
		(&program{stdout: terminal, stderr: terminal, root: b.root}).run(t.Context(), []string{"dump"})
	}()
	// The read ends with an error once the terminal is closed.
	shown, _ := io.ReadAll(screen)
	var indented dumped
	must(t, json.Unmarshal(shown, &indented))
	piped := b.run("dump")
	const nested = "\n    \"Alloc\": {"
	if !reflect.DeepEqual(indented, decoded[dumped](piped)) || !strings.Contains(string(shown), nested) || strings.Contains(piped.stdout, nested) {
		t.Errorf("on a terminal:\n%.2000s", shown)
	}
}
