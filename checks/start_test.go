package checks

import (
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
)

func withoutServices(s *scene) { s.local.Services = nil }

func outage(s *scene) {
	s.Cluster, s.Reach = nil, node.Reach{Outage: "no server accepts connections", Problem: "no answer"}
}

func deferred(s *scene)      { s.local.Services, s.local.DeferredServices = nil, []string{"web"} }
func asksNomad(s *scene)     { s.local.Tasks[0].TemplatesAskNomad = true }
func ownServer(s *scene)     { s.Settings.IsServer = true }
func mayDisconnect(s *scene) { s.local.Disconnect.LostAfter = time.Hour }

// retriesForEver lifts the limit on every template's retries.
func retriesForEver(s *scene) {
	forever := node.Retry{Attempts: new(0)}
	s.Settings.Templates = &node.TemplateConfig{Blocks: []node.TemplateBlock{{Nomad: forever, Vault: forever, Consul: forever}}}
}

func TestNoServers(t *testing.T) {
	only := func(bends ...bend) bend { return both(withoutServices, both(bends...)) }
	signedUntil := func(left time.Duration) bend { return func(s *scene) { s.local.NeedsSigningAt = now.Add(left) } }
	volume := func(s *scene) {
		s.local.CSIRequested = []string{"data"}
		s.local.CSIMounted = []boltstate.CSIVolume{{Source: "/data/client/csi/node/p/per-alloc/" + webID + "/v"}}
	}
	exitedContainer := func(s *scene) {
		driver("docker")(s)
		s.Host.Containers = []node.Container{{ID: "t", Name: "t-" + webID, AllocID: webID, Task: "t", AllocDir: allocDir}}
	}
	expect(t, noServers, outage,
		verdict{name: "Nomad service", want: "error safe", says: "Nomad services", does: []string{"defer-nomad-services"}},
		verdict{name: "after a reboot", bend: rebooted, want: "error safe"},
		verdict{name: "a service job that may disconnect", bend: mayDisconnect, want: "error advice"},
		verdict{name: "a system job that may disconnect", bend: both(jobType("system"), mayDisconnect), want: "error advice"},
		verdict{name: "one that is never replaced", bend: func(s *scene) { s.local.Disconnect.Replace = new(false) }, want: "error advice"},
		verdict{name: "one that only stops on the client", bend: func(s *scene) { s.local.Disconnect.StopOnClientAfter = time.Hour }, want: "error safe"},
		verdict{name: "template", bend: only(asksNomad), want: "error advice", says: "templates"},
		verdict{name: "a system job's template after a reboot", bend: only(asksNomad, rebooted, jobType("system")), want: "error advice"},
		verdict{name: "a template of a task whose container has exited", bend: only(asksNomad, rebooted, exitedContainer), want: "error advice"},
		verdict{name: "secret", bend: only(func(s *scene) { s.local.Tasks[0].HasSecrets = true }), want: "error advice", says: "secrets"},
		verdict{name: "an identity about to expire", bend: only(signedUntil(time.Minute)), want: "error advice", says: "identities"},
		verdict{name: "a CSI volume to mount again", bend: only(volume), want: "error advice", says: "CSI"},

		verdict{name: "after the fix", bend: deferred},
		verdict{name: "a mounted CSI volume", bend: only(volume, csiMounted)},
		verdict{name: "a template that retries for ever", bend: only(asksNomad, retriesForEver)},
		verdict{name: "a valid identity", bend: only(signedUntil(time.Hour))},
		verdict{name: "a template that asks nobody", bend: only(func(s *scene) { s.local.Tasks[0].HasTemplates = true })},
		verdict{name: "a template of a task that waits for the servers anyway", bend: only(asksNomad, rebooted)},
		verdict{name: "Consul service", bend: func(s *scene) { s.local.Services[0].Provider = "consul" }},
		verdict{name: "template of a task that has ended", bend: only(func(s *scene) {
			s.local.Tasks = append(s.local.Tasks, boltstate.Task{Name: "init", State: boltstate.TaskDead, TemplatesAskNomad: true})
		})},
		verdict{name: "not to be restored", bend: func(s *scene) { s.local.DesiredStatus = "stop" }},
		verdict{name: "the agent is the server", bend: ownServer},
		verdict{name: "only the API is out of reach", bend: func(s *scene) { s.Reach.Outage = "" }},
		verdict{name: "the leader is back", bend: func(s *scene) { s.Cluster, s.Reach = newScene().Cluster, newScene().Reach }},
	)
}

func TestServicesAreDeferredAtAStartUnlessALeaderIsConfirmed(t *testing.T) {
	expect(t, noServers, func(s *scene) { s.Starting = true },
		verdict{name: "a leader by another way", bend: func(s *scene) { s.Reach.Leader = true }, want: "warning safe", says: "not every server"},
		verdict{name: "discovery", bend: func(s *scene) { s.Settings.Discovery = "Consul" }, want: "warning safe", says: "through Consul"},
		verdict{name: "its own server", bend: both(outage, ownServer), want: "warning safe", says: "a server itself"},
		verdict{name: "offline", bend: offline, want: "warning safe"},
		verdict{name: "confirmed", bend: func(s *scene) { s.Reach.Confirmed = true }},
		verdict{name: "only a template", bend: both(withoutServices, asksNomad)},
		verdict{name: "a second start", bend: deferred},
		verdict{name: "the agent must deregister it", bend: serverHas("stop", "running")},
	)
}

