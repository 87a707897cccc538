package main

import (
	"io"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/damage"
	"github.com/statedoctor/statedoctor/internal/doctor"
	"github.com/statedoctor/statedoctor/internal/report"
)

// lockAsAgent holds state.db as a running agent does.
func (b *bench) lockAsAgent() {
	file, err := boltstate.Open(b.stateDB(), boltstate.Exclusive)
	must(b.t, err)
	b.t.Cleanup(func() { _ = file.Close() })
}

func TestLiveRepairLeavesStateDBToTheAgent(t *testing.T) {
	b := newBench(t, "demo")
	before := b.files()
	b.lockAsAgent()
	b.run("repair", "--yes").exits(5, "agent is running")

	became := map[string]doctor.Repair{}
	for _, r := range b.run("repair", "--live", "--yes", "--format=json").document().Repairs {
		became[r.Check] = r
	}
	if r := became["service.zombie"]; r.Status != doctor.Applied {
		t.Errorf("service.zombie: %q %s", r.Status, r.Detail)
	}
	if r := became["service.replayed-delete"]; r.Status != doctor.Held || r.Detail != doctor.NeedsStop {
		t.Errorf("service.replayed-delete: %q %s", r.Status, r.Detail)
	}
	b.is(before)
}

func TestUndoBesideTheAgent(t *testing.T) {
	b := newBench(t, "demo")
	b.run("repair", "--yes", "--only=service.replayed-delete")
	b.write(b.path("var/lib/cni/networks/nomad/172.26.64.200"), "0badc0de-0000-4000-8000-000000000001\r\neth0")
	before := b.files()
	b.lockAsAgent()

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
}

func TestLiveDisagreementMustBeSeenTwice(t *testing.T) {
	// In each case, the looks at which the server has a finished allocation as running. No check minds that.
	for name, behind := range map[string][2]bool{"first": {true, false}, "second": {false, true}, "both": {true, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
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
