package processes

import (
	"net"
	"os"
	"runtime"
	"strings"
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestPluginOfAnExecutor(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("the fake root has Unix paths")
	}
	h := FakeHost(t)
	// A socket's own path must be short, so it is bound from within the root.
	t.Chdir(h.Root)
	for _, name := range []string{"plugin1", "plugin2"} {
		listener, err := net.Listen("unix", name)
		Must(t, err)
		t.Cleanup(func() { listener.Close() })
	}
	Must(t, os.WriteFile("plugin3", nil, 0o600))
	table := texts{"net/unix": `Num RefCount Protocol Flags Type St Inode Path
0: 2 0 00010000 0001 01 1 /plugin1
0: 2 0 00010000 0001 01 2 /plugin2
0: 2 0 00010000 0001 01 3 /plugin3
0: 2 0 00010000 0001 01 4 /plugin4
0: 2 0 00000000 0001 03 5 /plugin1
`}
	want := map[int]node.Plugin{}
	for pid, c := range map[int]struct {
		links texts
		want  node.Plugin
	}{
		10: {texts{"fd/3": "socket:[1]", "fd/4": "socket:[5]"}, node.Plugin{Socket: "/plugin1", Child: 20}},
		11: {texts{"fd/3": "socket:[1]", "fd/4": "socket:[2]"}, node.Plugin{}}, // which of the two is unknown
		12: {texts{"fd/3": "socket:[3]"}, node.Plugin{}},                       // the file is no socket
		13: {texts{"fd/3": "socket:[4]"}, node.Plugin{}},                       // the file is gone
		14: {texts{"fd/3": "socket:[5]"}, node.Plugin{}},                       // it does not listen
	} {
		fakeProc{pid: pid, args: executorArgs("/data/alloc", IDA), files: table, links: c.links}.create(t, h)
		want[pid] = c.want
	}
	fakeProc{pid: 20, parent: 10}.create(t, h)
	fakeProc{pid: 21, parent: 10}.create(t, h)

	got := map[int]node.Plugin{}
	for _, p := range observe(t, h).Processes {
		if p.Role == node.RoleExecutor {
			got[p.PID] = p.Plugin
		}
	}
	Equal(t, got, want)
}

func TestTaskAPIs(t *testing.T) {
	h := FakeHost(t)
	const listens = "0000: 00000002 00000000 00010000 0001 01 777 /my data/alloc/"
	fakeProc{pid: 10, files: texts{"net/unix": listens + IDA + "/my task/secrets/api.sock\n" + listens + IDB + "/alloc/tmp/consul_grpc.sock\n"}}.create(t, h)
	Equal(t, TaskAPIs(h, 10), map[string]bool{IDA: true})
	Equal(t, TaskAPIs(h, 11) == nil, true)
}

func TestListenersAreReadWhereATaskMayRunTwice(t *testing.T) {
	h := FakeHost(t)
	table := texts{"net/tcp": `  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 00000000:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000     0        0 7 1
   1: 0100007F:1F90 0100007F:9C40 01 00000000:00000000 00:00000000 00000000     0        0 8 1
`}
	task := func(pid, session int, allocID, socket string) {
		fakeProc{pid: pid, session: session, env: []string{"NOMAD_ALLOC_ID=" + allocID, "NOMAD_ALLOC_DIR=/alloc"}, files: table, links: texts{"fd/3": socket}}.create(t, h)
	}
	task(11, 10, IDA, "socket:[7]")
	task(12, 12, IDA, "socket:[8]")
	task(21, 21, IDB, "socket:[7]")
	got := map[int]bool{}
	for _, p := range observe(t, h).Processes {
		got[p.PID] = p.Listens
	}
	Equal(t, got, map[int]bool{11: true, 12: false, 21: false})
}

func TestSocketsThatCannotAllBeReadAreUnknown(t *testing.T) {
	const listener = "0: 00000000:1F90 00000000:0000 0A 00000000:00000000 00:00000000 00000000 0 0 7 1\n"
	for name, c := range map[string]struct {
		files              texts
		listens, mayListen bool
	}{
		"no listener":              {files: texts{"net/tcp": ""}},
		"a listener":               {files: texts{"net/tcp": listener}, listens: true},
		"the process has exited":   {},
		"a listener past the end":  {files: texts{"net/tcp": strings.Repeat(" ", maxProcFile) + listener}, mayListen: true},
		"a table that fails":       {files: texts{"net/tcp": "", "net/tcp6/is a directory": ""}, mayListen: true},
		"found in the other table": {files: texts{"net/tcp": listener, "net/tcp6/is a directory": ""}, listens: true},
	} {
		t.Run(name, func(t *testing.T) {
			h := FakeHost(t)
			// It leads its own session, as an exec task does, and init has adopted it.
			fakeProc{
				pid: 11, parent: 1, session: 11, env: []string{"NOMAD_ALLOC_ID=" + IDA, "NOMAD_ALLOC_DIR=/alloc"},
				files: c.files, links: texts{"fd/3": "socket:[7]"},
			}.create(t, h)
			p := observe(t, h).Processes[0]
			Equal(t, []bool{p.Listens, p.MayListen}, []bool{c.listens, c.mayListen})
		})
	}
}
