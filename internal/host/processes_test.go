package host

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
)

type texts = map[string]string

func executorArgs(allocDir, id string) []string {
	return []string{"/usr/bin/nomad", "executor", `{"LogFile":"` + allocDir + "/" + id + `/web/executor.out","LogLevel":"debug"}`}
}

func TestIdentifyProcess(t *testing.T) {
	const ours = "ours"
	dir := "/data/alloc/" + idA
	cgroup := func(line string) fakeProc { return fakeProc{files: texts{"cgroup": "1:cpu:/\n" + line + "\n"}} }
	env := func(allocDir string) fakeProc {
		return fakeProc{env: []string{"NOMAD_TASK_NAME=web", "NOMAD_ALLOC_ID=" + idA, "NOMAD_ALLOC_DIR=" + allocDir}}
	}
	for name, test := range map[string]struct {
		proc fakeProc
		want Process // zero for none
	}{
		"cgroup v2":           {cgroup("0::/nomad.slice/share.slice/" + idA + ".web.scope"), Process{Task: "web", By: ByCgroup, Strong: true}},
		"cgroup v1":           {cgroup("6:freezer:/nomad/" + idA + ".we.b"), Process{Task: "we.b", By: ByCgroup, Strong: true}},
		"old cpuset":          {cgroup("3:cpuset:/nomad/reserved/" + idA + "-web"), Process{Task: "web", By: ByCgroup, Strong: true}},
		"old random cgroup":   {proc: cgroup("6:freezer:/nomad/" + idA)},
		"pod's cgroup":        {proc: cgroup("0::/kubepods/pod" + idA + "/" + podmanID)},
		"unknown cgroup tree": {cgroup("0::/batch.slice/" + idA + ".web.scope"), Process{Task: "web", By: ByCgroup}},
		"environment":         {env(dir + "/alloc"), Process{Task: "web", By: ByEnvironment, Strong: true, AllocDir: ours}},
		"through a symlink":   {env("/link/alloc/" + idA + "/alloc"), Process{Task: "web", By: ByEnvironment, Strong: true, AllocDir: ours}},
		"isolated":            {env("/alloc"), Process{Task: "web", By: ByEnvironment, Strong: true}},
		"another client":      {env("/other/" + idA + "/alloc"), Process{Task: "web", By: ByEnvironment, Strong: true, AllocDir: "/other"}},
		"operator's variable": {fakeProc{env: []string{"NOMAD_ALLOC_ID=" + idA}}, Process{By: ByEnvironment}},
		"executor":            {fakeProc{args: executorArgs("/data/alloc", idA)}, Process{Task: "web", Role: RoleExecutor, By: ByCommand, Strong: true, AllocDir: ours}},
		"log shipper": {
			fakeProc{args: []string{"nomad", "logmon"}, links: texts{"fd/9": dir + "/alloc/logs/web.stdout.0 (deleted)"}},
			Process{Task: "web", Role: RoleLogShipper, By: ByCommand, Strong: true, AllocDir: ours},
		},
		"docker logger": {
			fakeProc{args: []string{"nomad", "docker_logger"}, links: texts{"fd/9": dir + "/alloc/logs/.web.stderr.fifo"}},
			Process{Task: "web", Role: RoleDockerLogger, By: ByCommand, Strong: true, AllocDir: ours},
		},
		"log reader":   {proc: fakeProc{args: []string{"tail", "logmon"}, links: texts{"fd/9": dir + "/alloc/logs/web.stdout.0"}}},
		"shell":        {fakeProc{comm: "a) (b", links: texts{"cwd": dir + "/web/local"}}, Process{Task: "web", By: ByCwd, AllocDir: ours}},
		"chroot":       {fakeProc{links: texts{"root": dir + "/web"}}, Process{Task: "web", By: ByRoot, AllocDir: ours}},
		"stdout":       {fakeProc{links: texts{"fd/1": dir + "/alloc/logs/.web.stdout.fifo"}}, Process{By: ByOpenFile, AllocDir: ours}},
		"alloc mounts": {fakeProc{links: texts{"cwd": "/alloc_mounts/" + idA + "-web"}}, Process{Task: "web", By: ByCwd, AllocDir: ours}},
		"zombie":       {proc: fakeProc{state: "Z", env: env("/alloc").env}},
		"first thread exited": {
			fakeProc{state: "Z", threads: 2, files: texts{"task/50/x": "", "task/51/cgroup": "0::/nomad.slice/" + idA + ".web.scope\n"}},
			Process{Task: "web", By: ByCgroup, Strong: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := fakeHost(t)
			mkdir(t, h.AllocDir)
			symlink(t, "data", h.Root+"/link")
			test.proc.pid = 50
			test.proc.create(t, h)
			var want []Process
			if p := test.want; p != (Process{}) {
				p.PID, p.StartTicks, p.AllocID, p.Comm = 50, 50, idA, test.proc.comm
				if p.Role == "" {
					p.Role = RoleTask
				}
				if p.AllocDir == ours {
					p.AllocDir = h.AllocDir
				} else if p.AllocDir != "" {
					p.AllocDir = h.Root + p.AllocDir
				}
				want = append(want, p)
			}
			facts := h.Observe(t.Context(), nil)
			equal(t, facts.Sources.Processes, Source{Status: OK})
			equal(t, facts.Processes, want)
		})
	}
}

