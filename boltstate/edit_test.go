package boltstate

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
	"github.com/statedoctor/statedoctor/internal/damage"
)

var someContainer = LiveTask{
	ContainerID: strings.Repeat("c0", 32), AllocDir: "/var/lib/nomad/alloc/a",
	NetnsPath: "/var/run/docker/netns/1", SandboxContainerID: "pause",
}

var someExecutor = LiveTask{Executor: Plugin{PID: 16, Socket: "/tmp/plugin1"}, TaskPID: 17, AllocDir: "/var/lib/nomad/alloc/a"}

func anEdit(n *testNode) *rapid.Generator[Edit] {
	var edits []Edit
	for _, a := range n.read().Allocs {
		id, task := a.ID, a.Tasks[0].Name
		edits = append(edits,
			Prune(id), Delete(AllocPath(id).child(keyDeploy)), Delete(AllocPath(id).child(taskPrefix+task)),
			RemoveNomadServices(id), DeferServices(id), MarkStopped(id), WriteAlloc(id, n.serverCopy(id)),
			SetTaskState(id, task, TaskPending), SetTaskState(id, task, TaskDead), SetTaskState(id, "new", TaskRunning),
			WriteHandle(id, task, someContainer), WriteNetworkStatus(id, NetworkStatus{"eth0", "192.0.2.1", ""}),
			WriteHandle(id, task, someExecutor), WriteLogShipper(id, task, someExecutor.Executor),
			ResetTaskDir(id, task), NeutralizePID(id, task, PIDExecutor), NeutralizePID(id, task, PIDTask),
			NeutralizePID(id, task, PIDLogmon), NeutralizePID(id, task, PIDDockerLogger))
	}
	return rapid.SampledFrom(append(edits, PutVersion(2), PutNodeToken("a.b.c"), Delete(IdentityPath()), Delete(Path{bucketChecks})))
}

// names reports whether a key of damage.DB.Records is at, below or above a path.
func names(path Path, key string) bool {
	p := path.String()
	return key == p || strings.HasPrefix(key, p+"/") || strings.HasSuffix(p, "_") && strings.HasPrefix(key, p) ||
		strings.HasSuffix(key, "/") && strings.HasPrefix(p, key)
}

func TestEditsChangeOnlyWhatTheyNameAndCanBeUndone(t *testing.T) {
	n := captured(t, newestRelease)
	original, before, edits := n.bytes(), n.Records(), anEdit(n)
	backup := n.path + ".backup"
	must(t, os.WriteFile(backup, original, 0o600))
	rapid.Check(t, func(t *rapid.T) {
		must(t, os.WriteFile(n.path, original, 0o600))
		var paths []Path
		for _, edit := range rapid.SliceOfN(edits, 1, 4).Draw(t, "edits") {
			must(t, n.tryApply(edit))
			once := n.bytes()
			must(t, n.tryApply(edit))
			equal(t, "the file is the same after a second "+string(edit.Op), bytes.Equal(n.bytes(), once), true)
			paths = append(paths, edit.Paths()...)
		}
		n.Check()
		unnamed := func(records map[string]string) map[string]string {
			records = maps.Clone(records)
			maps.DeleteFunc(records, func(key, _ string) bool {
				return slices.ContainsFunc(paths, func(p Path) bool { return names(p, key) })
			})
			return records
		}
		equal(t, "records not named", unnamed(n.Records()), unnamed(before))
		for _, bad := range n.read().BadRecords {
			equal(t, "the only fault that edits may cause", bad.Problem, ProblemNoTaskState)
		}

		must(t, with(t, n.path, Exclusive, func(f *File) error { return f.RestorePaths(backup, paths) }))
		equal(t, "records after the undo", n.Records(), before)
	})
}

