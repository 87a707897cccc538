package cluster

import (
	"cmp"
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
	DescribeCopy(a, nil)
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
			if a := described(t, reply.Body.Bytes()); len(a.Features) < 20 || len(a.UnknownFeatures()) > 0 {
				t.Errorf("%s, %s: of %d features, %q are unknown", name, role, len(a.Features), a.UnknownFeatures())
			}
		}
	}
}

// describedJob puts members into the job, the group and the task of a copy that is otherwise plain.
func describedJob(t *testing.T, job, group, task, state string) *node.ServerAlloc {
	t.Helper()
	return described(t, fmt.Appendf(nil, `{"ID": "a", "TaskGroup": "g", "TaskStates": {"t": {"State": %q}}, "AllocatedResources": {"Tasks": {"t": {}}},
		"Job": {%s "TaskGroups": [{"Name": "another", "Novel": 1}, {%s "Name": "g", "Tasks": [{%s "Name": "t", "Driver": "docker"}]}]}}`,
		cmp.Or(state, "running"), job, group, task))
}

func TestUnknownFeaturesAreNamedWithoutTheirValues(t *testing.T) {
	for _, c := range []struct{ job, group, task, state, want string }{
		{},
		{task: `"Teleport": null, "Warp": false, "Hops": [], "Speed": 0, "To": "", "Via": {},`},
		{job: `"Novel": "hunter2",`, want: "job.Novel"},
		{group: `"Novel": {"A": false},`, want: "group.Novel"},
		{group: `"Networks": [{"Mode": "cni/hunter2"}],`},
		{group: `"Networks": [{"Mode": "wormhole"}],`, want: "network.Mode=wormhole"},
		{group: `"Volumes": {"hunter2": {"Type": "host", "Sticky": true, "Novel": 1}},`, want: "volume.Novel"},
		{group: `"Services": [{"Connect": {"Native": true}, "Checks": [{"Type": "script"}]}],`},
		{group: `"Services": [{"Connect": {"SidecarService": {"Proxy": {"Config": {"hunter2": 1}, "Novel": 1}}}}],`, want: "ConsulProxy.Novel"},
		{task: `"Resources": {"Cores": 2}, "Env": {"hunter2": "hunter2"}, "Kind": "connect-proxy:hunter2",`},
		{task: `"Config": {"image": "hunter2", "privileged": true, "hunter2": true},`},
		{task: `"Templates": [{"EmbeddedTmpl": "{{ if 1 }}{{ else }}{{ with (novel \"hunter2\").X }}{{ end }}{{ end }}"}],`, want: "function.novel"},
		{task: `"Templates": [{"EmbeddedTmpl": "{{ define \"a\" }}{{ range sprig_novel }}{{ end }}{{ end }}{{ template \"a\" }}"}],`, want: "function.sprig_novel"},
		{task: `"Templates": [{"EmbeddedTmpl": "<sprig_list 1 | toJSON> {{ hunter2 }}", "LeftDelim": "<", "RightDelim": ">"}],`},
		{task: `"Templates": [{"EmbeddedTmpl": "{{ hunter2 }}"}],`, state: "pending", want: "function.other"},
		{task: `"Templates": [{"EmbeddedTmpl": "{{ hunter2"}],`, want: "function.unreadable"},
		{task: `"KillTimeout": "hunter2",`, want: "job.Unreadable"},
	} {
		a := describedJob(t, c.job, c.group, c.task, c.state)
		if got := strings.Join(a.UnknownFeatures(), " "); got != c.want {
			t.Errorf("%+v: got %q of %s", c, got, a.Features)
		}
		if strings.Contains(fmt.Sprint(a.Features), "hunter2") {
			t.Errorf("%+v: a value is among %s", c, a.Features)
		}
	}
	if a := described(t, []byte(`{"TaskGroup": "g"}`)); len(a.UnknownFeatures()) == 0 {
		t.Error("a copy with no job counts as known")
	}
}

func TestWhatWouldDisturbALiveTask(t *testing.T) {
	const token = `"Templates": [{"EmbeddedTmpl": "{{ env \"CONSUL_TOKEN\" }}", "ChangeMode": "restart"}],`
	for task, want := range map[string]node.Feature{
		`"Templates": [{"EmbeddedTmpl": "{{ timestamp }}", "ChangeMode": "restart"}],`: node.RestartsOnRender,
		`"Templates": [{"EmbeddedTmpl": "{{ timestamp }}", "ChangeMode": "noop"}],`:    "",
		token: "",
		token + `"Identities": [{"Name": "consul_default"}],`:                                                node.RestartsOnRender,
		`"Config": {"port_map": [{"http": "${attr.port}"}]},`:                                                "",
		`"Config": {"port_map": [{"http": "${attr.port}"}]}, "Services": [{}],`:                              node.AdvertisesUnread,
		`"Config": {"port_map": [{"http": "${PORT}", "b": "81"}]}, "Services": [{}], "Env": {"PORT": "80"},`: "",
	} {
		features := describedJob(t, "", "", task, "").Features
		for _, f := range []node.Feature{node.RestartsOnRender, node.AdvertisesUnread} {
			if slices.Contains(features, f) != (f == want) {
				t.Errorf("%s: got %s", task, features)
			}
		}
	}
}

