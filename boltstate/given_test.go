package boltstate

import (
	"slices"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
)

func TestGivenFilesAreWhereTheAgentPutsThem(t *testing.T) {
	type block = msgpack.Object
	template := func(dest string) block { return block{"Templates": []any{block{"DestPath": dest}}} }
	artifact := func(source string, more block) block {
		more["GetterSource"], more["RelativeDest"] = source, "local/"
		return block{"Artifacts": []any{more}}
	}
	for _, c := range []struct {
		task block
		want []string
	}{
		{template("/local/a"), []string{"local/a"}},
		{template("${NOMAD_SECRETS_DIR}/a"), []string{"secrets/a"}},
		{template("${NOMAD_ALLOC_DIR}/data/a"), []string{"../alloc/data/a"}},
		{template("local/${NOMAD_ALLOC_ID}"), nil},
		{template("${meta.dir}/a"), nil},
		{artifact("https://files.test/v1/app.jar?checksum=md5:0", block{}), []string{"local/app.jar"}},
		{artifact("https://files.test/app.tar.gz", block{}), []string{"local"}},
		{artifact("https://files.test/app?archive=zip", block{}), []string{"local"}},
		{artifact("https://files.test/app", block{"GetterOptions": block{"archive": "zip"}}), []string{"local"}},
		{artifact("https://files.test/app", block{"GetterMode": "dir"}), []string{"local"}},
		{artifact("https://files.test/${attr.cpu.arch}", block{}), []string{"local"}},
		{artifact("git::https://files.test/app", block{}), []string{"local"}},
		{block{"DispatchPayload": block{"File": "order"}}, []string{"local/order"}},
		{block{"Vault": block{"Env": true}}, []string{"secrets/vault_token"}},
		{block{"Vault": block{"DisableFile": true}}, nil},
		{block{"Identity": block{"Name": "default", "File": true}}, []string{"secrets/nomad_token"}},
		{block{"Identity": block{"Env": true}}, nil},
		{block{"Identities": []any{block{"Name": "aws", "File": true}, block{"Name": "b", "File": true, "Filepath": "local/b"}}}, []string{"secrets/nomad_aws.jwt", "local/b"}},
		{block{"Identity": nil, "Vault": nil, "DispatchPayload": nil}, nil},
	} {
		d := newDecoder(msgpack.Encode(c.task), "Task")
		task, _ := d.taskSpec(new(group))
		var got []string
		for _, f := range task.Given.Files {
			got = append(got, f.Path)
		}
		if d.Err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%v gives %q (%v), not %q", c.task, got, d.Err, c.want)
		}
	}
}