func TestDescentFollowsOnlyStrongTies(t *testing.T) {
	h := fakeHost(t)
	for _, p := range []fakeProc{
		{pid: 1},
		{pid: 5, parent: 10}, // older than the present holder of its parent's PID
		{pid: 10, parent: 1, session: 10, args: executorArgs("/data/alloc", idA)},
		{pid: 11, parent: 10, session: 11},
		{pid: 12, parent: 11, session: 12},
		{pid: 13, parent: 1, session: 10},
		{pid: 20, parent: 1, session: 20, links: texts{"cwd": "/data/alloc/" + idA}},
		{pid: 21, parent: 20, session: 20},
	} {
		p.create(t, h)
	}
	got := map[int]Clue{}
	for _, p := range h.Observe(t.Context(), nil).Processes {
		got[p.PID] = p.By
		equal(t, p.Role == RoleExecutor, p.PID == 10)
	}
	equal(t, got, map[int]Clue{10: ByCommand, 11: ByDescent, 12: ByDescent, 13: ByDescent, 20: ByCwd})
}

func TestContainerProcesses(t *testing.T) {
	table := processTable{byPID: map[int]*proc{}, procs: []*proc{
		{pid: 5, runtime: true},
		{pid: 6, parent: 5},
		{pid: 7, cgroups: "0::/system.slice/docker-" + podmanID + ".scope\n", role: RoleTask},
		{pid: 8}, // only shares a number with a container's PID
	}}
	for _, p := range table.procs {
		table.byPID[p.pid] = p
	}
	equal(t, table.identify([]Container{
		{ID: "one", Name: pausePrefix + idA, AllocID: idA, Pause: true, Running: true, PID: 6},
		{ID: podmanID, Name: "web-" + idB, AllocID: idB, Task: "web", Running: true, PID: 8},
	}, nil), []Process{
		{PID: 6, AllocID: idA, Role: RolePause, By: ByContainer, Strong: true},
		{PID: 7, AllocID: idB, Task: "web", Role: RoleTask, By: ByContainer, Strong: true},
	})
}

func TestContainerFromACommittedImageIsNoTask(t *testing.T) {
	for allocDir, strong := range map[string]bool{"": false, "/data/alloc": true} {
		p := &proc{pid: 7, role: RoleTask, cgroups: "0::/docker/one", ties: []tie{{allocID: idA, by: ByEnvironment, strong: true}}}
		table := processTable{procs: []*proc{p}}
		found := table.identify([]Container{{ID: "one", Name: "mine", AllocID: idA, Running: true, AllocDir: allocDir}}, nil)
		equal(t, len(found), 1)
		equal(t, found[0].Strong, strong)
	}
}

func TestStoredPIDs(t *testing.T) {
	h := fakeHost(t)
	logmon := []string{"nomad", "logmon"}
	sockets := texts{"net/unix": "Num RefCount Protocol Flags Type St Inode Path\n0000: 00000002 00000000 00010000 0001 01 777 /tmp/plugin 1\n"}
	for _, p := range []fakeProc{
		{pid: 10, args: executorArgs("/data/alloc", idA)},
		{pid: 11, args: executorArgs("/data/alloc", idB)},
		{pid: 12, comm: "sshd"},
		{pid: 13, state: "Z"},
		{pid: 15, args: logmon, files: sockets, links: texts{"fd/3": "socket:[777]"}},
		{pid: 16, args: logmon, files: sockets, links: texts{"fd/3": "socket:[778]"}},
		{pid: 17, args: logmon},
	} {
		p.create(t, h)
	}
	want := map[int]PIDState{10: PIDExpected, 11: PIDOther, 12: PIDOther, 13: PIDGone, 14: PIDGone, 15: PIDExpected, 16: PIDOther, 17: PIDUnknown}
	hint := Hint{AllocID: idA}
	for pid := range want {
		stored := ProcessHint{Role: RoleLogShipper, PID: pid}
		if pid != 17 {
			stored.Socket = "/tmp/plugin 1"
		}
		hint.Processes = append(hint.Processes, stored)
	}
	got := map[int]PIDState{}
	for _, s := range h.Observe(t.Context(), []Hint{hint}).StoredPIDs {
		got[s.PID] = s.State
		equal(t, s.Comm == "sshd", s.PID == 12)
	}
	equal(t, got, want)
}

