package cluster

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/statedoctor/statedoctor/internal/node"
)

func TestWhatARestoreAsksOthersFor(t *testing.T) {
	template := func(text string) block { return block{"EmbeddedTmpl": text} }
	task := block{
		"Name": "t", "Vault": block{"Namespace": "team"}, "Env": block{"ROOM": "in ${meta.room}", "FILE": "local/meta.json"},
		"Secrets": []any{
			block{"Provider": "nomad", "Path": "a", "Config": block{"namespace": "shared"}},
			block{"Provider": "nomad", "Path": "${attr.os.name}"},
			block{"Provider": "vault", "Path": "kv/${NOMAD_TASK_NAME}"},
		},
		"Templates": []any{
			template(`{{ with nomadVar "b" }}{{ (nomadVar "c@other").k }}{{ end }}`),
			template(`{{ with secret "/kv/d" }}{{ env "meta.rack" }}{{ end }}`),
			template(`{{ "e" | nomadVar }}{{ env (printf "meta.%s" "x") }}`),
			block{"EmbeddedTmpl": `{{ (nomadVar "f").key }}`, "ErrMissingKey": true},
		},
	}
	whole, err := json.Marshal(block{"Job": block{
		"Constraints": []any{block{"LTarget": "${meta.zone}"}},
		"TaskGroups": []any{
			block{"Name": "g", "Tasks": []any{task}},
			block{"Name": "other", "Constraints": []any{block{"LTarget": "${meta.elsewhere}"}}},
		},
	}})
	if err != nil {
		t.Fatal(err)
	}
	a := &node.ServerAlloc{Namespace: "own", Group: "g", Tasks: []node.ServerTask{{Name: "t"}}, Copy: whole}
	DescribeCopy(a, nil)
	want := []node.Input{
		{InBlock: true, Namespace: "shared", Path: "a"}, {InBlock: true, Namespace: "own"}, {In: node.InVault, InBlock: true, Namespace: "team", Path: "kv/t"},
		{Namespace: "own", Path: "b"}, {Namespace: "other", Path: "c"},
		{In: node.InVault, Namespace: "team", Path: "kv/d"}, {Namespace: "own", Path: "e"}, {Namespace: "own"},
	}
	for _, diff := range []string{
		cmp.Diff(want, a.Tasks[0].Inputs), cmp.Diff([]string{"%s", "rack", "room", "zone"}, a.MetaNamed),
	} {
		if diff != "" {
			t.Error(diff)
		}
	}
}

func TestWhatATemplateCannotDoWithout(t *testing.T) {
	key := func(path string) []node.Input { return []node.Input{{In: node.InConsul, Path: path}} }
	for text, want := range map[string][]node.Input{
		`{{ key "/a@dc2" }}`: key("a@dc2"),
		`{{ keyOrDefault "a" "b" }}{{ range service "db" }}{{ end }}{{ range ls "a" }}{{ end }}`: nil,
		`{{ if keyExists "a" }}{{ key "a" }}{{ end }}{{ key "b" }}`:                              key("b"),
		`{{ key (printf "%s/%v" (env "JOB") "port") }}`:                                          key("web/port"),
		`{{ $job := env "JOB" }}{{ $job | print "apps/" | key }}`:                                key("apps/web"),
		`{{ key (env "UNSET") }}`:                                                                key(""),
		`{{ key (printf "%d" "a") }}`:                                                            key(""),
		`{{ $k := "a" }}{{ if 1 }}{{ $k = "b" }}{{ end }}{{ key $k }}`:                           key(""),
		`{{ range $k := "a" }}{{ key $k }}{{ end }}`:                                             key(""),
		`{{ $k := print $k $k }}{{ key $k }}`:                                                    key(""),
		`{{ range safeTree "apps" }}{{ end }}`:                                                   {{In: node.InConsul, Path: "apps", IsPrefix: true}},
		`{{ file "/etc/motd" }}{{ file "motd" }}`:                                                {{In: node.InFile, Path: "/etc/motd"}, {In: node.InFile}},
	} {
		templates := sourceFiles{}.templatesOf(block{"Templates": block{"EmbeddedTmpl": text}})
		if diff := cmp.Diff(want, inputsOf(nil, templates, environment{"JOB": "web"}, "default")); diff != "" {
			t.Errorf("%s: %s", text, diff)
		}
	}
}
