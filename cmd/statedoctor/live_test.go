package main

import (
	"io"
	"maps"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/damage"
	"github.com/statedoctor/statedoctor/internal/gate"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/result"
)

// runAgent shows an agent among the processes, and holds state.db as that does.
func (b *bench) runAgent() {
	b.write(b.path("proc/900/stat"), "900 (nomad) S 1 900 900 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 500 0 0\n")
	b.write(b.path("proc/900/cmdline"), "nomad\x00agent\x00-config\x00/etc/nomad.d\x00")
	must(b.t, os.MkdirAll(b.path("proc/900/fd"), 0o755))
	must(b.t, os.Symlink(b.stateDB(), b.path("proc/900/fd/3")))
	file, err := boltstate.Open(b.stateDB(), boltstate.Exclusive)
	must(b.t, err)
	b.t.Cleanup(func() { _ = file.Close() })
}

func TestCommandsReadBesideARunningAgent(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "demo")
		b.runAgent()
		before := b.files()
		b.run("scan").exits(1, "The agent is running.", "service.zombie", "with a short stop of the agent", "statedoctor repair --restart")
		b.run("repair", "--dry-run").exits(1, "PLANNED service.zombie", "HELD alloc.orphaned")
		b.run("allocs").exits(0, "billing")
		b.run("show", b.Allocs["orphaned"]).exits(0, "billing")
		b.run("dump").exits(0, b.Allocs["orphaned"])
		b.run("bundle", "--output=-").exits(0, b.Allocs["orphaned"])
		b.run("forget", b.Allocs["orphaned"], "--yes").exits(5, "HELD forget", "--restart")
		b.untouched(before)
	})
}

func TestLiveRepairLeavesStateDBToTheAgent(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "demo")
		b.runAgent()
		before := b.files()
		became := map[string]result.Repair{}
		for _, r := range b.run("repair", "--yes", "--format=json").document().Repairs {
			became[r.Check] = r
		}
		if r := became["service.zombie"]; r.Status != result.Applied {
			t.Errorf("service.zombie: %q %s", r.Status, r.Detail)
		}
		if r := became["service.replayed-delete"]; r.Status != result.Held || !strings.Contains(r.Detail, "only a notice") {
			t.Errorf("service.replayed-delete: %q %s", r.Status, r.Detail)
		}
		if r := became["alloc.orphaned"]; r.Status != result.Held || r.Detail != gate.HeldForStop {
			t.Errorf("alloc.orphaned: %q %s", r.Status, r.Detail)
		}
		b.is(before)
	})
}

func TestUndoBesideTheAgent(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "demo")
		b.run("repair", "--yes", "--only=service.replayed-delete")
		b.write(b.path("var/lib/cni/networks/nomad/172.26.64.200"), "0badc0de-0000-4000-8000-000000000001\r\neth0")
		b.runAgent()
		before := b.files()

		b.run("repair", "--live", "--yes", "--only=cni.leaked-reservation").exits(1, "FIXED cni.leaked-reservation", "statedoctor repair", "--restart")
		if after := b.files(); len(after) != len(before)-1 {
			t.Fatalf("%d files have become %d", len(before), len(after))
		}
		b.run("undo").exits(0, "is undone", "172.26.64.200")
		b.is(before)

		// The run before it changed state.db.
		b.run("undo", "--force").exits(5, "agent is running")
		b.run("undo", "--run=0009-20260101T000000Z").exits(3, "there is no run")
		b.is(before)
	})
}

func TestLiveDisagreementMustBeSeenTwice(t *testing.T) {
	// In each case, the looks at which the server has a finished allocation as running. No check minds that.
	for name, behind := range map[string][2]bool{"first": {true, false}, "second": {false, true}, "both": {true, true}} {
		runOnFakeClock(t, name, func(t *testing.T) {
			b := newBench(t, "1.7.7")
			// Its finding would call for a second look by itself.
			damage.Open(t, b.stateDB()).Delete("allocations", b.Allocs["stopped"])
			var looks atomic.Int32
			b.intercept(func(w http.ResponseWriter, r *http.Request) bool {
				if !strings.HasPrefix(r.URL.Path, "/v1/node/") || !strings.HasSuffix(r.URL.Path, "/allocations") || !behind[looks.Add(1)-1] {
					return false
				}
				recorded := b.replayed(r)
				maps.Copy(w.Header(), recorded.Header())
				_, _ = io.WriteString(w, strings.ReplaceAll(recorded.Body.String(), `"ClientStatus":"complete"`, `"ClientStatus":"running"`))
				return true
			})
			marked := map[string]bool{}
			for _, row := range decoded[report.AllocList](b.run("allocs", "--live", "--format=json")).Allocations {
				marked[row.Job] = row.Disagreement != ""
			}
			// The task of metrics has no process at either look.
			if got, listed := marked["backup"]; !listed || got != (behind[0] && behind[1]) || !marked["metrics"] {
				t.Errorf("marked: %v", marked)
			}
		})
	}
}
