package main

import (
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/doctor"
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
