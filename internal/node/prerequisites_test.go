package node_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/boltstate"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/node/nodetest"
)

func TestWhatAStartNeedsOfConsulAndVault(t *testing.T) {
	type change func(*boltstate.Alloc, *boltstate.Task)
	login := func(stored bool) change {
		return func(a *boltstate.Alloc, _ *boltstate.Task) {
			a.ConsulLogins = []boltstate.ConsulLogin{{Cluster: "default", Stored: true}, {Cluster: "east", Stored: stored}}
		}
	}
	envoy := func(e boltstate.Envoy) change { return func(_ *boltstate.Alloc, t *boltstate.Task) { t.Envoy = e } }
	template := func(_ *boltstate.Alloc, t *boltstate.Task) { t.TemplatesAskConsul = true }
	secret := func(provider string, read bool) change {
		return func(_ *boltstate.Alloc, t *boltstate.Task) {
			t.VaultCluster, t.HasSecrets, t.SecretProviders, t.SecretsRead = "default", true, []string{provider}, read
		}
	}
	for _, c := range []struct {
		name, release string
		change        change
		rebooted      bool
		want          string
	}{
		{"a plain job", "1.9.7", func(*boltstate.Alloc, *boltstate.Task) {}, true, ""},
		{"no token", "1.11.3", login(false), false, "consul east 0s"},
		{"stored tokens", "1.10.5", login(true), true, ""},
		{"in a backport", "1.8.17+ent", login(true), false, ""},
		{"on an unknown release", "", login(true), false, ""},
		{"that the release does not read", "1.10.4", login(true), false, "consul default 0s, consul east 0s"},
		{"a release with no logins", "1.6.3", login(false), false, ""},
		{"a template", "1.11.3", template, false, "template default 5m4s"},
		{"a sidecar", "1.11.3", envoy(boltstate.Envoy{Bootstraps: true, AsksVersion: true}), false, "envoy_version default 0s, envoy_bootstrap default 1m0s"},
		{"on an old release", "1.5.3", envoy(boltstate.Envoy{Bootstraps: true, Bootstrapped: true, AsksVersion: true}), false, ""},
		{"after a reboot", "1.6.3", envoy(boltstate.Envoy{Bootstraps: true, Bootstrapped: true}), true, "envoy_bootstrap default 1m0s"},
		{"a secret block", "1.11.3", secret("vault", false), false, "secrets default 0s"},
		{"that is not Vault's", "1.11.3", secret("nomad", false), false, ""},
		{"that was read", "1.11.3", secret("vault", true), false, ""},
		{"before a reboot", "1.11.3", secret("vault", true), true, "vault default 0s, secrets default 0s"},
	} {
		n := nodetest.Healthy()
		n.Cluster.Node.Version = c.release
		if c.change(n.State.Allocs[0], &n.State.Allocs[0].Tasks[0]); c.rebooted {
			n.Host.Processes = nil
		}
		n.Link()
		var got []string
		for _, on := range []node.Dependency{node.OnConsul, node.OnVault} {
			for _, p := range n.Alloc(nodetest.WebID).Prerequisites(on) {
				got = append(got, fmt.Sprint(p.Hook, " ", p.Name, " ", p.Retries))
				if !slices.Contains(node.ClustersOf(n.State.Allocs[0], on), p.Name) {
					t.Errorf("%s: cluster %s would not be asked", c.name, p.Name)
				}
			}
		}
		if strings.Join(got, ", ") != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestTheCpusetThatAContainerShares(t *testing.T) {
	const task = nodetest.WebID + ".web"
	for cgroup, want := range map[string]string{
		"/sys/fs/cgroup/nomad.slice/share.slice/" + task + ".scope":  "/sys/fs/cgroup/nomad.slice/share.slice/" + task + ".scope",
		"/sys/fs/cgroup/freezer/nomad/" + task:                       "/sys/fs/cgroup/cpuset/nomad/share",
		"/sys/fs/cgroup/nomad.slice/share.slice/" + task + "2.scope": "",
	} {
		n := nodetest.Healthy()
		n.Host.Cgroups = []node.Cgroup{{AllocID: nodetest.WebID, Path: cgroup}}
		n.Link()
		if got := n.Alloc(nodetest.WebID).SharedCpuset("web"); got != want {
			t.Errorf("beside %s: got %q", cgroup, got)
		}
	}
}
