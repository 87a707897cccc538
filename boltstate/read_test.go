package boltstate

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/hashicorp/nomad/api"
	bolt "go.etcd.io/bbolt"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
	"github.com/statedoctor/statedoctor/internal/damage"
)

// clientState is the output of `nomad operator client-state`.
type clientState struct {
	Allocations map[string]struct {
		Alloc        api.Allocation
		DeployStatus *api.AllocDeploymentStatus
		Networks     *api.AllocNetworkStatus
		Tasks        map[string]struct {
			RemoteState api.TaskState
			LocalState  struct {
				RunComplete bool
				Hooks       map[string]struct{ Data map[string]string }
				TaskHandle  struct{ Config struct{ ID, AllocDir string } }
			}
			DriverState struct {
				Pid            int
				ContainerID    string
				ReattachConfig struct {
					Pid  int
					Addr string
				}
			}
		}
	}
}

func TestReadAgreesWithClientState(t *testing.T) {
	eachCaptured(t, func(t *testing.T, n *testNode) {
		var peer clientState
		must(t, json.Unmarshal(n.ClientState, &peer))
		state := n.read()
		if state.Schema != 3 || len(state.Damage)+len(state.BadRecords)+len(state.UnknownBuckets) > 0 {
			t.Fatalf("a healthy node read as schema %d, %v, %v, %v", state.Schema, state.Damage, state.BadRecords, state.UnknownBuckets)
		}
		equal(t, "allocations", allocIDs(state), slices.Sorted(maps.Keys(peer.Allocations)))
		for _, a := range state.Allocs {
			p := peer.Allocations[a.ID]
			w, job := p.Alloc, p.Alloc.Job
			equal(t, "names",
				[]string{a.Namespace, a.Name, a.NodeID, a.JobID, a.JobType, a.Region, a.Group, a.DeploymentID, a.DesiredStatus, a.StoredClientStatus},
				[]string{w.Namespace, w.Name, w.NodeID, w.JobID, *job.Type, *job.Region, w.TaskGroup, w.DeploymentID, w.DesiredStatus, w.ClientStatus})
			equal(t, "numbers",
				[]uint64{a.CreateIndex, a.ModifyIndex, a.AllocModifyIndex, a.JobVersion, uint64(a.CreateTime.UnixNano())},
				[]uint64{w.CreateIndex, w.ModifyIndex, w.AllocModifyIndex, *job.Version, uint64(w.CreateTime)})
			var ports []Port
			for _, port := range w.AllocatedResources.Shared.Ports {
				ports = append(ports, Port{port.Label, port.Value, port.To, port.HostIP})
			}
			equal(t, "ports", a.Ports, ports)
			if p.DeployStatus != nil {
				equal(t, "deploy status", a.Deploy, &DeployStatus{p.DeployStatus.Healthy, p.DeployStatus.Timestamp, p.DeployStatus.Canary})
			}
			if p.Networks != nil {
				equal(t, "network", a.Network, &NetworkStatus{p.Networks.InterfaceName, p.Networks.Address, p.Networks.AddressIPv6})
			}
			equal(t, "tasks", len(a.Tasks), len(p.Tasks))
			for _, task := range a.Tasks {
				pt := p.Tasks[task.Name]
				ts, local, driver := pt.RemoteState, pt.LocalState, pt.DriverState
				want := Task{
					State: ts.State, Failed: ts.Failed, Restarts: ts.Restarts, HasTaskState: true, HasLocalState: true,
					StartedAt: ts.StartedAt, FinishedAt: ts.FinishedAt, LastRestart: ts.LastRestart,
					RunComplete: local.RunComplete, DirBuilt: local.Hooks["task_dir"].Data["is_done"] == "true",
					Handle: &Handle{ID: local.TaskHandle.Config.ID, AllocDir: local.TaskHandle.Config.AllocDir, TaskPID: driver.Pid, ContainerID: driver.ContainerID},
				}
				for _, spec := range job.LookupTaskGroup(w.TaskGroup).Tasks {
					want.NeverRestarts = want.NeverRestarts || spec.Name == task.Name && *spec.RestartPolicy.Attempts == 0
					if spec.Name == task.Name {
						want.ShutdownDelay, want.KillTimeout = spec.ShutdownDelay, *spec.KillTimeout
					}
				}
				helper := Plugin{driver.ReattachConfig.Pid, driver.ReattachConfig.Addr}
				if task.Driver == "docker" {
					want.Handle.DockerLogger = helper
				} else {
					want.Handle.Executor = helper
				}
				for _, e := range ts.Events {
					want.Events = append(want.Events, Event{e.Type, time.Unix(0, e.Time), e.ExitCode, e.Signal, e.FailsTask, time.Duration(e.StartDelay)})
				}
				equal(t, "task", task, want,
					cmpopts.IgnoreFields(Task{}, "Name", "Driver", "HasTemplates", "Logmon", "Given"),
					cmpopts.IgnoreFields(Handle{}, "NetnsPath", "HostsAddress", "SandboxContainerID"))
			}
		}
	})
}

