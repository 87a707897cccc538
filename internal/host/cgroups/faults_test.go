package cgroups

import (
	"path/filepath"
	"testing"

	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/node"
)

func TestFaults(t *testing.T) {
	const (
		scope = "/nomad.slice/reserve.slice/" + IDA + ".web.scope"
		v1    = "/nomad/" + IDA + ".web"
		inV1  = "6:freezer:" + v1 + "\n4:memory:" + v1 + "\n3:cpuset:/nomad/share\n0::/\n"
	)
	libpod := "/machine.slice/libpod-" + PodmanID + ".scope"
	type files = map[string]string
	for name, test := range map[string]struct {
		membership string
		files      files
		want       node.LimitFaults
	}{
		"sound":              {"0::" + scope, files{scope + "/memory.max": "1024", scope + "/cgroup.events": "frozen 0", scope + "/cpuset.cpus.effective": "0,2-5"}, node.LimitFaults{}},
		"nothing to read":    {"0::" + scope, nil, node.LimitFaults{}},
		"another namespace":  {"0::/../user.slice", nil, node.LimitFaults{}},
		"no controller":      {"0::/user.slice", files{"cgroup.controllers": "cpuset"}, node.LimitFaults{}},
		"frozen":             {"0::" + scope, files{scope + "/cgroup.events": "populated 1\nfrozen 1\n"}, node.LimitFaults{Frozen: true}},
		"outside":            {"0::/user.slice", nil, node.LimitFaults{Outside: true}},
		"no limit":           {"0::" + scope, files{scope + "/memory.max": "max\n"}, node.LimitFaults{Unlimited: true}},
		"an older release's": {"0::/nomad.slice/" + IDA + ".web.scope", files{"/nomad.slice/" + IDA + ".web.scope/memory.max": "max"}, node.LimitFaults{Unlimited: true, OldLayout: true}},
		"limited above":      {"0::" + libpod + "/container", files{libpod + "/memory.max": "1024", libpod + "/container/memory.max": "max"}, node.LimitFaults{}},
		"a core short":       {"0::" + scope, files{scope + "/cpuset.cpus.effective": "0-2"}, node.LimitFaults{LacksCores: true}},
		"version 1, sound":   {inV1, files{"/memory" + v1 + "/memory.limit_in_bytes": "1024", "/freezer" + v1 + "/freezer.state": "THAWED"}, node.LimitFaults{}},
		"version 1, all wrong": {inV1, files{
			"/memory" + v1 + "/memory.limit_in_bytes": "9223372036854771712", "/freezer" + v1 + "/freezer.state": "FROZEN\n", "/cpuset/nomad/share/cpuset.effective_cpus": "0",
		}, node.LimitFaults{Frozen: true, Unlimited: true, LacksCores: true}},
		"version 1, an older release's": {"6:freezer:/nomad/" + IDB + "\n4:memory:/\n", nil, node.LimitFaults{Outside: true, OldLayout: true}},
	} {
		t.Run(name, func(t *testing.T) {
			h := FakeHost(t)
			Write(t, filepath.Join(h.Root, top, "cgroup.controllers"), "cpuset memory\n")
			for path, content := range test.files {
				Write(t, filepath.Join(h.Root, top, path), content)
			}
			Equal(t, Faults(h, test.membership, "2-3"), test.want)
		})
	}
}
