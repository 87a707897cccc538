package cluster

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/fixtures"
	"github.com/statedoctor/statedoctor/internal/node"
)

func described(t *testing.T, whole []byte) *node.ServerAlloc {
	t.Helper()
	var w wireAlloc
	if err := json.Unmarshal(whole, &w); err != nil {
		t.Fatal(err)
	}
	a := w.alloc()
	a.Copy = whole
	DescribeCopy(a)
	return a
}

func TestPlainJobsOfEveryReleaseHaveOnlyKnownFeatures(t *testing.T) {
	for _, name := range fixtures.Names() {
		captured, err := fixtures.Open(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, role := range []string{"bridge", "docker", "system", "batch"} {
			if captured.Allocs[role] == "" {
				continue
			}
			reply := httptest.NewRecorder()
			captured.Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/v1/allocation/"+captured.Allocs[role], nil))
			if a := described(t, reply.Body.Bytes()); len(a.Features) < 20 || len(a.UntestedFeatures()) > 0 {
				t.Errorf("%s, %s: of %d features, %q are untested", name, role, len(a.Features), a.UntestedFeatures())
			}
		}
	}
}

func TestUntestedFeaturesAreNamedWithoutTheirValues(t *testing.T) {
	for _, c := range []struct{ job, group, task, state, want string }{
		{},
		{task: `"Teleport": null, "Warp": false, "Hops": [], "Speed": 0, "To": "", "Via": {},`},
		{job: `"Novel": "hunter2",`, want: "job.Novel"},
		{group: `"Novel": {"A": false},`, want: "group.Novel"},
		{group: `"Networks": [{"Mode": "cni/hunter2"}],`, want: "network.Mode=cni"},
		{group: `"Volumes": {"hunter2": {"Type": "host", "Sticky": true}},`, want: "volume.Sticky"},
		{group: `"Services": [{"Connect": {"Native": true}, "Checks": [{"Type": "script"}]}],`, want: "check.Type=script service.Connect"},
		{task: `"Resources": {"Cores": 2}, "Env": {"hunter2": "hunter2"},`, want: "resources.Cores"},
		{task: `"Config": {"image": "hunter2", "privileged": true},`, want: "docker.privileged"},
		{task: `"Config": {"image": "x", "hunter2": true},`, state: "pending", want: "docker.other"},
		{task: `"Config": {"port_map": [{"http": "${hunter2}"}]},`, want: "docker.port_map=variable"},
		{task: `"Templates": [{"EmbeddedTmpl": "{{ if 1 }}{{ else }}{{ with (plugin \"hunter2\").X }}{{ end }}{{ end }}"}],`, want: "function.plugin"},
		{task: `"Templates": [{"EmbeddedTmpl": "{{ define \"a\" }}{{ range file \"x\" }}{{ end }}{{ end }}{{ template \"a\" }}"}],`, want: "function.file"},
		{task: `"Templates": [{"EmbeddedTmpl": "<timestamp> {{ hunter2 }}", "LeftDelim": "<", "RightDelim": ">"}],`, want: "function.timestamp"},
		{task: `"Templates": [{"EmbeddedTmpl": "{{ hunter2"}],`, want: "function.unreadable"},
		{task: `"Templates": [{"SourcePath": "hunter2"}],`, want: "template.SourcePath"},
	} {
		if c.state == "" {
			c.state = "running"
		}
		a := described(t, fmt.Appendf(nil, `{"TaskGroup": "g", "TaskStates": {"t": {"State": %q}}, "Job": {%s "TaskGroups": [
			{"Name": "another", "Novel": 1}, {%s "Name": "g", "Tasks": [{%s "Name": "t", "Driver": "docker"}]}]}}`, c.state, c.job, c.group, c.task))
		if got := strings.Join(a.UntestedFeatures(), " "); got != c.want || strings.Contains(fmt.Sprint(a.Features), "hunter2") {
			t.Errorf("%+v: got %q of %s", c, got, a.Features)
		}
	}
	if a := described(t, []byte(`{"TaskGroup": "g"}`)); len(a.UntestedFeatures()) == 0 {
		t.Error("a copy with no job counts as tested")
	}
}

func TestACopyTellsWhatAHandleNeeds(t *testing.T) {
	a := described(t, []byte(`{"Name": "db.g[3]", "TaskGroup": "g", "Job": {"TaskGroups": [{"Name": "g",
		"Volumes": {"a": {"Type": "host", "Source": "data", "PerAlloc": true}, "b": {"Type": "csi", "Source": "disk"}},
		"Tasks": [{"Name": "t", "Driver": "docker", "Config": {"port_map": [{"http": 80}]}, "LogConfig": {"Disabled": true},
			"Vault": {}, "Secrets": [{"Name": "s"}], "Env": {"RACK": "${meta.rack}"}, "Templates": [{"EmbeddedTmpl": "x"}]}]}]}}`))
	task := a.Tasks[0]
	if !task.NoLogs || !task.UsesIdentity || task.VaultCluster != node.DefaultVault || !maps.Equal(task.PortMap, map[string]int{"http": 80}) ||
		!slices.Equal(a.HostVolumes, []string{"data[3]"}) || !slices.Contains(a.Features, node.ReadsNodeMeta) {
		t.Errorf("got %+v, volumes %q and features %s", task, a.HostVolumes, a.Features)
	}
}