func TestReadKnowsWhatTheJobsWere(t *testing.T) {
	n := captured(t, newestRelease)
	bridge := n.alloc("bridge")
	task := bridge.Tasks[0]
	if bridge.NetworkMode != "bridge" || !strings.HasSuffix(task.Handle.NetnsPath, bridge.ID) ||
		bridge.Network.Address == "" || task.Logmon.PID == 0 || task.Logmon.Socket == "" ||
		bridge.Acknowledged.ClientStatus != "running" || bridge.MinHealthyTime == 0 {
		t.Errorf("the bridge allocation is %+v, with the handle %+v", bridge, task.Handle)
	}
	equal(t, "services", bridge.Services, []Service{{Provider: "nomad", Checks: 1}, {Provider: "nomad", Task: task.Name}},
		cmpopts.IgnoreFields(Service{}, "Name", "PortLabel"))
	equal(t, "templates", n.alloc("secrets").Tasks[0].HasTemplates, true)
	for role, want := range map[string]string{"bridge": "running", "batch": "complete", "stopped": "complete"} {
		equal(t, role, n.alloc(role).LocalStatus(), want)
		equal(t, role+" is terminal", n.alloc(role).TerminalAtRestore(), want == "complete")
	}

	state := n.read()
	if check := state.CheckResults[0]; check.AllocID != bridge.ID || check.Timestamp.Sub(bridge.CreateTime).Abs() > time.Hour {
		t.Errorf("the check result is %+v", check)
	}
	if id := state.Identity; id.NodeID != n.ID || !id.Expires.After(bridge.CreateTime) || !state.HasRegistered {
		t.Errorf("the identity is %+v, registered %v", id, state.HasRegistered)
	}
	var messages map[string][]string
	must(t, with(t, n.path, Shared, func(f *File) (err error) { messages, err = f.EventMessages(bridge.ID); return err }))
	equal(t, "messages", len(messages[task.Name]), len(task.Events))
	equal(t, "first message", messages[task.Name][0], "Task received by client")
}

