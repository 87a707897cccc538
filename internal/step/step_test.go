package step

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/host"
	"github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/node"
)

const id = "aaaaaaaa-0000-4000-8000-000000000000"

// stage is a machine in a temporary folder. Its files are real. Whatever else a
// step does is noted in done, and taken out again by its revert.
type stage struct {
	*host.Host
	done []string
}

func (s *stage) did(what string) error {
	s.done = append(s.done, what)
	return nil
}

func (s *stage) ResumeProcess(context.Context, node.Process) error         { return s.did("signal") }
func (s *stage) StopProcess(context.Context, node.Process) error           { return s.did("signal") }
func (s *stage) StopTasks(context.Context, string, []node.Container) error { return s.did("tasks") }
func (s *stage) EndStrays(context.Context, string, []node.Process) error   { return s.did("signal") }
func (s *stage) RemoveContainer(context.Context, node.Container, bool) error {
	return s.did("container")
}
func (s *stage) DeleteService(context.Context, node.Registration) error  { return s.did("service") }
func (s *stage) EvaluateJob(context.Context, string, string, bool) error { return s.did("evaluation") }
func (s *stage) CollectGarbage(context.Context) error                    { return s.did("collection") }
func (s *stage) AwaitRetired(context.Context, string) error              { return nil }
func (s *stage) Deregister(context.Context, string) error                { return s.did("consul") }
func (s *stage) LogOut(context.Context, boltstate.ConsulToken) error     { return s.did("logout") }
func (s *stage) BackUp(bool) error                                       { return nil }
func (s *stage) Commit([]boltstate.Edit) error                           { return s.did("state.db") }
func (s *stage) Rebuild([]string) error                                  { return s.did("state.db") }
func (s *stage) Aside(path string) string {
	return filepath.Join(s.Root, "run/dirs", filepath.Base(path))
}

func (s *stage) UnmountTaskDir(_ node.TaskDir, folders ...string) error {
	s.done = slices.DeleteFunc(s.done, func(what string) bool { return slices.Contains(folders, what) })
	return nil
}

func (s *stage) MountShared(node.TaskDir) error       { return s.did("alloc") }
func (s *stage) MountSecrets(node.SecretsMount) error { return s.did("secrets") }

func (s *stage) MakeEligible(context.Context, string, time.Time) error { return s.did("eligible") }

func (s *stage) MakeIneligible(context.Context, string) error {
	s.done = slices.DeleteFunc(s.done, func(what string) bool { return what == "eligible" })
	return nil
}

func (s *stage) RestoreRules(context.Context, node.RuleGroup) error {
	s.done = slices.DeleteFunc(s.done, func(what string) bool { return what == "rules" })
	return nil
}

