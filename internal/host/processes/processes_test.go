package processes

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

type texts = map[string]string

func executorArgs(allocDir, id string) []string {
	return []string{"/usr/bin/nomad", "executor", `{"LogFile":"` + allocDir + "/" + id + `/web/executor.out","LogLevel":"debug"}`}
}

func TestIdentifyProcess(t *testing.T) {
	const ours = "ours"
	dir := "/data/alloc/" + IDA
	cgroup := func(line string) fakeProc { return fakeProc{files: texts{"cgroup": "1:cpu:/\n" + line + "\n"}} }
	env := func(allocDir string) fakeProc {
		return fakeProc{env: []string{"NOMAD_TASK_NAME=web", "NOMAD_ALLOC_ID=" + IDA, "NOMAD_ALLOC_DIR=" + allocDir}}
	}
	for name, test := range map[string]struct {
		proc fakeProc
		want node.Process // zero for none
	}{
		"cgroup v2":              {cgroup("0::/nomad.slice/share.slice/" + IDA + ".web.scope"), node.Process{Task: "web", By: node.ByCgroup, Strong: true}},
		"cgroup v1":              {cgroup("6:freezer:/nomad/" + IDA + ".we.b"), node.Process{Task: "we.b", By: node.ByCgroup, Strong: true}},
		"v1, named like a scope": {cgroup("6:freezer:/nomad/" + IDA + ".web.scope"), node.Process{Task: "web.scope", By: node.ByCgroup, Strong: true}},
		"old cpuset":             {cgroup("3:cpuset:/nomad/reserved/" + IDA + "-web"), node.Process{Task: "web", By: node.ByCgroup, Strong: true}},
		"old random cgroup":      {proc: cgroup("6:freezer:/nomad/" + IDA)},
		"pod's cgroup":           {proc: cgroup("0::/kubepods/pod" + IDA + "/" + PodmanID)},
		"unknown cgroup tree":    {cgroup("0::/batch.slice/" + IDA + ".web.scope"), node.Process{Task: "web", By: node.ByCgroup}},
		"environment":            {env(dir + "/alloc"), node.Process{Task: "web", By: node.ByEnvironment, Strong: true, AllocDir: ours}},
		"through a symlink":      {env("/link/alloc/" + IDA + "/alloc"), node.Process{Task: "web", By: node.ByEnvironment, Strong: true, AllocDir: ours}},
		"isolated":               {env("/alloc"), node.Process{Task: "web", By: node.ByEnvironment, Strong: true}},
		"another client":         {env("/other/" + IDA + "/alloc"), node.Process{Task: "web", By: node.ByEnvironment, Strong: true, AllocDir: "/other"}},
		"operator's variable":    {fakeProc{env: []string{"NOMAD_ALLOC_ID=" + IDA}}, node.Process{By: node.ByEnvironment}},
		"executor":               {fakeProc{args: executorArgs("/data/alloc", IDA)}, node.Process{Task: "web", Role: node.RoleExecutor, By: node.ByCommand, Strong: true, AllocDir: ours}},
		"log shipper": {
			fakeProc{args: []string{"nomad", "logmon"}, links: texts{"fd/9": dir + "/alloc/logs/web.stdout.0 (deleted)"}},
			node.Process{Task: "web", Role: node.RoleLogShipper, By: node.ByCommand, Strong: true, AllocDir: ours, Logs: node.LogFaults{Unread: true, FileGone: true}},
		},
		"docker logger": {
			fakeProc{args: []string{"nomad", "docker_logger"}, links: texts{"fd/9": dir + "/alloc/logs/.web.stderr.fifo"}},
			node.Process{Task: "web", Role: node.RoleDockerLogger, By: node.ByCommand, Strong: true, AllocDir: ours, Logs: node.LogFaults{Detached: true}},
		},
		"log reader":   {proc: fakeProc{args: []string{"tail", "logmon"}, links: texts{"fd/9": dir + "/alloc/logs/web.stdout.0"}}},
		"shell":        {fakeProc{comm: "a) (b", links: texts{"cwd": dir + "/web/local"}}, node.Process{Task: "web", By: node.ByCwd, AllocDir: ours}},
		"chroot":       {fakeProc{links: texts{"root": dir + "/web"}}, node.Process{Task: "web", By: node.ByRoot, AllocDir: ours}},
		"stdout":       {fakeProc{links: texts{"fd/1": dir + "/alloc/logs/.web.stdout.fifo"}}, node.Process{By: node.ByOpenFile, AllocDir: ours}},
		"alloc mounts": {fakeProc{links: texts{"cwd": "/alloc_mounts/" + IDA + "-web"}}, node.Process{Task: "web", By: node.ByCwd, AllocDir: ours}},
		"zombie":       {proc: fakeProc{state: "Z", env: env("/alloc").env}},
		"first thread exited": {
			fakeProc{state: "Z", threads: 2, files: texts{"task/50/x": "", "task/51/cgroup": "0::/nomad.slice/" + IDA + ".web.scope\n"}},
			node.Process{Task: "web", By: node.ByCgroup, Strong: true},
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := FakeHost(t)
			Mkdir(t, h.AllocDir)
			Symlink(t, "data", h.Root+"/link")
			test.proc.pid = 50
			test.proc.create(t, h)
			var want []node.Process
			if p := test.want; p != (node.Process{}) {
				p.PID, p.StartTicks, p.AllocID, p.Comm = 50, 50, IDA, test.proc.comm
				if p.Role == "" {
					p.Role = node.RoleTask
				}
				if p.AllocDir == ours {
					p.AllocDir = h.AllocDir
				} else if p.AllocDir != "" {
					p.AllocDir = h.Root + p.AllocDir
				}
				want = append(want, p)
			}
			facts := observe(t, h)
			Equal(t, facts.Sources.Processes, node.Reading{Status: node.ReadOK})
			Equal(t, facts.Processes, want)
		})
	}
}

