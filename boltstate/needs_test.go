package boltstate

import (
	"encoding/base64"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
)

func TestWhatATemplateAsks(t *testing.T) {
	for text, want := range map[string]TemplateNeeds{
		`{{ with nomadVar "a" }}{{ .key }}{{ end }}`:        AsksNomad,
		`{{- range nomadService 1 "x" "db"}}{{end -}}`:      AsksNomad,
		`{{if (nomadVarExists "a")}}{{"k"|key}}{{end}}`:     AsksNomad | AsksConsul,
		`{{ with $s:=secret "kv/a" }}{{ $s.Data }}{{end}}`:  AsksVault,
		`{{ pkiCert "pki/a" }} {{ range service "db" }}`:    AsksVault | AsksConsul,
		`{{ print "}}" '"' "\"" }}{{ ls "a" }}`:             AsksConsul,
		"{{ print `\\` (tree `a`) }}":                       AsksConsul,
		`key = secret {{ env "nomadVar" }} service`:         0,
		`{{ $key := .secret.node }}{{ $key }}{{ keys . }}`:  0,
		`{{/* don't call secret }} or key */}}{{ env "" }}`: 0,
		`{{ "unclosed \`: 0,
	} {
		equal(t, text, newDecoder(msgpack.Encode(msgpack.Object{"EmbeddedTmpl": text}), "Template").template(&Task{}, 0), want)
	}
	own := msgpack.Object{"EmbeddedTmpl": `{{ secret "a" }} [[ key "a" ]] nomadVar`, "LeftDelim": "[[", "RightDelim": "]]"}
	equal(t, "with its own delimiters", newDecoder(msgpack.Encode(own), "Template").template(&Task{}, 0), AsksConsul)
}

func TestWhatATaskNeeds(t *testing.T) {
	n := captured(t, newestRelease)
	n.patchTask("Templates", nil)
	want := n.alloc("bridge").Tasks[0]
	step := func(key string, value any) {
		t.Helper()
		n.patchTask(key, value)
		equal(t, key, n.alloc("bridge").Tasks[0], want)
	}
	want.HasTemplates = true
	step("Templates", []msgpack.Object{{"EmbeddedTmpl": "plain"}})
	want.TemplatesAskVault, want.TemplatesAskNomad = true, true
	step("Templates", []msgpack.Object{{"EmbeddedTmpl": `{{ secret "a" }}`}, {"EmbeddedTmpl": `{{ nomadVar "a" }}`}})
	want.TemplatesAskVault, want.TemplatesAskConsul = false, true
	want.TemplateFiles = &TemplateFiles{Files: []TemplateFile{{"local/a.tpl", "{{", "}}"}}}
	step("Templates", []msgpack.Object{{"SourcePath": "local/a.tpl"}})
	want.HasVault, want.TemplatesAskVault, want.VaultCluster = true, true, "default"
	want.Given.Files = []GivenFile{{Kind: FileVaultToken, Path: "secrets/vault_token"}}
	step("Vault", msgpack.Object{"Env": true})
	step("Vault", msgpack.Object{"ChangeMode": "restart", "AllowTokenExpiration": false})
	want.VaultNeverRestarts = true
	step("Vault", msgpack.Object{"ChangeMode": "noop", "AllowTokenExpiration": false})
	step("Vault", msgpack.Object{"ChangeMode": "restart", "AllowTokenExpiration": true})
	want.VaultCluster, want.VaultNeverRestarts = "other", false
	step("Vault", msgpack.Object{"Cluster": "other"})
	want.HasSecrets, want.SecretProviders = true, []string{"nomad", "plugin"}
	step("Secrets", []msgpack.Object{{"Provider": "nomad"}, {"Provider": "hunter2"}})
	want.ConsulCluster = "east"
	step("Consul", msgpack.Object{"Cluster": "east"})
	want.Given.ConnectNative = true
	step("Kind", "connect-native:web")
	want.Given.ConnectNative = false
	want.Envoy.Bootstraps = true
	step("Kind", "connect-proxy:web")
	step("Config", msgpack.Object{"image": "envoy:v1.30", "args": []string{"${NOMAD_SECRETS_DIR}"}})
	want.Envoy.AsksVersion = true
	step("Config", msgpack.Object{"image": "${meta.connect.sidecar_image}"})
}

func TestATemplatesFileIsJudgedByItsText(t *testing.T) {
	task := Task{HasVault: true, TemplateFiles: &TemplateFiles{Files: []TemplateFile{{"a", "[[", "]]"}, {"b", "{{", "}}"}}}}
	task.noteTemplates(AsksNomad)
	files := map[string]string{"a": `[[ key "k" ]] {{ secret "s" }}`}
	asks := func() [3]bool {
		task.ReadTemplateFiles(func(path string) ([]byte, bool) { return []byte(files[path]), files[path] != "" })
		return [3]bool{task.TemplatesAskNomad, task.TemplatesAskVault, task.TemplatesAskConsul}
	}
	equal(t, "with one file unread", asks(), [3]bool{true, true, true})
	files["b"] = "plain"
	equal(t, "with both read", asks(), [3]bool{true, false, true})
}

func TestEachConsulIdentityIsALogin(t *testing.T) {
	n := captured(t, newestRelease)
	n.patchTask("Identities", []msgpack.Object{{"Name": "vault_default"}, {"Name": "consul_east"}})
	n.patchTask("Services", nil)
	n.patchGroup(func(group []byte) []byte {
		return msgpack.Set(group, msgpack.Encode([]msgpack.Object{
			{"Name": "web", "Identity": msgpack.Object{"Name": "consul-service_web"}},
			{"Name": "new", "Identity": msgpack.Object{"Name": "consul-service_new"}}, {"Name": "plain"},
		}), "Services")
	})
	a := n.alloc("bridge")
	want := []ConsulLogin{
		{Cluster: "east", TokenID: "consul_east/" + a.Tasks[0].Name},
		{Cluster: "default", TokenID: "consul-service_web"}, {Cluster: "default", TokenID: "consul-service_new"},
	}
	equal(t, "logins", a.ConsulLogins, want)

	token := base64.StdEncoding.EncodeToString([]byte(`{"SecretID": "s"}`))
	d := newDecoder(msgpack.Encode(msgpack.Object{"Tokens": []msgpack.Object{
		{"Cluster": "default", "TokenID": "consul-service_web", "ACLToken": token},
		{"Cluster": "default", "TokenID": "consul-service_new", "ACLToken": "spoiled"},
	}}), "ConsulTokensRecord")
	for range d.Members() {
		d.consulTokens(a.ConsulLogins)
	}
	want[1].Stored = true
	equal(t, "with one token stored", a.ConsulLogins, want)
}

func TestEphemeralDisk(t *testing.T) {
	n := captured(t, newestRelease)
	for _, want := range [][2]bool{{false, false}, {true, false}, {false, true}} {
		n.patchGroup(func(group []byte) []byte {
			return msgpack.Set(group, msgpack.Encode(msgpack.Object{"Sticky": want[0], "Migrate": want[1]}), "EphemeralDisk")
		})
		a := n.alloc("bridge")
		equal(t, "sticky and migrate", [2]bool{a.StickyDisk, a.MigrateDisk}, want)
	}
}

func TestNeedsSigningAt(t *testing.T) {
	var never time.Time
	already, soon, later := time.Unix(0, 0), time.Unix(2e9, 0).UTC(), time.Unix(3e9, 0).UTC()
	signed := func(expirations ...time.Time) []byte {
		list := []msgpack.Object{}
		for _, at := range expirations {
			list = append(list, msgpack.Object{"JWT": "a.b.c", "Expiration": at})
		}
		return msgpack.Encode(msgpack.Object{"Identities": list})
	}
	named, ofService := []msgpack.Object{{"Name": "aws"}}, []msgpack.Object{{"Name": "web", "Identity": msgpack.Object{"Name": "consul"}}}
	for name, c := range map[string]struct {
		key    string
		value  []msgpack.Object
		stored []byte
		want   time.Time
	}{
		"only the default identity":  {"Identities", nil, signed(), never},
		"stored, but not in the job": {"Identities", nil, signed(soon), never},
		"no record":                  {"Identities", named, nil, already},
		"an empty record":            {"Identities", named, signed(), already},
		"an undecodable record":      {"Identities", named, signed(soon)[:30], already},
		"no expiry":                  {"Identities", named, signed(never), never},
		"the first to expire":        {"Identities", named, signed(later, soon, never), soon},
		"a service's identity":       {"Services", ofService, signed(later), later},
	} {
		t.Run(name, func(t *testing.T) {
			n := captured(t, newestRelease)
			n.patchTask("Identities", nil)
			n.patchTask(c.key, c.value)
			if n.apply(Delete(n.at("bridge", keyIdentities))); c.stored != nil {
				n.Put(c.stored, n.at("bridge", keyIdentities)...)
			}
			equal(t, "NeedsSigningAt", n.alloc("bridge").NeedsSigningAt, c.want)
		})
	}
}