func TestRestorePathsRemovesWhatAnEditCreated(t *testing.T) {
	n := captured(t, newestRelease)
	id := n.Allocs["bridge"]
	n.apply(Prune(id))
	before, backup := n.Records(), n.rebuilt()
	edits := []Edit{WriteAlloc(id, n.serverCopy(id)), SetTaskState(id, "main", TaskPending)}
	n.apply(edits...)
	restore := func(f *File) error { return f.RestorePaths(backup.path, append(edits[0].Paths(), edits[1].Paths()...)) }
	must(t, with(t, n.path, Exclusive, restore))
	equal(t, "records", n.Records(), before)

	backup.Zero(backup.Root())
	if err := with(t, n.path, Exclusive, restore); err == nil {
		t.Error("restored from a backup that has lost records")
	}
}

func TestEditsKeepTheBytesAroundThem(t *testing.T) {
	n := captured(t, newestRelease)
	path := n.at("bridge", keyAlloc)
	// A wide integer and an extension, which a decode and encode would change.
	n.Put(msgpack.Set(n.value(path), []byte("\x92\xd3\x00\x00\x00\x00\x00\x00\x00\x01\xd4\x07\x07"), "Alloc", "Future"), path...)
	want := bytes.Replace(n.value(path), []byte("DesiredStatus\xa3run"), []byte("DesiredStatus\xa4stop"), 1)
	n.apply(MarkStopped(path[1]))
	equal(t, "alloc record", n.value(path), want)
}

func TestWhatEachEditDoes(t *testing.T) {
	base := captured(t, newestRelease)
	id, task := base.Allocs["bridge"], base.alloc("bridge").Tasks[0].Name
	dockerID, dockerTask := base.Allocs["docker"], base.alloc("docker").Tasks[0]
	network := NetworkStatus{"eth1", "192.0.2.9", "2001:db8::9"}
	for name, c := range map[string]struct {
		edit Edit
		want func(*Alloc, *Task)
	}{
		"services": {RemoveNomadServices(id), func(a *Alloc, _ *Task) { a.Services = nil }},
		"stop": {MarkStopped(id), func(a *Alloc, t *Task) {
			a.DesiredStatus, t.State, t.RunComplete = "stop", TaskDead, true
		}},
		"pending":       {SetTaskState(id, task, TaskPending), func(_ *Alloc, t *Task) { t.State = TaskPending }},
		"network":       {WriteNetworkStatus(id, network), func(a *Alloc, _ *Task) { a.Network = &network }},
		"directory":     {ResetTaskDir(id, task), func(_ *Alloc, t *Task) { t.DirBuilt = false }},
		"executor":      {NeutralizePID(id, task, PIDExecutor), func(_ *Alloc, t *Task) { t.Handle.Executor.PID = 0 }},
		"task":          {NeutralizePID(id, task, PIDTask), func(_ *Alloc, t *Task) { t.Handle.TaskPID = 0 }},
		"logmon":        {NeutralizePID(id, task, PIDLogmon), func(_ *Alloc, t *Task) { t.Logmon.PID = 0 }},
		"no such PID":   {NeutralizePID(id, task, PIDDockerLogger), func(*Alloc, *Task) {}},
		"docker logger": {NeutralizePID(dockerID, dockerTask.Name, PIDDockerLogger), func(_ *Alloc, t *Task) { t.Handle.DockerLogger.PID = 0 }},
		"sound handle": {
			WriteHandle(dockerID, dockerTask.Name, LiveTask{ContainerID: dockerTask.Handle.ContainerID, AllocDir: "/x"}),
			func(*Alloc, *Task) {},
		},
		"taken over by name": {WriteHandle(dockerID, dockerTask.Name, LiveTask{ByName: true}), func(_ *Alloc, t *Task) { t.Handle = nil }},
		"log shipper":        {WriteLogShipper(id, task, someExecutor.Executor), func(_ *Alloc, t *Task) { t.Logmon = someExecutor.Executor }},
		"executor's handle": {WriteHandle(id, task, someExecutor), func(_ *Alloc, t *Task) {
			t.Handle = &Handle{ID: id + "/" + task + "/00000010", AllocDir: someExecutor.AllocDir, Executor: someExecutor.Executor, TaskPID: 17}
		}},
		"new handle": {WriteHandle(dockerID, dockerTask.Name, someContainer), func(_ *Alloc, t *Task) {
			t.Handle = &Handle{
				ID: dockerID + "/" + t.Name + "/c0c0c0c0", AllocDir: someContainer.AllocDir, ContainerID: someContainer.ContainerID,
				NetnsPath: someContainer.NetnsPath, SandboxContainerID: "pause",
			}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			n := captured(t, newestRelease)
			want := n.read().Alloc(c.edit.AllocID)
			c.want(want, &want.Tasks[0])
			var stored Edit
			text, err := json.Marshal(c.edit)
			must(t, errors.Join(err, json.Unmarshal(text, &stored)))
			n.apply(stored)
			equal(t, "allocation", n.read().Alloc(want.ID), want, cmpopts.IgnoreFields(Task{}, "FinishedAt"))
		})
	}
}

