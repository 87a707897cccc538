package host

import "testing"

func TestInheritedIdentityIsNoProof(t *testing.T) {
	env := func(id string) []string { return []string{"NOMAD_ALLOC_ID=" + id, "NOMAD_ALLOC_DIR=/alloc"} }
	executorA := fakeProc{pid: 10, args: executorArgs("/data/alloc", idA)}
	daemonA := fakeProc{pid: 30, env: env(idA)}
	executorB := fakeProc{pid: 20, args: executorArgs("/data/alloc", idB), env: env(idA)}
	taskB := fakeProc{pid: 21, parent: 20, env: env(idB)}
	shipperB := fakeProc{
		pid: 22, args: []string{"nomad", "logmon"}, env: env(idA),
		links: texts{"fd/9": "/data/alloc/" + idB + "/alloc/logs/web.stdout.0"},
	}
	for name, test := range map[string]struct {
		procs []fakeProc
		// strong is the allocation for which each process may be signalled.
		strong map[int]string
	}{
		"a plain daemon":                 {[]fakeProc{daemonA}, map[int]string{30: idA}},
		"another allocation's task":      {[]fakeProc{executorB, taskB, daemonA}, map[int]string{20: idB, 21: idB}},
		"another allocation's logs":      {[]fakeProc{shipperB}, map[int]string{22: idB}},
		"an agent":                       {[]fakeProc{{pid: 20, args: []string{"nomad", "agent"}, env: env(idA)}, {pid: 21, parent: 20}}, nil},
		"a container engine":             {[]fakeProc{{pid: 20, comm: "dockerd", env: env(idA)}, daemonA}, nil},
		"an engine that is the task":     {[]fakeProc{executorA, {pid: 11, parent: 10}, {pid: 12, parent: 11, comm: "dockerd"}}, map[int]string{10: idA, 11: idA, 12: idA}},
		"the task that began it runs on": {[]fakeProc{executorA, {pid: 11, parent: 10}, shipperB}, map[int]string{10: idA, 11: idA, 22: idB}},
	} {
		t.Run(name, func(t *testing.T) {
			h := fakeHost(t)
			for _, p := range test.procs {
				p.create(t, h)
			}
			strong, blocking := map[int]string{}, map[int]bool{}
			for _, p := range h.Observe(t.Context(), nil).Processes {
				if p.Strong {
					strong[p.PID] += p.AllocID
				}
				if p.AllocID == idA {
					blocking[p.PID] = true
				}
			}
			equal(t, strong, test.strong)
			equal(t, len(blocking), len(test.procs))
		})
	}
}