func TestUnreadableProcessFailsTheSource(t *testing.T) {
	h := fakeHost(t)
	fakeProc{pid: 10}.create(t, h)
	fakeProc{pid: 11, args: executorArgs("/data/alloc", idA)}.create(t, h)
	must(t, os.Remove(h.Root+"/proc/10/environ"))
	mkdir(t, h.Root+"/proc/10/environ", h.Root+"/proc/12") // 12 exits during the scan
	facts := h.Observe(t.Context(), []Hint{{AllocID: idA, Processes: []ProcessHint{{PID: 10}}}})
	equal(t, facts.Sources.Processes.Status, Failed)
	equal(t, len(facts.Processes), 1)
	equal(t, facts.StoredPIDs[0].State, PIDUnknown)

	must(t, os.RemoveAll(h.Root+"/proc/10"))
	equal(t, h.Observe(t.Context(), nil).Sources.Processes.Status, OK)
}

func TestAgentsAndRuntime(t *testing.T) {
	h := fakeHost(t)
	for _, p := range []fakeProc{
		{
			pid: 10, args: []string{"/usr/bin/nomad", "agent", "-client", "-config", "conf", "--config=/etc/n.d", "-data-dir=/data", "-consul-token=hunter2"},
			env:   []string{"TOKEN=hunter2", "NOMAD_ALLOC_ID=" + idA},
			links: texts{"cwd": "/srv", "fd/7": "/data/client/state.db"},
		},
		{pid: 11, args: []string{"consul", "agent"}},
		{pid: 12, args: []string{"nomad", "status"}},
		{pid: 13, args: []string{"renamed", "agent"}, links: texts{"fd/7": "/two/client/state.db"}},
		{pid: 14, comm: "containerd-shim", args: []string{"containerd-shim-runc-v2", "-namespace", "k8s.io"}},
	} {
		p.create(t, h)
	}
	want := []Agent{
		{PID: 10, StateDB: h.StateDir + "/state.db", Configs: []string{h.Root + "/srv/conf", h.Root + "/etc/n.d"}, DataDir: h.Root + "/data"},
		{PID: 13, StateDB: h.Root + "/two/client/state.db"},
	}
	agents, err := h.Agents()
	must(t, err)
	equal(t, agents, want)

	facts := h.Observe(t.Context(), nil)
	equal(t, facts.Agents, want)
	equal(t, facts.ContainerRuntime, false)
	text, err := json.Marshal(facts)
	must(t, err)
	equal(t, strings.Contains(string(text), "hunter2"), false)

	fakeProc{pid: 15, comm: "containerd-shim", args: []string{"containerd-shim-runc-v2", "-namespace", "moby"}}.create(t, h)
	equal(t, h.Observe(t.Context(), nil).ContainerRuntime, true)
}

func TestDaemonIsFoundInItsExecutorsRandomCgroup(t *testing.T) {
	h := fakeHost(t)
	group := func(name string) texts {
		return texts{"cgroup": "6:freezer:/nomad/" + name + "\n3:cpuset:/nomad/shared\n"}
	}
	fakeProc{pid: 10, args: executorArgs("/data/alloc", idA), files: group(idB)}.create(t, h)
	fakeProc{pid: 11, files: group(idB)}.create(t, h)
	fakeProc{pid: 12, files: group("cccccccc" + idB[8:])}.create(t, h)
	equal(t, h.Observe(t.Context(), nil).Processes[1:], []Process{
		{PID: 11, StartTicks: 11, AllocID: idA, Task: "web", Role: RoleTask, By: ByCgroup, Strong: true, AllocDir: h.AllocDir},
	})
}