func TestAStalePIDsFixLeavesANewPID(t *testing.T) {
	n := captured(t, newestRelease)
	a := n.alloc("bridge")
	old := a.Tasks[0]
	forget := func(of Task) []Edit {
		return []Edit{
			NeutralizeIfStill(a.ID, of.Name, PIDExecutor, of.Handle.Executor.PID), NeutralizeIfStill(a.ID, of.Name, PIDTask, of.Handle.TaskPID),
			NeutralizeIfStill(a.ID, of.Name, PIDLogmon, of.Logmon.PID),
		}
	}
	pids := func() []int {
		task := n.alloc("bridge").Tasks[0]
		return []int{task.Handle.Executor.PID, task.Handle.TaskPID, task.Logmon.PID}
	}
	n.apply(append([]Edit{WriteHandle(a.ID, old.Name, someExecutor), WriteLogShipper(a.ID, old.Name, someExecutor.Executor)}, forget(old)...)...)
	equal(t, "the new PIDs", pids(), []int{someExecutor.Executor.PID, someExecutor.TaskPID, someExecutor.Executor.PID})
	n.apply(forget(n.alloc("bridge").Tasks[0])...)
	equal(t, "PIDs that are still stored", pids(), []int{0, 0, 0})
}

func TestALostTaskStateStartsFromTheServersCopy(t *testing.T) {
	n := captured(t, newestRelease)
	want := n.alloc("batch")
	id, task := want.ID, want.Tasks[0]
	n.apply(Prune(id), WriteAlloc(id, n.serverCopy(id)), SetTaskState(id, task.Name, TaskDead))
	got := n.alloc("batch").Tasks[0]
	equal(t, "records", got.HasTaskState && got.HasLocalState, true)
	equal(t, "history", []any{got.Events, got.StartedAt, got.FinishedAt}, []any{task.Events, task.StartedAt, task.FinishedAt})

	// With no copy to start from, a running task still needs a start time.
	n.Garble(n.at("batch", keyAlloc)...)
	n.apply(SetTaskState(id, "other", TaskRunning))
	equal(t, "no start time", n.alloc("batch").Task("other").StartedAt.IsZero(), false)
}

func TestPruneTakesTheCheckResults(t *testing.T) {
	n := captured(t, newestRelease)
	id := n.Allocs["bridge"]
	n.Put([]byte("\x80"), bucketChecks, id+"0_other")
	n.apply(Prune(id), SetTaskState(id, "main", TaskDead))
	state := n.read()
	equal(t, "allocation", state.Alloc(id), nil)
	equal(t, "check results", state.CheckResults, []CheckResult{{AllocID: id + "0", CheckID: "other"}})
}

func TestPruneAfterAnEditLeaksNoPage(t *testing.T) {
	n := captured(t, newestRelease)
	for _, task := range []string{"task-a", "task-b", "task-c"} {
		n.Put(make([]byte, 5000), n.at("batch", task, "filler")...)
	}
	n.apply(Delete(n.at("batch", "task-a")), Prune(n.Allocs["batch"]))
	equal(t, "damage", n.read().Damage, nil)
}