func TestDescentFollowsOnlyStrongTies(t *testing.T) {
	h := FakeHost(t)
	for _, p := range []fakeProc{
		{pid: 1},
		{pid: 5, parent: 10}, // older than the present holder of its parent's PID
		{pid: 10, parent: 1, session: 10, args: executorArgs("/data/alloc", IDA)},
		{pid: 11, parent: 10, session: 11},
		{pid: 12, parent: 11, session: 12},
		{pid: 13, parent: 1, session: 10},
		{pid: 20, parent: 1, session: 20, links: texts{"cwd": "/data/alloc/" + IDA}},
		{pid: 21, parent: 20, session: 20},
	} {
		p.create(t, h)
	}
	got := map[int]node.Clue{}
	for _, p := range observe(t, h).Processes {
		got[p.PID] = p.By
		Equal(t, p.Role == node.RoleExecutor, p.PID == 10)
	}
	Equal(t, got, map[int]node.Clue{10: node.ByCommand, 11: node.ByDescent, 12: node.ByDescent, 13: node.ByDescent, 20: node.ByCwd})
}

func TestContainerProcesses(t *testing.T) {
	table := Table{byPID: map[int]*proc{}, procs: []*proc{
		{pid: 5, runtime: true},
		{pid: 6, parent: 5},
		{pid: 7, cgroups: "0::/system.slice/docker-" + PodmanID + ".scope\n", role: node.RoleTask},
		{pid: 8}, // only shares a number with a container's PID
		// A real task has Nomad's variables too, and must still be stopped through its engine.
		{pid: 9, cgroups: "0::/docker/" + PodmanID + "\n", role: node.RoleTask, ties: []tie{{allocID: IDB, task: "web", by: node.ByEnvironment, strong: true}}},
	}}
	for _, p := range table.procs {
		table.byPID[p.pid] = p
	}
	Equal(t, table.identify([]node.Container{
		{ID: "one", Name: "nomad_init_" + IDA, AllocID: IDA, Pause: true, Running: true, PID: 6},
		{ID: PodmanID, Name: "web-" + IDB, AllocID: IDB, Task: "web", Running: true, PID: 8},
	}, nil), []node.Process{
		{PID: 6, AllocID: IDA, Role: node.RolePause, By: node.ByContainer, Strong: true},
		{PID: 7, AllocID: IDB, Task: "web", Role: node.RoleTask, By: node.ByContainer, Strong: true},
		{PID: 9, AllocID: IDB, Task: "web", Role: node.RoleTask, By: node.ByContainer, Strong: true},
	})
}