func vaultIs(state node.HealthState) bend {
	return func(s *scene) {
		s.local.Tasks[0].VaultCluster = node.DefaultVault
		s.Vault = []node.Health{{Cluster: node.DefaultVault, State: state, Problem: "Vault says so"}}
	}
}

func TestVaultOut(t *testing.T) {
	expect(t, vaultOut, both(rebooted, vaultIs(node.HealthSealed)),
		verdict{name: "sealed", want: "error advice", says: "which is sealed"},
		verdict{name: "down, with no server to ask", bend: both(outage, vaultIs(node.HealthDown)), want: "error advice", says: "which is down"},
		verdict{name: "unsealed", bend: vaultIs(node.HealthReady)},
		verdict{name: "it could not be told", bend: vaultIs(node.HealthUnknown)},
		verdict{name: "another cluster", bend: func(s *scene) { s.local.Tasks[0].VaultCluster = "other" }},
		verdict{name: "lost anyway", bend: serverHas("stop", "lost")},
		verdict{name: "only its poststop task uses Vault", bend: func(s *scene) { s.local.Tasks[0].Hook = "poststop" }},
	)
}

func TestALiveTaskNeedsVaultOnlyToReadFromIt(t *testing.T) {
	template := func(s *scene) { s.local.Tasks[0].TemplatesAskVault = true }
	expect(t, vaultOut, vaultIs(node.HealthSealed),
		verdict{name: "a template", bend: template, want: "error advice"},
		verdict{name: "a secret", bend: func(s *scene) { s.local.Tasks[0].HasSecrets = true }, want: "error advice"},
		verdict{name: "a release that restarts it", bend: release("2.0.5"), want: "error advice"},
		verdict{name: "the release before that one", bend: release("2.0.4")},
		verdict{name: "the release after it", bend: release("2.0.6")},
		verdict{name: "a login after a reboot", bend: both(rebooted, retriesForEver), want: "error advice"},
		verdict{name: "only its token"},
		verdict{name: "a template that retries for ever", bend: both(template, retriesForEver)},
		verdict{name: "it is to be stopped", bend: both(template, serverHas("stop", "running"))},
	)
}

func TestTemplateRetries(t *testing.T) {
	added := both(retriesForEver, func(s *scene) { s.Settings.Templates.Blocks[0].Added = now.Add(-time.Minute) })
	expect(t, templateRetries, both(asksNomad, func(s *scene) { s.Settings.ConfigDir, s.Settings.Templates = "/etc/nomad.d", &node.TemplateConfig{} }),
		verdict{name: "the defaults", want: "notice confirm", says: "5m4s", does: []string{"write /etc/nomad.d/00-statedoctor-template-retries.hcl"}},
		verdict{name: "in an outage", bend: outage, want: "warning advice", says: "release is not known"},
		verdict{name: "Vault is sealed", want: "warning confirm", bend: both(vaultIs(node.HealthSealed), func(s *scene) { s.local.Tasks[0].TemplatesAskVault = true })},
		verdict{name: "Vault is sealed, and no template asks it", bend: vaultIs(node.HealthSealed), want: "notice confirm"},
		verdict{name: "a release where the file would reset other settings", bend: release("1.4.9"), want: "notice advice"},
		verdict{name: "a copied directory", bend: copied, want: "notice advice"},
		verdict{name: "a release with no limit", bend: release("1.7.7")},
		verdict{name: "no template asks anyone", bend: func(s *scene) { s.local.Tasks[0].TemplatesAskNomad = false }},
		verdict{name: "no config was read", bend: func(s *scene) { s.Settings.Templates = nil }},
		verdict{name: "after the fix", bend: retriesForEver},
		verdict{name: "the agent started before the fix", bend: both(added, inTouchFor(time.Hour)), want: "notice confirm", says: "waiting for a restart", does: []string{"start it again"}},
		verdict{name: "the agent started after it", bend: both(added, inTouchFor(time.Second))},
		verdict{name: "the agent is stopped", bend: added},
	)
}

func TestSlowDiscovery(t *testing.T) {
	byQuery := func(s *scene) { s.Settings.Discovery, s.Settings.ConfigDir = "a retry_join query", "/etc/nomad.d" }
	expect(t, slowDiscovery, byQuery,
		verdict{name: "peers known", want: "warning confirm", does: []string{"/etc/nomad.d/statedoctor-servers.hcl"}, says: "retry_join"},
		verdict{name: "no config directory", bend: func(s *scene) { s.Settings.ConfigDir = "" }, want: "warning advice"},
		verdict{name: "no peers", bend: func(s *scene) { s.Cluster.Peers = nil }, want: "warning advice"},
		verdict{name: "peers of another cluster", bend: func(s *scene) { s.Cluster.Node = nil }, want: "warning advice"},
		verdict{name: "offline", bend: offline, want: "warning advice"},
		verdict{name: "a copied directory", bend: copied, want: "warning advice"},
		verdict{name: "nothing needs a server", bend: withoutServices},
		verdict{name: "not to be restored", bend: finished},
		verdict{name: "the file is written", bend: func(s *scene) { s.Settings.Discovery = "" }},
	)
}
