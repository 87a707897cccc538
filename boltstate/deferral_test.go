package boltstate

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
)

// patchGroup commits the bridge allocation with its own group changed.
func (n *testNode) patchGroup(fn func(group []byte) []byte) {
	path := n.at("bridge", keyAlloc)
	n.Put(changeOwnGroup(n.value(path), fn), path...)
}

// patchTask sets one field of the tasks of the bridge allocation.
func (n *testNode) patchTask(key string, value any) {
	n.patchGroup(func(group []byte) []byte {
		return msgpack.Change(group, msgpack.EachElement(func(task []byte) []byte { return msgpack.Set(task, msgpack.Encode(value), key) }), "Tasks")
	})
}

func (n *testNode) groupField(keys ...string) (value []byte) {
	changeOwnGroup(n.value(n.at("bridge", keyAlloc)), func(group []byte) []byte {
		value = msgpack.Lookup(group, keys...)
		return group
	})
	return value
}

func (n *testNode) wantHealthHeld(block string) {
	n.t.Helper()
	wait := newDecoder(n.groupField(block, "MinHealthyTime"), "int").Duration()
	deadline := newDecoder(n.groupField(block, "HealthyDeadline"), "int").Duration()
	if wait < 20*365*24*time.Hour || deadline <= wait {
		n.t.Errorf("%s can still set health: healthy after %v, unhealthy after %v", block, wait, deadline)
	}
}

func TestDeferServices(t *testing.T) {
	eachCaptured(t, func(t *testing.T, n *testNode) {
		id := n.Allocs["bridge"]
		if id == "" {
			t.Skip("this capture has no bridge allocation")
		}
		n.patchTask("Services", []msgpack.Object{{"Name": "0-of-a-task", "Provider": "nomad"}})
		n.Put([]byte("\x80"), bucketChecks, id+"_own")
		n.Put([]byte("\x80"), bucketChecks, "other_kept")
		want := n.alloc("bridge")
		for _, s := range want.Services {
			want.DeferredServices = append(want.DeferredServices, s.Name)
		}
		slices.Sort(want.DeferredServices)
		want.Services = nil
		want.AllocModifyIndex--

		n.apply(DeferServices(id))
		state := n.read()
		equal(t, "allocation", state.Alloc(id), want)
		equal(t, "bad records", state.BadRecords, nil)
		equal(t, "check results", state.CheckResults, []CheckResult{{AllocID: "other", CheckID: "kept"}})
		n.wantHealthHeld("Update")
		n.wantHealthHeld("Migrate")

		// The agent saves the record again, from its own structs.
		path := n.at("bridge", keyAlloc)
		n.Put(msgpack.Encode(decodeAs(t, n.value(path), "AllocRecord")), path...)
		n.apply(DeferServices(id))
		equal(t, "allocation after a second deferral", n.alloc("bridge"), want)

		n.apply(WriteAlloc(id, n.serverCopy(id)))
		equal(t, "deferred services of the server's copy", n.alloc("bridge").DeferredServices, nil)
	})
}

func TestDeferServicesLeavesAnIndexBelowTheServers(t *testing.T) {
	n := captured(t, newestRelease)
	id, path := n.Allocs["bridge"], n.at("bridge", keyAlloc)
	original := n.value(path)
	for stored, want := range map[uint64]uint64{0: 0, 1: 1, 2: 1, 40: 39} {
		n.Put(msgpack.Set(original, msgpack.Encode(stored), "Alloc", "AllocModifyIndex"), path...)
		n.apply(DeferServices(id), DeferServices(id))
		equal(t, "index", n.alloc("bridge").AllocModifyIndex, want)
	}
	// Reconnecting gives the record the server's index, but not its job.
	n.patch(path, 70, "Alloc", "AllocModifyIndex")
	n.apply(DeferServices(id), DeferServices(id))
	equal(t, "index after a reconnection", n.alloc("bridge").AllocModifyIndex, 69)
}

func TestDeferServicesHoldsHealthWithoutAMigrateBlock(t *testing.T) {
	n := captured(t, newestRelease)
	n.patchGroup(func(group []byte) []byte {
		return msgpack.Set(msgpack.Set(group, msgpack.Encode(nil), "Migrate"), msgpack.Encode(nil), "Update")
	})
	n.apply(DeferServices(n.Allocs["bridge"]))
	n.wantHealthHeld("Migrate")
	equal(t, "update block", n.groupField("Update"), nil)
}

func TestDeferServicesLeavesConsulServicesAlone(t *testing.T) {
	n := captured(t, newestRelease)
	n.patchGroup(func(group []byte) []byte {
		return msgpack.Set(group, msgpack.Encode([]msgpack.Object{{"Name": "web", "Provider": "consul"}}), "Services")
	})
	n.patchTask("Services", nil)
	n.patch(n.at("bridge", keyAlloc), deferralPrefix+"not a mark", "Alloc", "DesiredDescription")
	before := n.bytes()
	n.apply(DeferServices(n.Allocs["bridge"]), DeferServices("absent"))
	equal(t, "the file is the same", bytes.Equal(n.bytes(), before), true)
	equal(t, "deferred services", n.alloc("bridge").DeferredServices, nil)
}
