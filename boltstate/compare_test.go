package boltstate

import (
	"encoding/json"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
)

func (n *testNode) differences(id string, serverCopy []byte) (names []string) {
	n.t.Helper()
	must(n.t, with(n.t, n.path, Shared, func(f *File) error {
		records, err := f.AllocRecords([]string{id})
		if records.byID[id] == nil {
			n.t.Fatalf("the record of %s was not read", id)
		}
		names = records.Differences(id, serverCopy)
		return err
	}))
	return names
}

func TestCapturedAllocationsAreWhatTheServerSent(t *testing.T) {
	eachCaptured(t, func(t *testing.T, n *testNode) {
		for role, id := range n.Allocs {
			if sent := n.serverCopy(id); json.Valid(sent) {
				equal(t, role, n.differences(id, sent), nil)
			}
		}
	})
}

func TestOwnEditsAreNoDifference(t *testing.T) {
	n := captured(t, newestRelease)
	id := n.Allocs["bridge"]
	sent := n.serverCopy(id)
	for _, edit := range []Edit{DeferServices(id), WriteAlloc(id, sent), DeferServices(id)} {
		n.apply(edit)
		equal(t, string(edit.Op), n.differences(id, sent), nil)
	}
}

func TestDifferences(t *testing.T) {
	type o = msgpack.Object
	for name, c := range map[string]struct {
		stored, server o
		want           string
	}{
		"a changed value":           {o{"Driver": "exeb"}, o{"Driver": "exec"}, "Driver"},
		"a changed name":            {o{"Vaulu": o{"Role": "r"}}, o{"Vault": o{"Role": "r"}}, "Vault"},
		"a name that ate its value": {o{"Vault\xa2{{": 123}, o{"Vault": o{"Role": "r"}}, "Vault"},
		"a longer, newer name":      {o{"VaultRole": "r"}, o{"Vault": o{"Role": "r"}}, ""},
		"a changed key of a map":    {o{"Env": o{"TOKEO": "s"}}, o{"Env": o{"TOKEN": "s"}}, "Env"},
		"a changed flag":            {o{"Leader": true}, o{"Leader": false}, "Leader"},
		"a changed type":            {o{"Config": o{"n": "x"}}, o{"Config": o{"n": 33}}, "Config"},
		"a changed script":          {o{"Config": o{"args": []any{"ls ${x}"}}}, o{"Config": o{"args": []any{"ln ${x}"}}}, "Config[0]"},
		"a field of a newer server": {o{}, o{"Vault": o{"Role": "r"}}, ""},
		"a field of a newer agent":  {o{"Identity": o{"Name": "default"}, "Novel": 1}, o{}, ""},
		"a dropped flag":            {o{"Leader": false}, o{"Leader": true}, ""},
		"a dropped number":          {o{"Resources": o{"SecretsMB": 0}}, o{"Resources": o{"SecretsMB": 2}}, ""},
		"a number that is needed":   {o{"LogConfig": o{"MaxFiles": 0}}, o{"LogConfig": o{"MaxFiles": 1}}, "LogConfig.MaxFiles"},
		"a default text":            {o{"User": "nomad-80000"}, o{"User": ""}, ""},
		"a default number":          {o{"KillTimeout": 5_000_000_000}, o{"KillTimeout": 0}, ""},
		"a number as a float":       {o{"Config": o{"n": 3.0}}, o{"Config": o{"n": 3}}, ""},
		"a variable filled in":      {o{"Config": o{"image": "envoy:1"}}, o{"Config": o{"image": "${meta.image}"}}, ""},
		"a signal in capitals":      {o{"Vault": o{"ChangeSignal": "SIGHUP"}}, o{"Vault": o{"ChangeSignal": "sighup"}}, ""},
		"a bounded wait":            {o{"Templates": []any{o{"Wait": o{"Min": 5}}}}, o{"Templates": []any{o{"Wait": o{"Min": 1}}}}, ""},
	} {
		alloc := func(task o) o {
			return o{"AllocModifyIndex": 7, "TaskGroup": "g", "Job": o{"TaskGroups": []any{o{"Name": "g", "Tasks": []any{task}}}}}
		}
		c.stored["Name"], c.server["Name"] = "t", "t"
		records := AllocRecords{map[string][]byte{"a": msgpack.Encode(o{"Alloc": alloc(c.stored)})}}
		var want []string
		if c.want != "" {
			want = []string{"Group.Tasks[0]." + c.want}
		}
		asJSON, err := json.Marshal(alloc(c.server))
		must(t, err)
		equal(t, name+", over HTTP", records.Differences("a", asJSON), want)
		equal(t, name+", over RPC", records.Differences("a", msgpack.Encode(alloc(c.server))), want)
	}
}