func TestWriteAllocGivesWhatTheAgentHadStored(t *testing.T) {
	eachCaptured(t, func(t *testing.T, n *testNode) {
		for _, want := range n.read().Allocs {
			text := n.serverCopy(want.ID)
			if !json.Valid(text) {
				continue // the server has forgotten it
			}
			path := AllocPath(want.ID).child(keyAlloc)
			job := func() any {
				return decodeAs(t, msgpack.Lookup(n.value(path), "Alloc", "Job", "TaskGroups"), "[]TaskGroup")
			}
			wantJob := job()
			n.NilAlloc(want.ID)
			edit := WriteAlloc(want.ID, text)
			n.apply(edit)
			want.AllocModifyIndex = 1
			equal(t, "allocation", n.read().Alloc(want.ID), want,
				cmpopts.IgnoreFields(Alloc{}, "StoredClientStatus", "ModifyIndex", "ModifyTime", "JobStop", "JobVersion"))
			equal(t, "groups", job(), wantJob, cmpopts.EquateEmpty())
			decodeAs(t, n.value(path), "AllocRecord")
			if stored, _ := json.Marshal(edit); len(stored) > 100 {
				t.Errorf("the edit's JSON holds the server's copy: %.200s", stored)
			}
		}
	})
}

func TestServerCopyConversions(t *testing.T) {
	record, _, err := allocFromJSON("a", []byte(`{"ID": "a", "TaskGroup": "g", "CreateTime": 1798192763123456789,
		"NewTime": "2026-01-02T03:04:05Z", "NewText": "x", "Metrics": {"Scores": {"n": 1}},
		"Job": {"Payload": "aGk=", "Meta": {"when": "2026-01-02T03:04:05Z"}, "TaskGroups": [{"Name": "g"}]}}`))
	must(t, err)
	for path, want := range map[string][]byte{
		"CreateTime":       msgpack.Encode(1798192763123456789),
		"NewTime":          nil,
		"NewText":          msgpack.Encode("x"),
		"Metrics.Scores.n": msgpack.Encode(1.0),
		"Job.Meta.when":    msgpack.Encode("2026-01-02T03:04:05Z"),
		"Job.Payload":      msgpack.Encode("\x02\xfc\x01\x00\x00\x00hi"),
	} {
		equal(t, path, msgpack.Lookup(record, strings.Split("Alloc."+path, ".")...), want)
	}
}

func TestABadEditChangesNothing(t *testing.T) {
	n := captured(t, newestRelease)
	id := n.Allocs["bridge"]
	n.Garble(n.at("batch", keyAlloc)...)
	before := n.bytes()
	for _, edit := range []Edit{
		{Op: "new"}, Delete(nil), Prune(""), PutVersion(4), {Op: OpWriteNetworkStatus, AllocID: id},
		WriteAlloc(id, nil), WriteAlloc(id, []byte("null")), WriteAlloc(id, []byte(`{"ID": 5}`)),
		WriteAlloc(id, n.serverCopy(n.Allocs["docker"])), MarkStopped(n.Allocs["batch"]), RemoveNomadServices(n.Allocs["batch"]),
		SetTaskState(id, "main", "asleep"), SetTaskState(id, "", TaskDead), NeutralizePID(id, "main", "init"),
		WriteHandle(id, "main", LiveTask{}), DeferServices(n.Allocs["batch"]), PutNodeToken(""),
	} {
		if err := n.tryApply(Prune(n.Allocs["system"]), edit); err == nil || !bytes.Equal(n.bytes(), before) {
			t.Fatalf("%+.100v gave %v, or changed the file", edit, err)
		}
	}
	if with(t, n.path, Shared, func(f *File) error { return f.Apply([]Edit{Prune(id)}) }) == nil {
		t.Error("wrote under a shared lock")
	}

	n.Free(n.Root())
	before = n.bytes()
	if err := n.tryApply(Prune(id)); !errors.Is(err, ErrDamaged) || !bytes.Equal(n.bytes(), before) {
		t.Errorf("an edit of a damaged file gave %v, or changed it", err)
	}
}

func BenchmarkPrune10000(b *testing.B) {
	for range b.N {
		b.StopTimer()
		n, ids := grownForBenchmark(b)
		var edits []Edit
		for _, id := range ids {
			edits = append(edits, Prune(id))
		}
		b.StartTimer()
		must(b, n.tryApply(edits...))
		b.StopTimer()
		damage.Open(b, n.path).Check()
	}
}