func TestContainerFromACommittedImageIsNoTask(t *testing.T) {
	for allocDir, strong := range map[string]bool{"": false, "/data/alloc": true} {
		p := &proc{pid: 7, role: node.RoleTask, cgroups: "0::/docker/one", ties: []tie{{allocID: IDA, by: node.ByEnvironment, strong: true}}}
		table := Table{procs: []*proc{p}}
		found := table.identify([]node.Container{{ID: "one", Name: "mine", AllocID: IDA, Running: true, AllocDir: allocDir}}, nil)
		Equal(t, len(found), 1)
		Equal(t, found[0].Strong, strong)
	}
}

func TestStoredPIDs(t *testing.T) {
	h := FakeHost(t)
	logmon := []string{"nomad", "logmon"}
	sockets := texts{"net/unix": "Num RefCount Protocol Flags Type St Inode Path\n0000: 00000002 00000000 00010000 0001 01 777 /tmp/plugin 1\n"}
	for _, p := range []fakeProc{
		{pid: 10, args: executorArgs("/data/alloc", IDA)},
		{pid: 11, args: executorArgs("/data/alloc", IDB)},
		{pid: 12, comm: "sshd"},
		{pid: 13, state: "Z"},
		{pid: 15, args: logmon, files: sockets, links: texts{"fd/3": "socket:[777]"}},
		{pid: 16, args: logmon, files: sockets, links: texts{"fd/3": "socket:[778]"}},
		{pid: 17, args: logmon},
	} {
		p.create(t, h)
	}
	want := map[int]node.PIDState{10: node.PIDExpected, 11: node.PIDOther, 12: node.PIDOther, 13: node.PIDGone, 14: node.PIDGone, 15: node.PIDExpected, 16: node.PIDOther, 17: node.PIDUnknown}
	hint := machine.Hint{AllocID: IDA}
	for pid := range want {
		stored := machine.ProcessHint{Role: node.RoleLogShipper, PID: pid}
		if pid != 17 {
			stored.Socket = "/tmp/plugin 1"
		}
		hint.Processes = append(hint.Processes, stored)
	}
	got := map[int]node.PIDState{}
	for _, s := range observe(t, h, hint).StoredPIDs {
		got[s.PID] = s.State
		Equal(t, s.Comm == "sshd", s.PID == 12)
	}
	Equal(t, got, want)
}

func TestUnreadableProcessFailsTheSource(t *testing.T) {
	h := FakeHost(t)
	fakeProc{pid: 10}.create(t, h)
	fakeProc{pid: 11, args: executorArgs("/data/alloc", IDA)}.create(t, h)
	Must(t, os.Remove(h.Root+"/proc/10/environ"))
	Mkdir(t, h.Root+"/proc/10/environ", h.Root+"/proc/12") // 12 exits during the scan
	facts := observe(t, h, machine.Hint{AllocID: IDA, Processes: []machine.ProcessHint{{PID: 10}}})
	Equal(t, facts.Sources.Processes.Status, node.ReadFailed)
	Equal(t, len(facts.Processes), 1)
	Equal(t, facts.StoredPIDs[0].State, node.PIDUnknown)

	Must(t, os.RemoveAll(h.Root+"/proc/10"))
	Equal(t, observe(t, h).Sources.Processes.Status, node.ReadOK)
}

