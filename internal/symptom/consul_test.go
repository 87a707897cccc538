package symptom_test

import (
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/symptom"
)

// The messages are put together as Nomad's source does. lines.txt has those that the lab's agents printed.
func TestWhichEndingsAreConsuls(t *testing.T) {
	const login = `pre-run hook "consul" failed: failed to derive Consul token for task t: `
	for _, c := range []struct {
		kind, message string
		want          node.Ending
	}{
		{"Setup Failure", login + "Unexpected response code: 500 (No cluster leader)", node.EndingConsul},
		{"Setup Failure", login + `Post "http://localhost/v1/acl/login": context deadline exceeded`, node.EndingConsul},
		{"Task hook failed", "envoy_version: error retrieving supported Envoy versions from Consul: EOF", node.EndingConsul},
		{"Task hook failed", "envoy_bootstrap: error creating bootstrap configuration for Connect proxy sidecar: exit status 1", node.EndingConsul},
		{"Killing", "failed to derive SI token: No known Consul servers", node.EndingConsul},
		{"Killing", "Template failed: health.service(active.vault.dc1|passing): EOF", node.EndingConsul},

		{"Setup Failure", login + "Unexpected response code: 403 (rpc error making call: Permission denied)", node.EndingSetup},
		{"Killing", `Template failed: vault.read(kv.app): Get "https://vault.service.consul:8200/v1/kv.app": EOF`, node.EndingVault},
		{"Setup Failure", `pre-run hook "group_services" failed: rpc error: No cluster leader at nomad.service.consul`, node.EndingServices},
	} {
		event := symptom.Event{Event: boltstate.Event{Type: c.kind, FailsTask: true}, Message: c.message}
		if got, cause := symptom.Ending([]symptom.Event{event}); got != c.want {
			t.Errorf("%s: got %q (%s), want %q", c.message, got, cause, c.want)
		}
	}
}
