package boltstate

import (
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
)

func TestMisplacedNames(t *testing.T) {
	const id = "0f745a79-1a78-e40f-12b5-9de561cd3dd7"
	base := captured(t, newestRelease)
	for _, c := range []struct {
		put    Path
		depth  int
		effect Effect
	}{
		{Path{bucketAllocs, "task-t", keyLocalState}, 2, EffectSkip},
		{Path{bucketAllocs, "z" + id[1:], keyAlloc}, 2, EffectPanic},
		{base.at("bridge", keyTaskState), 3, EffectIgnored},
		{base.at("bridge", id, keyAlloc), 3, EffectIgnored},
		{base.at("bridge", id+"_check"), 3, EffectIgnored},
		{base.at("bridge", "task-main", "task-other", keyTaskState), 4, EffectIgnored},
		{Path{bucketDrivers, keyAlloc}, 2, EffectIgnored},
		{Path{bucketVolumes, keyDeploy}, 2, EffectPanic},
		// A later release may add these.
		{base.at("bridge", "new_record"), 0, ""},
		{base.at("bridge", "task-main", "new_record"), 0, ""},
		{Path{bucketDrivers, "new_record"}, 0, ""},
		{Path{"new_bucket", id}, 0, ""},
	} {
		n := captured(t, newestRelease)
		n.Put([]byte("\x80"), c.put...)
		state := n.read()
		equal(t, "allocations", allocIDs(state), allocIDs(base.read()))
		if c.depth == 0 {
			equal(t, c.put.String(), state.BadRecords, nil)
			continue
		}
		if bad := state.BadRecords; len(bad) != 1 || bad[0].Problem != ProblemMisplaced || bad[0].Effect != c.effect || bad[0].AllocID() != "" {
			t.Fatalf("%s: %+v", c.put, bad)
		}
		equal(t, "path", state.BadRecords[0].Path, c.put[:c.depth])
	}
}

func TestWildTimes(t *testing.T) {
	far := time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, wild := range map[string]time.Time{
		"year 10000": far, "year -1": far.AddDate(-10001, 0, 0), "a zone": time.Unix(1e9, 0).In(time.FixedZone("", 30*60*60)),
	} {
		t.Run(name, func(t *testing.T) {
			n := captured(t, newestRelease)
			state, deploy, receipt := n.at("bridge", "task-main", keyTaskState), n.at("bridge", keyDeploy), n.at("bridge", keyAcknowledged)
			was := n.alloc("bridge").Tasks[0]
			for _, field := range []string{"StartedAt", "FinishedAt", "LastRestart"} {
				n.patch(state, wild, field)
			}
			n.patch(deploy, wild, "DeploymentStatus", "Timestamp")
			n.patch(receipt, wild, "State", "TaskStates", "main", "StartedAt")
			n.patch(n.at("bridge", keyAlloc), wild, "Alloc", "TaskStates", "main", "StartedAt")
			equal(t, "records", n.alloc("bridge").WildTimes, []Path{deploy, state})

			n.apply(MendTimes(deploy), MendTimes(state))
			a := n.alloc("bridge")
			equal(t, "records after the mend", a.WildTimes, nil)
			if task := a.Tasks[0]; name == "a zone" {
				equal(t, "start", task.StartedAt, wild)
			} else if task.StartedAt.Sub(was.StartedAt).Abs() > time.Second || !task.FinishedAt.IsZero() || !task.LastRestart.IsZero() {
				t.Errorf("got %+v, want the times of %+v", task, was)
			}

			// A task with no state of its own starts from the one in the alloc record.
			n.Delete(state...)
			equal(t, "records", n.alloc("bridge").WildTimes, []Path{n.at("bridge", keyAlloc)})
			n.apply(MendTimes(n.at("bridge", keyAlloc)))
			equal(t, "records after the mend", n.alloc("bridge").WildTimes, nil)
		})
	}
}

func TestReconnectStub(t *testing.T) {
	n := captured(t, newestRelease)
	path := n.at("bridge", keyAlloc)
	n.patch(path, nil, "Alloc", "Job")
	equal(t, "a record that has lost its job", n.alloc("bridge").ReconnectStub, false)
	states := msgpack.Object{"main": msgpack.Object{"State": TaskPending}}
	n.Put(msgpack.Encode(msgpack.Object{"Alloc": msgpack.Object{"ID": path[1], "ClientStatus": "pending", "TaskStates": states}}), path...)
	equal(t, "the agent's own", n.alloc("bridge").ReconnectStub, true)
}
