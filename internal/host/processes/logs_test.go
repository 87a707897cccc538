package processes

import (
	"maps"
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestLogFaults(t *testing.T) {
	logs := "/data/alloc/" + IDA + "/alloc/logs/"
	sockets := texts{"net/unix": "0: 2 0 00010000 0001 01 70 /tmp/plugin1\n0: 3 0 00000000 0001 03 71 /tmp/plugin1\n0: 3 0 00000000 0001 03 72\n"}
	for name, test := range map[string]struct {
		helper  string
		changed texts
		want    node.LogFaults
	}{
		"a sound log shipper": {"logmon", nil, node.LogFaults{}},
		"a deleted file":      {"logmon", texts{"fd/5": logs + "web.stdout.3 (deleted)"}, node.LogFaults{FileGone: true}},
		"a moved file":        {"logmon", texts{"fd/5": logs + "old"}, node.LogFaults{FileGone: true}},
		"a deleted FIFO":      {"logmon", texts{"fd/3": logs + ".web.stdout.fifo (deleted)"}, node.LogFaults{PipeGone: true}},
		"a closed FIFO":       {"logmon", texts{"fd/3": "/dev/null"}, node.LogFaults{Unread: true}},
		"a connected logger":  {"docker_logger", texts{"fd/9": "socket:[72]"}, node.LogFaults{}},
		"only the agent's":    {"docker_logger", nil, node.LogFaults{Detached: true}},
	} {
		t.Run(name, func(t *testing.T) {
			links := texts{
				"fd/3": logs + ".web.stdout.fifo", "fd/4": logs + ".web.stderr.fifo", "fd/5": logs + "web.stdout.3", "fd/6": logs + "web.stderr.0",
				"fd/7": "socket:[70]", "fd/8": "socket:[71]",
			}
			maps.Copy(links, test.changed)
			h := FakeHost(t)
			Mkdir(t, h.AllocDir)
			fakeProc{pid: 50, args: []string{"nomad", test.helper}, links: links, files: sockets}.create(t, h)
			Equal(t, observe(t, h).Processes[0].Logs, test.want)
		})
	}
}