func TestAgentsAndRuntime(t *testing.T) {
	h := FakeHost(t)
	for _, p := range []fakeProc{
		{
			pid: 10, args: []string{"/usr/bin/nomad", "agent", "-client", "-config", "conf", "--config=/etc/n.d", "-data-dir=/data", "-consul-token=hunter2"},
			env:   []string{"TOKEN=hunter2", "NOMAD_ALLOC_ID=" + IDA},
			links: texts{"cwd": "/srv", "fd/7": "/data/client/state.db"},
		},
		{pid: 11, args: []string{"consul", "agent"}},
		{pid: 12, args: []string{"nomad", "status"}},
		{pid: 13, args: []string{"renamed", "agent"}, links: texts{"fd/7": "/two/client/state.db"}},
		{pid: 14, comm: "containerd-shim", args: []string{"containerd-shim-runc-v2", "-namespace", "k8s.io"}},
	} {
		p.create(t, h)
	}
	want := []node.Agent{
		{PID: 10, StateDB: h.StateDir + "/state.db", Configs: []string{h.Root + "/srv/conf", h.Root + "/etc/n.d"}, DataDir: h.Root + "/data"},
		{PID: 13, StateDB: h.Root + "/two/client/state.db"},
	}
	agents, err := Agents(h)
	Must(t, err)
	Equal(t, len(agents), len(want))
	Equal(t, []node.Agent{agents[0].Agent, agents[1].Agent}, want)

	facts := observe(t, h)
	Equal(t, facts.Agents, want)
	Equal(t, facts.ContainerRuntime, false)
	text, err := json.Marshal(facts)
	Must(t, err)
	Equal(t, strings.Contains(string(text), "hunter2"), false)

	fakeProc{pid: 15, comm: "containerd-shim", args: []string{"containerd-shim-runc-v2", "-namespace", "moby"}}.create(t, h)
	Equal(t, observe(t, h).ContainerRuntime, true)
}

func TestShimsShowWhichContainersRun(t *testing.T) {
	h, id := FakeHost(t), strings.Repeat("c", 64)
	fakeProc{pid: 10, comm: "dockerd"}.create(t, h)
	fakeProc{pid: 11, comm: "containerd-shim", args: []string{"containerd-shim-runc-v2", "-namespace", "moby", "-id", id}}.create(t, h)
	facts := observe(t, h)
	Equal(t, facts.Shimmed, []string{id})
	Equal(t, facts.ShimsKnown, true)

	fakeProc{pid: 12, comm: "containerd-shim", args: []string{"containerd-shim-runc-v2"}}.create(t, h)
	Equal(t, observe(t, h).ShimsKnown, false)
}

func TestDaemonIsFoundInItsExecutorsRandomCgroup(t *testing.T) {
	h := FakeHost(t)
	group := func(name string) texts {
		return texts{"cgroup": "6:freezer:/nomad/" + name + "\n3:cpuset:/nomad/shared\n"}
	}
	fakeProc{pid: 10, args: executorArgs("/data/alloc", IDA), files: group(IDB)}.create(t, h)
	fakeProc{pid: 11, files: group(IDB)}.create(t, h)
	fakeProc{pid: 12, files: group("cccccccc" + IDB[8:])}.create(t, h)
	Equal(t, observe(t, h).Processes[1:], []node.Process{
		{PID: 11, StartTicks: 11, AllocID: IDA, Task: "web", Role: node.RoleTask, By: node.ByCgroup, Strong: true, AllocDir: h.AllocDir},
	})
}

func TestStoredPIDsOfTheAgentsPlugins(t *testing.T) {
	h := FakeHost(t)
	sockets := texts{"net/unix": "Num RefCount Protocol Flags Type St Inode Path\n0000: 00000002 00000000 00010000 0001 01 777 /tmp/plugin1\n"}
	fakeProc{pid: 10, comm: "nomad-driver", files: sockets, links: texts{"fd/3": "socket:[777]"}}.create(t, h)
	fakeProc{pid: 11, comm: "sshd", files: sockets}.create(t, h)
	for pid, want := range map[int]node.PIDState{10: node.PIDExpected, 11: node.PIDOther, 12: node.PIDGone} {
		facts := observe(t, h, machine.Hint{Processes: []machine.ProcessHint{{Role: node.RoleDriverPlugin, PID: pid, Socket: "/tmp/plugin1"}}})
		Equal(t, facts.StoredPIDs[0].State, want)
		Equal(t, len(facts.Processes), 0)
	}
}