func TestWhatAReconnectLeavesIsNoDifference(t *testing.T) {
	type o = msgpack.Object
	alloc := func(version int, token string) o {
		return o{
			"AllocModifyIndex": 7, "SignedIdentities": o{"t": token},
			"Job": o{"JobModifyIndex": version, "SubmitTime": version, "Meta": o{"version": string(rune('0' + version))}},
		}
	}
	records := AllocRecords{map[string][]byte{"a": msgpack.Encode(o{"Alloc": alloc(1, "first")})}}
	equal(t, "an older job", records.Differences("a", msgpack.Encode(alloc(2, "first"))), nil)
	equal(t, "an older token", records.Differences("a", msgpack.Encode(alloc(1, "other"))), nil)
	equal(t, "a changed token", records.Differences("a", msgpack.Encode(alloc(1, "firsu"))), []string{"SignedIdentities"})
}

func TestAlteredRecordsAreSeenWithNoServer(t *testing.T) {
	const local = "local_state"
	for _, c := range []struct {
		role, site string
		below      []string
		want       Effect
	}{
		{"batch", "key /Alloc/Job/TaskGroups/Tasks/LogConfig", []string{"alloc"}, EffectPanic},
		{"batch", "value /State", []string{"task-main", "task_state"}, EffectMisleads},
		{"bridge", "key /TaskHandle/DriverState/TaskConfig", []string{"task-main", local}, EffectPanic},
		{"bridge", "value /TaskHandle/DriverState/TaskConfig/ID", []string{"task-main", local}, EffectMisleads},
		{"bridge", "value /TaskHandle/DriverState/ReattachConfig/Protocol", []string{"task-main", local}, EffectMisleads},
		{"bridge", "value /Hooks/logmon/Data/reattach_config", []string{"task-main", local}, EffectMisleads},
		{"docker", "key /TaskHandle/Config/Resources/LinuxResources", []string{"task-main", local}, EffectPanic},
		// Nothing attaches to a task that has ended.
		{"batch", "key /TaskHandle/DriverState/TaskConfig", []string{"task-main", local}, ""},
	} {
		n := captured(t, newestRelease)
		n.FlipAt(c.site, n.at(c.role, c.below...)...)
		var got Effect
		for _, bad := range n.read().BadRecords {
			got += bad.Effect
		}
		equal(t, c.role+": "+c.site, got, c.want)
	}
}

// A flipped bit in the size of a map leaves its last members outside the record.
func TestLocalStateThatEndsEarlyIsAltered(t *testing.T) {
	n := captured(t, newestRelease)
	path := n.at("docker", "task-main", "local_state")
	n.Put(append(n.value(path), msgpack.Encode("Version")...), path...)
	bad := n.read().BadRecords
	if len(bad) != 1 || bad[0].Problem != ProblemAltered || n.alloc("docker").Task("main").Handle.ContainerID != "" {
		t.Errorf("want the handle reported and not trusted, got %+v", bad)
	}
}

func TestAlteredTaskRecordsAreMended(t *testing.T) {
	n := captured(t, newestRelease)
	id, path, handle := n.Allocs["bridge"], n.at("bridge", "task-main", "local_state"), n.alloc("bridge").Tasks[0].Handle
	n.FlipAt("value /TaskHandle/DriverState/ReattachConfig/Network", path...)
	n.FlipAt("value /Hooks/logmon/Data/reattach_config", path...)
	equal(t, "faults before", len(n.read().BadRecords), 2)
	n.apply(WriteHandle(id, "main", LiveTask{Executor: handle.Executor, TaskPID: handle.TaskPID, AllocDir: handle.AllocDir}), NeutralizePID(id, "main", PIDLogmon))
	equal(t, "faults after", n.read().BadRecords, nil)
}