func TestReadFieldsThatNoCapturedJobHas(t *testing.T) {
	n := captured(t, newestRelease)
	id := n.Allocs["batch"]
	groups := []any{
		msgpack.Object{"Name": "other", "Services": []any{msgpack.Object{"Name": "not-ours"}}, "Tasks": []any{msgpack.Object{"Name": "x"}}},
		msgpack.Object{
			"Name": "own", "MaxClientDisconnect": time.Hour, "PreventRescheduleOnLost": true, "ReschedulePolicy": msgpack.Object{"Attempts": 0, "Unlimited": false},
			"Disconnect": msgpack.Object{"StopOnClientAfter": time.Minute, "Reconcile": "keep_original"},
			"Volumes":    msgpack.Object{"data": msgpack.Object{"Type": "csi"}, "etc": msgpack.Object{"Type": "host", "Source": "certs", "ReadOnly": true}},
			"Services":   []any{msgpack.Object{"Name": "web"}},
			"Tasks": []any{
				msgpack.Object{"Name": "init", "Lifecycle": msgpack.Object{"Hook": "prestart", "Sidecar": true}, "Vault": msgpack.Object{}, "LogConfig": msgpack.Object{}},
				msgpack.Object{"Name": "app", "Identities": []any{msgpack.Object{}}, "LogConfig": msgpack.Object{}},
			},
		},
	}
	n.Put(msgpack.Encode(msgpack.Object{"Alloc": msgpack.Object{
		"ID": id, "TaskGroup": "own", "Job": msgpack.Object{"TaskGroups": groups},
		"TaskResources": msgpack.Object{"init": nil, "app": nil},
		"TaskStates":    msgpack.Object{"init": msgpack.Object{"State": "dead", "Failed": true}},
	}}), n.at("batch", keyAlloc)...)
	n.Put(msgpack.Encode(msgpack.Object{}), n.at("batch", "task-app", keyLocalState)...)
	n.Put(msgpack.Encode(msgpack.Object{"State": msgpack.Object{"CSIVolumes": msgpack.Object{"data": msgpack.Object{"VolumeID": "v", "MountInfo": msgpack.Object{"Source": "/m"}}}}}),
		n.at("batch", keyVolumes)...)
	n.Put(msgpack.Encode(msgpack.Object{"HostPath": "/v", "CreateReq": msgpack.Object{}}), bucketVolumes, "vol")
	n.Put(msgpack.Encode(msgpack.Object{"Plugins": msgpack.Object{"csi-node": msgpack.Object{"ebs": msgpack.Object{}}}}), bucketPlugins, "registry_state")
	n.Put([]byte("x"), "future", "key")
	n.Put(msgpack.Encode(msgpack.Object{"SignedIdentity": "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp":1e18}`)) + ".x"}), IdentityPath()...)

	state := n.read()
	a := state.Alloc(id)
	equal(t, "bad records", state.BadRecords, nil)
	equal(t, "disconnect", a.Disconnect, Disconnect{time.Hour, time.Minute, new(false), "keep_original", true, true})
	equal(t, "services", a.Services, []Service{{Name: "web", Provider: "consul"}})
	equal(t, "requested", a.CSIRequested, []string{"data"})
	equal(t, "volume blocks", a.Volumes, []VolumeRequest{{Name: "data", Type: "csi"}, {Name: "etc", Type: "host", Source: "certs", ReadOnly: true}})
	equal(t, "mounted", a.CSIMounted, []CSIVolume{{Request: "data", VolumeID: "v", Source: "/m"}})
	equal(t, "tasks", a.Tasks, []Task{
		{Name: "init", Hook: "prestart", Sidecar: true, HasVault: true, VaultCluster: "default", State: TaskDead, Failed: true,
			Given: Given{Files: []GivenFile{{Kind: FileVaultToken, Path: "secrets/vault_token"}}}},
		{Name: "app", HasIdentities: true, HasLocalState: true, State: TaskPending},
	})
	equal(t, "status", a.LocalStatus(), "failed")
	equal(t, "volumes", state.HostVolumes, []HostVolume{{"vol", "/v"}})
	equal(t, "plugins", state.CSIPlugins, []string{"ebs"})
	equal(t, "unknown", state.UnknownBuckets, []string{"future"})
	equal(t, "an expiry that JSON cannot hold", state.Identity, &NodeIdentity{})
}

func TestStateSurvivesJSONAndHoldsNoSecret(t *testing.T) {
	eachCaptured(t, func(t *testing.T, n *testNode) {
		n.Put([]byte{}, bucketAllocs, "\xff\xfe")
		state := n.read()
		text, err := json.Marshal(state)
		must(t, err)
		if strings.Contains(string(text), "PLANTED-SECRET") || strings.Contains(string(text), "eyJhbGci") {
			t.Error("the state holds a secret")
		}
		var back State
		must(t, json.Unmarshal(text, &back))
		equal(t, "state", &back, state, cmpopts.IgnoreTypes(Given{}))
	})
}

func TestBadRecords(t *testing.T) {
	base := captured(t, newestRelease)
	at := func(below ...string) Path { return base.at("bridge", below...) }
	task := taskPrefix + base.alloc("bridge").Tasks[0].Name
	garble := func(n *testNode, path Path) { n.Garble(path...) }
	remove := func(n *testNode, path Path) { n.Delete(path...) }
	put := func(value string) func(*testNode, Path) {
		return func(n *testNode, path Path) { n.Put([]byte(value), path...) }
	}
	patch := func(value any, keys ...string) func(*testNode, Path) {
		return func(n *testNode, path Path) { n.patch(path, value, keys...) }
	}
	version := Path{bucketMeta, keyVersion}
	for name, c := range map[string]struct {
		path    Path
		spoil   func(*testNode, Path)
		problem Problem
		effect  Effect
	}{
		"no version":        {version, remove, ProblemNoVersion, EffectWipe},
		"garbled version":   {version, garble, ProblemBadVersion, EffectExit},
		"node metadata":     {Path{bucketNodeMeta, "meta"}, garble, ProblemUndecodable, EffectExit},
		"check key":         {Path{bucketChecks, "nounderscore"}, put("\x80"), ProblemCheckKey, EffectPanic},
		"check result":      {Path{bucketChecks, "a_b"}, garble, ProblemUndecodable, EffectIgnored},
		"host volume":       {Path{bucketVolumes, "v"}, put("\x80"), ProblemNilCreateReq, EffectPanic},
		"identity":          {IdentityPath(), garble, ProblemUndecodable, EffectIgnored},
		"plain key":         {Path{bucketAllocs, "stray"}, garble, ProblemNotBucket, EffectIgnored},
		"no alloc":          {at(keyAlloc), remove, ProblemMissing, EffectSkip},
		"garbled alloc":     {at(keyAlloc), garble, ProblemUndecodable, EffectSkip},
		"empty alloc":       {at(keyAlloc), put(""), ProblemUndecodable, EffectSkip},
		"deep wrong type":   {at(keyAlloc), patch("high", "Alloc", "Job", "Update", "Canary"), ProblemUndecodable, EffectSkip},
		"nil alloc":         {at(keyAlloc), patch(nil, "Alloc"), ProblemNilAlloc, EffectPanic},
		"no job":            {at(keyAlloc), patch(nil, "Alloc", "Job"), ProblemNoJob, EffectPanic},
		"wrong ID":          {at(keyAlloc), patch("other", "Alloc", "ID"), ProblemWrongID, EffectSkip},
		"no group":          {at(keyAlloc), patch("other", "Alloc", "TaskGroup"), ProblemNoGroup, EffectSkip},
		"no resources":      {at(keyAlloc), patch(nil, "Alloc", "AllocatedResources", "Tasks"), ProblemNoResources, EffectSkip},
		"no task bucket":    {at(), func(n *testNode, _ Path) { n.Delete(at(task)...) }, ProblemNoTaskState, EffectSkip},
		"deploy status":     {at(keyDeploy), garble, ProblemUndecodable, EffectSkip},
		"network status":    {at(keyNetwork), garble, ProblemUndecodable, EffectSkip},
		"volumes":           {at(keyVolumes), garble, ProblemUndecodable, EffectSkip},
		"acknowledged":      {at(keyAcknowledged), garble, ProblemUndecodable, EffectIgnored},
		"task state":        {at(task, keyTaskState), patch("yesterday", "StartedAt"), ProblemUndecodable, EffectSkip},
		"local state":       {at(task, keyLocalState), garble, ProblemUndecodable, EffectSkip},
		"driver state":      {at(task, keyLocalState), patch("\xc1", "TaskHandle", "DriverState"), ProblemDriverState, EffectIgnored},
		"unknown is no bad": {at(keyAlloc), patch([]any{1.5}, "Alloc", "FromTheFuture"), "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			n := captured(t, newestRelease)
			c.spoil(n, c.path)
			var want []BadRecord
			if c.problem != "" {
				want = []BadRecord{{Path: c.path, Problem: c.problem, Effect: c.effect}}
			}
			state := n.read()
			equal(t, "bad records", state.BadRecords, want, cmpopts.IgnoreFields(BadRecord{}, "Detail"))
			equal(t, "allocations", allocIDs(state), allocIDs(base.read()))
			if slices.Equal(c.path, at(keyAlloc)) {
				equal(t, "handle", state.Alloc(c.path[1]).Tasks[0].Handle, base.alloc("bridge").Tasks[0].Handle)
			}
		})
	}
}

// boltFile makes a file of records given as "bucket/key=value".
func boltFile(t *testing.T, records ...string) string {
	path := filepath.Join(t.TempDir(), "state.db")
	db, err := bolt.Open(path, 0o600, &bolt.Options{NoSync: true})
	must(t, err)
	must(t, db.Close())
	for _, record := range records {
		key, value, _ := strings.Cut(record, "=")
		damage.Open(t, path).Put([]byte(value), strings.Split(key, "/")...)
	}
	return path
}

func TestOtherKindsOfFile(t *testing.T) {
	for want, records := range map[error][]string{
		ErrRaftDB:      {"logs/1=x", "conf/CurrentTerm=x"},
		ErrForeign:     {"meta/consistent_index=1", "key/a=b"},
		ErrNewerSchema: {"meta/version=4", "allocations/a/alloc=x"},
		ErrOldLayout:   {"allocations/a/alloc=x", "allocations/a/web/simple-all=x"},
	} {
		path := boltFile(t, records...)
		err := with(t, path, Exclusive, func(f *File) error { return f.Apply([]Edit{PutVersion(3)}) })
		if !errors.Is(err, want) || !strings.Contains(err.Error(), path) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestInferredSchema(t *testing.T) {
	registry := func(plugin msgpack.Object) string {
		return "dynamicplugins/registry_state=" + string(msgpack.Encode(msgpack.Object{"Plugins": msgpack.Object{"csi-node": msgpack.Object{"p": plugin}}}))
	}
	for _, c := range []struct {
		record string
		want   int
	}{
		{registry(msgpack.Object{"Name": "p"}), 2},
		{registry(msgpack.Object{}), 3},
		{"node/node_registration=\x80", 3},
		{"allocations/a/acknowledged_state=\x80", 3},
		{"allocations/a/deploy_status=\x80", 0},
	} {
		equal(t, c.record, readFile(t, boltFile(t, c.record)).InferredSchema, c.want)
	}
}

func TestABadRegistryStopsOnlyAnAgentThatMustUpgradeIt(t *testing.T) {
	for version, want := range map[string]Effect{"2": EffectExit, "3": EffectIgnored} {
		state := readFile(t, boltFile(t, "meta/version="+version, "dynamicplugins/registry_state=\xc1"))
		equal(t, "effect in schema "+version, state.BadRecords[0].Effect, want)
	}
}

func TestProgressReachesTheTotal(t *testing.T) {
	n := captured(t, "1.4.9")
	_, err := damage.Grow(n.path, n.Allocs["batch"], 300)
	must(t, err)
	var seen []int
	must(t, with(t, n.path, Shared, func(f *File) error {
		state, err := f.Read(ReadOptions{Progress: func(done, total int) { seen = append(seen, total-done) }})
		equal(t, "allocations", len(state.Allocs), 300)
		equal(t, "bad records", state.BadRecords, nil)
		return err
	}))
	if len(seen) < 2 || seen[len(seen)-1] != 0 {
		t.Errorf("allocations left at each call: %v", seen)
	}
}

func grownForBenchmark(b *testing.B) (n *testNode, ids []string) {
	n = captured(b, newestRelease)
	ids, err := damage.Grow(n.path, n.Allocs["batch"], 10000)
	must(b, err)
	info, err := os.Stat(n.path)
	must(b, err)
	b.SetBytes(info.Size())
	return n, ids
}

func BenchmarkRead10000(b *testing.B) {
	n, _ := grownForBenchmark(b)
	b.ReportAllocs()
	for b.Loop() {
		n.read()
	}
}