func TestWhatRenderingAgainWouldDo(t *testing.T) {
	const gone, restarts, overwrites = "gone", node.RestartsOnRender, node.OverwritesOnRender
	for _, c := range []struct {
		text, members, file, state string
		want                       node.Feature
	}{
		{text: "a\n", file: "a\n"},
		{},
		{text: `{{ define "d" }}x{{ end }}`},
		{text: "a {{- /* b */ -}} c {{ 1 }} d{{ if 1 }}e{{ end }}\n", file: "ac 1 de\n"},
		{text: "a\n", file: "a\nb\n", want: overwrites},
		{text: "a\n", file: "b\n", members: `"ChangeMode": "noop",`, want: overwrites},
		{text: "a {{ 1 }} b {{ 2 }}", file: "a 1 c 2", want: overwrites},
		{text: "a {{ 1 }} b", file: "a 1 b c", want: overwrites},
		{text: "a", file: "b", state: "dead"},
		{text: "a", file: gone, want: restarts},
		{text: "a", file: gone, members: `"ChangeMode": "noop",`},
		{text: "{{ timestamp }}", members: `"Once": true,`, want: restarts},
		{text: "{{ timestamp }}", members: `"ChangeMode": "signal", "ChangeSignal": "SIGTERM",`, want: restarts},
		{text: "{{ timestamp }}", members: `"ChangeMode": "signal", "ChangeSignal": "SIGHUP",`},
		{text: "{{ sprig_randInt 0 9 }}", members: `"ChangeMode": "noop",`, want: overwrites},
	} {
		for _, dest := range []string{"local/f", "/local/f", "${NOMAD_TASK_DIR}/f"} {
			a := describedJob(t, "", "", fmt.Sprintf(`"Templates": [{%s "EmbeddedTmpl": %q, "DestPath": %q}],`, c.members, c.text, dest), c.state)
			DescribeCopy(a, func(_, path string) ([]byte, bool) { return []byte(c.file), path == "local/f" && c.file != gone })
			for _, f := range []node.Feature{restarts, overwrites} {
				if slices.Contains(a.Features, f) != (f == c.want) || !f.Known() {
					t.Errorf("%+v to %s: got %s", c, dest, a.Features)
				}
			}
		}
	}
}

func TestATemplatesFileCountsAsItsText(t *testing.T) {
	a := describedJob(t, "", "", `"Meta": {"name": "a"}, "Templates": [{"SourcePath": "${NOMAD_TASK_DIR}/${NOMAD_META_name}.tpl"}],`, "")
	if !a.Record.Tasks[0].TemplatesAskConsul || !slices.Equal(a.Tasks[0].Inputs, []node.Input{{In: node.InFile}}) {
		t.Errorf("unread, it has %+v and %+v", a.Record.Tasks[0], a.Tasks[0].Inputs)
	}
	DescribeCopy(a, func(task, source string) ([]byte, bool) {
		return []byte(`{{ nomadVar "v" }} {{ env "meta.rack" }} {{ hunter2 }}`), task == "t" && source == "local/a.tpl"
	})
	if stored := a.Record.Tasks[0]; stored.TemplatesAskConsul || !stored.TemplatesAskNomad || !slices.Equal(a.Tasks[0].Inputs, []node.Input{{Path: "v"}}) ||
		!slices.Equal(a.MetaNamed, []string{"rack"}) || !slices.Equal(a.UnknownFeatures(), []string{"function.other"}) {
		t.Errorf("read, it has %+v, %+v and %s", stored, a.Tasks[0].Inputs, a.Features)
	}
}

func TestACopyTellsWhatAHandleNeeds(t *testing.T) {
	a := described(t, []byte(`{"Name": "db.g[3]", "TaskGroup": "g", "Job": {"TaskGroups": [{"Name": "g",
		"Volumes": {"a": {"Type": "host", "Source": "data", "PerAlloc": true}, "b": {"Type": "csi", "Source": "disk"}},
		"Tasks": [{"Name": "t", "Driver": "docker", "Config": {"port_map": [{"http": 80}]}, "LogConfig": {"Disabled": true},
			"Resources": {"Cores": 1}, "Secrets": [{"Name": "s"}], "Env": {"RACK": "${meta.rack}"}, "Templates": [{"EmbeddedTmpl": "x"}]}]}]}}`))
	task := a.Tasks[0]
	if !task.NoLogs || !task.UsesIdentity || !task.ReservesCores || !maps.Equal(task.PortMap, map[string]int{"http": 80}) ||
		!slices.Equal(a.HostVolumes, []string{"data[3]"}) || !slices.Contains(a.Features, node.ReadsNodeMeta) {
		t.Errorf("got %+v, volumes %q and features %s", task, a.HostVolumes, a.Features)
	}
}