// state leaves out the run's own folder, and host-local's lock.
func (s *stage) state(t *testing.T) map[string]string {
	state := map[string]string{}
	for _, what := range s.done {
		state[what] = "done"
	}
	err := filepath.WalkDir(s.Root, func(path string, entry fs.DirEntry, err error) error {
		if path == filepath.Join(s.Root, "run") {
			return fs.SkipDir
		}
		if content, _ := os.ReadFile(path); entry.Name() != "lock" {
			state[path] = string(content)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return state
}

// samples lays out a machine, and returns a step of every kind that applies to it.
func samples(t *testing.T, root string) List {
	at := func(path string) string { return filepath.Join(root, path) }
	for path, content := range map[string]string{
		"cni/10.0.0.2": id, "results/nomad-" + id + "-eth0": "{}", "alloc/" + id + "/log": "text",
		"netns/" + id: "", "csi/" + id + "/": "", "etc/servers.hcl": "old",
	} {
		err := os.MkdirAll(at(filepath.Dir(path)), 0o755)
		if path[len(path)-1] != '/' {
			err = errors.Join(err, os.WriteFile(at(path), []byte(content), 0o644))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	address := func(ip string) node.Reservation {
		return node.Reservation{Network: "nomad", Dir: at("cni"), IP: netip.MustParseAddr(ip), Owner: id}
	}
	subject := Subject{AllocID: id, Namespace: "default", JobID: "web"}
	return List{
		ResumeProcess{Process: node.Process{PID: 7, AllocID: id}},
		StopProcess{Process: node.Process{PID: 7, AllocID: id}, Stray: true},
		StopTasks{AllocID: id},
		EndStrays{AllocID: id, Task: "t", Roots: []node.Process{{PID: 7, AllocID: id}}},
		RemoveContainer{Container: node.Container{ID: "c", AllocID: id}, Stop: true},
		RemoveNamespace{Namespace: node.Namespace{AllocID: id, Path: at("netns/" + id)}},
		RemoveRules{Rules: node.RuleGroup{Owner: id, Rules: []node.Rule{{Spec: "-j ACCEPT"}}}},
		RemoveResult{Result: node.CachedResult{Path: at("results/nomad-" + id + "-eth0"), Network: "nomad", Owner: id}},
		Release{Reservation: address("10.0.0.2")},
		Reserve{Reservation: address("10.0.0.3")},
		Reconnect{Network: reconnection(root)},
		WriteResult{Recipe: node.ResultRecipe{Owner: id, Path: at("results/other-" + id + "-eth0")}},
		WriteResult{Recipe: node.ResultRecipe{Owner: id, Path: at("results/nomad-" + id + "-eth0")}, Replaces: true},
		SetAside{Dir: node.Directory{Kind: node.DirAlloc, AllocID: id, Path: at("alloc/" + id)}},
		RemoveEmpty{Dir: node.Directory{Kind: node.DirCSI, AllocID: id, Path: at("csi/" + id)}},
		MountShared{Dir: node.TaskDir{AllocID: id, Task: "t", Path: at("alloc/" + id + "/t"), Chroot: true}},
		MountSecrets{Mount: node.SecretsMount{Dir: node.TaskDir{AllocID: id, Task: "t", Secrets: node.DiskSecrets{Files: 1}}, SizeMB: 2}},
		MakeAllocDir{AllocID: id, Path: at("alloc/new")},
		RemoveCgroups{Groups: []node.Cgroup{{AllocID: id, Path: at("csi/" + id)}}},
		Edit{Edit: boltstate.Delete(boltstate.Path{"nodemeta", "\xff"}), Risks: Reruns},
		Rebuild{Damaged: true, Lossy: true, Keep: []string{id}},
		WriteConfig{Path: at("etc/servers.hcl"), Content: []byte("new"), NamesServers: true},
		WriteConfig{Path: at("etc/other.hcl"), Content: []byte("new")},
		RemoveConfig{Path: at("etc/servers.hcl")},
		DeleteService{Registration: node.Registration{ID: "r", AllocID: id}},
		Deregister{ServiceID: "s", AllocID: id},
		LogOut{AllocID: id, Tokens: []boltstate.ConsulToken{{Cluster: "default", SecretID: "s"}}},
		Evaluate{Subject: subject, Force: true},
		Retire{Subject: subject, Collect: true},
		MakeEligible{NodeID: id},
	}
}

func TestTheRetiredStepsOfVersion2StillRevert(t *testing.T) {
	for stored, kept := range map[string]bool{
		`{"kind":"search-chroot","what":"w","step":{"dir":{"task":"t","chroot":true}}}`:                  false,
		`{"kind":"ready-task-dir","what":"w","step":{"dir":{"task":"t","changed":["local"]}}}`:           false,
		`{"kind":"ready-task-dir","what":"w","step":{"dir":{"task":"t","secrets":{"files":2,"own":1}}}}`: true,
	} {
		var entry Entry
		if err := json.Unmarshal([]byte(stored), &entry); err != nil {
			t.Fatal(err)
		}
		_, isKept := errors.AsType[Kept](entry.Step.Revert(t.Context(), nil))
		if again, err := json.Marshal(entry); isKept != kept || err != nil || string(again) != stored {
			t.Errorf("%s: kept is %t, and it is stored again as %s (%v)", stored, isKept, again, err)
		}
	}
}

func TestEveryKindHasASample(t *testing.T) {
	have := samples(t, t.TempDir())
	for typ := range kindsByType {
		if _, retired := typ.FieldByName("past"); !retired && !slices.ContainsFunc(have, func(s Step) bool { return reflect.TypeOf(s) == typ }) {
			t.Errorf("add a %s to samples", typ)
		}
	}
}

// Each step is reverted as undo does it: from its journal entry, and not from the value that was applied.
func TestEveryStepRevertsOrSaysThatItCannot(t *testing.T) {
	for i, sample := range samples(t, t.TempDir()) {
		t.Run(kindOf(sample).name, func(t *testing.T) {
			machine := &stage{Host: &host.Host{Host: *hosttest.FakeHost(t)}}
			env := &Env{Host: machine, Nomad: machine, Consul: machine, Run: machine, Untouched: true, MayReplace: func([]byte) bool { return true }}
			s, before := samples(t, machine.Root)[i], machine.state(t)
			if p, ok := s.(Preparer); ok {
				var err error
				if s, err = p.Prepare(env); err != nil || !cmp.Equal(before, machine.state(t)) {
					t.Fatalf("preparing failed, or changed the machine: %v", err)
				}
			}
			var read Entry
			stored, err := json.Marshal(Entry{What: s.String(), Step: s})
			if err := errors.Join(err, json.Unmarshal(stored, &read)); err != nil || Key(read.Step) != Key(s) || read.Step.String() != s.String() {
				t.Fatalf("%s came back as %+v (%v)", stored, read, err)
			}
			if err := s.Apply(t.Context(), env); err != nil || cmp.Equal(before, machine.state(t)) {
				t.Fatalf("applying failed, or did not change what it should: %v", err)
			}

			applied := machine.state(t)
			foreseen := read.Step.Reversal(env)
			if !cmp.Equal(applied, machine.state(t)) {
				t.Fatal("describing the revert changed the machine")
			}
			err = read.Step.Revert(t.Context(), env)
			if _, kept := errors.AsType[Kept](err); kept != (foreseen.Refusal != nil) {
				t.Fatalf("the revert gave %v, but %v was foreseen", err, foreseen.Refusal)
			} else if kept {
				return
			}
			if foreseen.Verb.Past == "" || foreseen.Object == "" {
				t.Errorf("the revert is not described: %+v", foreseen)
			}
			if ChangesStateDB(s) {
				machine.done = nil // The run's backup puts that back.
			}
			if diff := cmp.Diff(before, machine.state(t)); err != nil || diff != "" {
				t.Fatalf("reverting: %v\n%s", err, diff)
			}
			if err := read.Step.Revert(t.Context(), env); err != nil || !cmp.Equal(before, machine.state(t)) {
				t.Fatalf("a second revert failed, or changed the machine: %v", err)
			}
		})
	}
}

func TestEveryChangeOfVersion1BecomesAStep(t *testing.T) {
	for stored, want := range map[string]Step{
		`{"kind":"final"}`:                               finalV1{},
		`{"kind":"file","file":{"path":"/r"}}`:           RemoveResult{},
		`{"kind":"released","file":{"path":"/r"}}`:       Release{},
		`{"kind":"reserved","reservation":{"dir":"/r"}}`: Reserve{},
		`{"kind":"rules","rules":{"owner":"/r"}}`:        RemoveRules{},
		`{"kind":"dir","dir":{},"path":"/r"}`:            SetAside{},
		`{"kind":"written","path":"/r"}`:                 WriteConfig{},
		`{"kind":"records","records":[["/r"]]}`:          Edit{},
		`{"kind":"rebuilt"}`:                             Rebuild{},
		`{"kind":"compacted"}`:                           Rebuild{},
		`{"kind":"dir"}`:                                 nil,
		`{"kind":"other"}`:                               nil,
	} {
		var change ChangeV1
		if err := json.Unmarshal([]byte(stored), &change); err != nil {
			t.Fatal(err)
		}
		entry, ok := change.Entry()
		if ok != (want != nil) || reflect.TypeOf(entry.Step) != reflect.TypeOf(want) {
			t.Errorf("%s became %#v", stored, entry.Step)
		} else if ok && strings.Contains(stored, "/r") != strings.Contains(Key(entry.Step), "/r") {
			t.Errorf("%s lost a part: %s", stored, Key(entry.Step))
		}
	}
}
