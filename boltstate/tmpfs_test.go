package boltstate

import (
	"slices"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate/internal/msgpack"
)

func TestOnlyWhatWasInMemoryIsWrittenAgain(t *testing.T) {
	artifact := func(dest string) msgpack.Object {
		return msgpack.Object{"GetterSource": "https://example.com/a", "GetterMode": "any", "RelativeDest": dest}
	}
	key := func(dest string) string { return artifactKeys(msgpack.Encode(artifact(dest)))[2] }
	const kept, gone = "local/secrets", "${NOMAD_SECRETS_DIR}/a"
	for name, c := range map[string]struct {
		dests, listed []string
		payload       string
		// hooks are those that keep their record. The artifacts hook is then either done, or skips some.
		hooks, skips []string
		done         bool
	}{
		"nothing in secrets": {dests: []string{kept}, listed: []string{kept}, hooks: []string{"artifacts", "dispatch_payload", "logmon"}, skips: []string{kept}, done: true},
		"all in secrets":     {dests: []string{gone}, listed: []string{gone}, payload: "../secrets/p", hooks: []string{"artifacts", "logmon"}},
		"one of each":        {dests: []string{kept, gone}, listed: []string{kept, gone}, hooks: []string{"artifacts", "dispatch_payload", "logmon"}, skips: []string{kept}},
		"after a rescue":     {dests: []string{kept, gone}, hooks: []string{"artifacts", "dispatch_payload", "logmon"}, skips: []string{kept}},
	} {
		t.Run(name, func(t *testing.T) {
			n := captured(t, newestRelease)
			a, fetched := n.alloc("bridge"), msgpack.Object{}
			var artifacts []any
			for _, dest := range c.dests {
				artifacts = append(artifacts, artifact(dest))
			}
			for _, dest := range c.listed {
				fetched[key(dest)] = "1"
			}
			task := msgpack.Object{
				"Name": a.Tasks[0].Name, "Artifacts": artifacts, "Resources": msgpack.Object{"SecretsMB": 7}, "DispatchPayload": msgpack.Object{"File": c.payload},
				"Templates": []any{msgpack.Object{"DestPath": "/secrets/env"}, msgpack.Object{"DestPath": "local/private"}},
			}
			n.patch(n.at("bridge", keyAlloc), []any{msgpack.Object{"Name": a.Group, "Tasks": []any{task}}}, "Alloc", "Job", "TaskGroups")
			at, done := n.at("bridge", taskPrefix+a.Tasks[0].Name, keyLocalState), msgpack.Object{"PrestartDone": true}
			n.patch(at, msgpack.Object{
				"task_dir": msgpack.Object{"Data": msgpack.Object{"is_done": "true"}}, "artifacts": msgpack.Object{"PrestartDone": true, "Data": fetched},
				"dispatch_payload": done, "envoy_bootstrap": done, "logmon": done, "secrets": done,
			}, "Hooks")
			read := n.alloc("bridge").Tasks[0]
			equal(t, "FetchesSecrets", read.FetchesSecrets, slices.Contains(c.dests, gone))
			equal(t, "SecretsMB", read.SecretsMB, 7)
			equal(t, "SecretFiles", read.SecretFiles, []string{"secrets/env"})

			n.apply(RerunSecretHooks(a.ID, read.Name, true))
			equal(t, "secret blocks are done", msgpack.Lookup(n.value(at), "Hooks", "secrets") != nil, true)
			n.apply(RerunSecretHooks(a.ID, read.Name, false))
			equal(t, "WillFetch with no refetch", n.alloc("bridge").Tasks[0].WillFetch, false)
			n.apply(RefetchSecrets(a.ID, read.Name))
			equal(t, "WillFetch", n.alloc("bridge").Tasks[0].WillFetch, read.FetchesSecrets)
			once := n.value(at)
			var hooks []string
			for _, hook := range msgpack.MembersOf(msgpack.Lookup(once, "Hooks")) {
				hooks = append(hooks, msgpack.StringOf(hook.Key))
			}
			equal(t, "hooks", hooks, append(c.hooks, "task_dir"))
			equal(t, "done", slices.Equal(msgpack.Lookup(once, "Hooks", "artifacts", "PrestartDone"), msgpack.Encode(true)), c.done)
			for _, dest := range c.dests {
				equal(t, dest+" is skipped", msgpack.Lookup(once, "Hooks", "artifacts", "Data", key(dest)) != nil, slices.Contains(c.skips, dest))
			}
			n.apply(RerunSecretHooks(a.ID, read.Name, false), RefetchSecrets(a.ID, read.Name))
			equal(t, "after a second edit", n.value(at), once)
		})
	}
}

func TestNeutralizeOnePluginsPID(t *testing.T) {
	n := captured(t, newestRelease)
	for _, bucket := range pluginBuckets {
		plugins := msgpack.Object{"a": Plugin{PID: 7, Socket: "/tmp/a"}.reattachConfig(), "b": Plugin{PID: 8, Socket: "/tmp/b"}.reattachConfig()}
		n.Put(msgpack.Encode(msgpack.Object{"ReattachConfigs": plugins}), bucket, "plugin_state")
	}
	n.apply(NeutralizePID("", "a", PIDDriverPlugin), NeutralizePID("", "b", PIDDevicePlugin), NeutralizePID("", "absent", PIDDevicePlugin))
	equal(t, "plugins", n.read().Plugins, []AgentPlugin{
		{PIDDevicePlugin, "a", Plugin{7, "/tmp/a"}}, {PIDDevicePlugin, "b", Plugin{0, "/tmp/b"}},
		{PIDDriverPlugin, "a", Plugin{0, "/tmp/a"}}, {PIDDriverPlugin, "b", Plugin{8, "/tmp/b"}},
	})
}
