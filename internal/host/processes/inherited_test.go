package processes

import (
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
)

func TestInheritedIdentityIsNoProof(t *testing.T) {
	env := func(id string) []string { return []string{"NOMAD_ALLOC_ID=" + id, "NOMAD_ALLOC_DIR=/alloc"} }
	executorA := fakeProc{pid: 10, args: executorArgs("/data/alloc", IDA)}
	daemonA := fakeProc{pid: 30, env: env(IDA)}
	executorB := fakeProc{pid: 20, args: executorArgs("/data/alloc", IDB), env: env(IDA)}
	taskB := fakeProc{pid: 21, parent: 20, env: env(IDB)}
	shipperB := fakeProc{
		pid: 22, args: []string{"nomad", "logmon"}, env: env(IDA),
		links: texts{"fd/9": "/data/alloc/" + IDB + "/alloc/logs/web.stdout.0"},
	}
	for name, test := range map[string]struct {
		procs []fakeProc
		// strong is the allocation for which each process may be signalled.
		strong map[int]string
	}{
		"a plain daemon":                 {[]fakeProc{daemonA}, map[int]string{30: IDA}},
		"another allocation's task":      {[]fakeProc{executorB, taskB, daemonA}, map[int]string{20: IDB, 21: IDB}},
		"another allocation's logs":      {[]fakeProc{shipperB}, map[int]string{22: IDB}},
		"an agent":                       {[]fakeProc{{pid: 20, args: []string{"nomad", "agent"}, env: env(IDA)}, {pid: 21, parent: 20}}, nil},
		"a container engine":             {[]fakeProc{{pid: 20, comm: "dockerd", env: env(IDA)}, daemonA}, nil},
		"an engine that is the task":     {[]fakeProc{executorA, {pid: 11, parent: 10}, {pid: 12, parent: 11, comm: "dockerd"}}, map[int]string{10: IDA, 11: IDA, 12: IDA}},
		"the task that began it runs on": {[]fakeProc{executorA, {pid: 11, parent: 10}, shipperB}, map[int]string{10: IDA, 11: IDA, 22: IDB}},
	} {
		t.Run(name, func(t *testing.T) {
			h := FakeHost(t)
			for _, p := range test.procs {
				p.create(t, h)
			}
			strong, blocking := map[int]string{}, map[int]bool{}
			for _, p := range observe(t, h).Processes {
				if p.Strong {
					strong[p.PID] += p.AllocID
				}
				if p.AllocID == IDA {
					blocking[p.PID] = true
				}
			}
			Equal(t, strong, test.strong)
			Equal(t, len(blocking), len(test.procs))
		})
	}
}
