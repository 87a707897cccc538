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
		"Identities": []any{block{"Name": "consul_east"}, block{"Name": "vault_default"}},
		"Secrets": []any{
			block{"Provider": "nomad", "Path": "a", "Config": block{"namespace": "shared"}},
			block{"Provider": "nomad", "Path": "${NOMAD_JOB_ID}"},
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
			block{"Name": "g", "Tasks": []any{task}, "Services": []any{
				block{"Provider": "consul", "Identity": block{"Name": "consul-service_web"}}, block{"Provider": "consul", "Cluster": "west"},
			}},
			block{"Name": "other", "Constraints": []any{block{"LTarget": "${meta.elsewhere}"}}},
		},
	}})
	if err != nil {
		t.Fatal(err)
	}
	a := &node.ServerAlloc{Namespace: "own", Group: "g", Tasks: []node.ServerTask{{Name: "t"}}, Copy: whole}
	DescribeCopy(a)
	want := []node.Input{
		{InBlock: true, Namespace: "shared", Path: "a"}, {InBlock: true, Namespace: "own"},
		{Namespace: "own", Path: "b"}, {Namespace: "other", Path: "c"},
		{InVault: true, Namespace: "team", Path: "kv/d"}, {Namespace: "own"}, {Namespace: "own"},
	}
	for _, diff := range []string{
		cmp.Diff(want, a.Tasks[0].Inputs), cmp.Diff([]string{"default", "east"}, a.ConsulLogins), cmp.Diff([]string{"%s", "rack", "room", "zone"}, a.MetaNamed),
	} {
		if diff != "" {
			t.Error(diff)
		}
	}
}
