package processes

import (
	"errors"
	"fmt"
	"os"
	"syscall"
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/host/machine"
	"github.com/statedoctor/statedoctor/internal/node"
)

// hang replaces a file of a process with a pipe that nobody writes to, and returns what ends the wait.
func hang(t *testing.T, h *machine.Host, pid int, name string) (release func()) {
	t.Helper()
	path := fmt.Sprintf("%s/proc/%d/%s", h.Root, pid, name)
	content, _ := os.ReadFile(path)
	_ = os.Remove(path)
	Must(t, syscall.Mkfifo(path, 0o600))
	release = func() {
		pipe, err := os.OpenFile(path, os.O_RDWR, 0)
		Must(t, errors.Join(err, os.Remove(path), os.WriteFile(path, content, 0o600), pipe.Close()))
	}
	t.Cleanup(release)
	return release
}

func TestStuckProcess(t *testing.T) {
	const (
		elsewhere = "0::/system.slice/backup.service\n"
		inAgents  = "0::/system.slice/nomad.service\n"
		renamed   = "0::/system.slice/scheduler.service\n"
		inTasks   = "0::/nomad.slice/share.slice/" + IDA + ".web.scope\n"
	)
	daemon := func(comm, cgroup string) fakeProc {
		return fakeProc{pid: 50, parent: 1, session: 50, comm: comm, state: "D", files: texts{"cgroup": cgroup, "comm": comm + "\n"}}
	}
	with := func(p fakeProc, change func(*fakeProc)) fakeProc { change(&p); return p }
	for name, c := range map[string]struct {
		proc   fakeProc
		file   string
		stored bool
		// want is "blind", "unrelated", or the clue that ties it to the allocation.
		want string
	}{
		"another service's":           {proc: daemon("du", elsewhere), file: "cmdline", want: "unrelated"},
		"its environment":             {proc: daemon("du", elsewhere), file: "environ", want: "unrelated"},
		"its stat":                    {proc: daemon("du", elsewhere), file: "stat", want: "unrelated"},
		"one that seems to sleep":     {proc: with(daemon("du", elsewhere), func(p *fakeProc) { p.state = "S" }), file: "cmdline", want: "unrelated"},
		"a command of the agent's":    {proc: with(daemon("du", inAgents), func(p *fakeProc) { p.parent, p.session = 10, 10 }), file: "environ", want: "unrelated"},
		"in init's session":           {proc: with(daemon("du", ""), func(p *fakeProc) { p.session = 1 }), file: "cgroup", want: "unrelated"},
		"in a task's cgroup":          {proc: daemon("java", inTasks), file: "environ", want: "cgroup"},
		"a task's child":              {proc: with(daemon("java", inAgents), func(p *fakeProc) { p.parent = 20 }), file: "environ", want: "descent"},
		"in the allocation's folder":  {proc: with(daemon("du", elsewhere), func(p *fakeProc) { p.links = texts{"cwd": "/data/alloc/" + IDA} }), file: "cmdline", want: "cwd"},
		"with the task's stored PID":  {proc: daemon("java", elsewhere), file: "environ", stored: true, want: "stored_pid"},
		"a daemon in the agent's":     {proc: daemon("java", inAgents), file: "environ", want: "blind"},
		"a daemon in no known cgroup": {proc: daemon("java", ""), file: "cgroup", want: "blind"},
		"a daemon beside a task":      {proc: daemon("java", renamed), file: "environ", want: "blind"},
		"under another cgroup_parent": {proc: daemon("java", "7:freezer:/jobs/"+IDB+"\n"), file: "environ", want: "blind"},
		"perhaps an executor":         {proc: daemon("nomad", inTasks), file: "cmdline", want: "blind"},
		"a task with no start time":   {proc: daemon("java", inTasks), file: "stat", want: "blind"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := FakeHost(t)
			fakeProc{pid: 10, parent: 1, session: 10, comm: "nomad", args: []string{"nomad", "agent"}}.create(t, h)
			fakeProc{pid: 20, parent: 1, session: 20, files: texts{"cgroup": renamed}, env: []string{"NOMAD_ALLOC_ID=" + IDA, "NOMAD_ALLOC_DIR=/alloc"}}.create(t, h)
			c.proc.create(t, h)
			hang(t, h, 50, c.file)
			hint := machine.Hint{AllocID: IDA}
			if c.stored {
				hint.Processes = []machine.ProcessHint{{Task: "web", Role: node.RoleTask, PID: 50}}
			}
			facts, got := observe(t, h, hint), "unrelated"
			for _, p := range facts.Processes {
				if p.PID == 50 {
					got = string(p.By)
				}
			}
			if !facts.Sources.Processes.Known() {
				got = "blind"
			}
			Equal(t, got, c.want)
			if c.stored {
				Equal(t, facts.StoredPIDs[0].State, node.PIDUnknown)
			}

			agents, err := Agents(h)
			Equal(t, len(agents), 1)
			Equal(t, errors.Is(err, ErrIncomplete), c.proc.comm == "nomad")
			_, err = Occupants(h)
			Must(t, err)
		})
	}
}

func TestStuckAgentIsKnownByItsDatabase(t *testing.T) {
	h := FakeHost(t)
	fakeProc{pid: 10, comm: "nomad", state: "D", args: []string{"nomad", "agent", "-config=/c"}, links: texts{"fd/7": "/data/client/state.db"}}.create(t, h)
	release := hang(t, h, 10, "cmdline")
	agents, err := Agents(h)
	Must(t, err)
	Equal(t, []node.Agent{agents[0].Agent}, []node.Agent{{PID: 10, StateDB: h.StateDir + "/state.db"}})
	Equal(t, agents[0].Trusted, false)

	release()
	Eventually(t, func() bool {
		agents, _ = Agents(h)
		return len(agents[0].Configs) == 1
	})
}
