//go:build linux

package agent

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	. "github.com/statedoctor/statedoctor/internal/host/hosttest"
	"github.com/statedoctor/statedoctor/internal/settings"
)

const (
	terraformFlags = "-config /opt/nomad/config -data-dir /opt/nomad/data"
	terraformFound = "/opt/nomad/data from /opt/nomad/config"
	packagedFound  = "/var/lib/nomad from /etc/nomad.d"
)

var (
	terraform     = all(file("/opt/nomad/config/default.hcl", ""), client("/opt/nomad/data"))
	terraformUnit = unit("nomad agent " + terraformFlags)
	terraformRuns = process(10, "nomad.service", "/opt/nomad/data", terraformFlags)
	second        = installed("/etc/second.d", "/second")
	secondRuns    = process(20, "second.service", "/second", "-config /etc/second.d")
	third         = all(installed("/etc/third.d", "/third"), process(30, "", "/third", "-config /etc/third.d"))
	server        = all(file("/etc/server.d/s.hcl", `data_dir = "/server"`), file("/server/server/raft/raft.db", ""))
)

func withSettings(file settings.Settings) change { return func(s *scene) { s.Settings = file } }

// longUnused is a packaged client that has not run since before the other agents started.
func longUnused(s *scene) {
	packaged(s)
	Write(s, s.Root+"/proc/stat", "btime 2000000000\n")
	Must(s, os.Chtimes(s.Root+"/var/lib/nomad/client/state.db", time.Time{}, time.Unix(1e9, 0)))
}

func nixOS(s *scene) {
	all(file("/nix/store/nomad.json", `{"data_dir": "/var/lib/nomad"}`), client("/var/lib/private/nomad"))(s)
	Symlink(s, "private/nomad", s.Root+"/var/lib/nomad")
	Symlink(s, "../nix/store/nomad.json", s.Root+"/etc/nomad.json")
	unit("/nix/store/bin/nomad agent -config=/etc/nomad.json -plugin-dir=/nix/store/plugins -config=${CREDENTIALS_DIRECTORY}/token")(s)
}

func TestFind(t *testing.T) {
	hook := func(s *scene) { s.Hook = true }
	for name, c := range map[string]struct {
		node change
		// want is the data directory and the config, or a part of the error.
		want string
	}{
		"packaged":           {packaged, packagedFound},
		"NixOS":              {nixOS, "/var/lib/nomad from /etc/nomad.json"},
		"Terraform, stopped": {all(terraform, terraformUnit), terraformFound},
		"Terraform, running": {all(terraform, terraformRuns), terraformFound},

		"the unit before /etc/nomad.d":       {all(packaged, terraform, terraformUnit), terraformFound},
		"the process before an edited unit":  {all(packaged, terraform, terraformRuns, unit("nomad agent -config /etc/nomad.d")), terraformFound},
		"the settings before the process":    {all(terraform, terraformRuns, second, withSettings(settings.Settings{Config: []string{"/etc/second.d"}})), "/second from /etc/second.d"},
		"--config before the settings":       {all(packaged, second, withSettings(settings.Settings{DataDir: "/second"}), configFlag("/etc/nomad.d")), packagedFound},
		"the settings' directory":            {all(packaged, second, withSettings(settings.Settings{DataDir: "/second"})), "/second from /etc/nomad.d"},
		"the settings' directory, its agent": {all(terraform, terraformUnit, withSettings(settings.Settings{DataDir: "/opt/nomad/data"})), terraformFound},
		"--config and the agent's -data-dir": {all(terraform, terraformUnit, configFlag("/opt/nomad/config")), terraformFound},
		"another's --config":                 {all(terraform, terraformUnit, file("/c/c.hcl", ""), configFlag("/c")), "no agent config sets data_dir"},

		"only flags":       {all(file("/etc/nomad.d/a.hcl", `data_dir = "/none"`), client("/d"), process(10, "", "/d", "-client -data-dir /d")), "/d from "},
		"a relative path":  {all(installed("/srv/conf", "/d"), process(10, "", "/d", "-config conf")), "/d from /srv/conf"},
		"on its way":       {all(terraform, process(10, "", "", terraformFlags)), terraformFound},
		"an edited config": {all(installed("/c", "/new"), client("/old"), process(10, "", "/old", "-config /c")), "/old from /c"},
		"a script":         {all(packaged, unit("/opt/start-nomad")), packagedFound},
		"a script's flags": {all(packaged, client("/d"), unit("sh -c nomad agent $MORE -data-dir /d")), "/d from /etc/nomad.d"},
		"too few flags":    {all(packaged, file("/more.hcl", ""), unit("sh -c nomad agent -config $MAIN -config /more.hcl"), func(s *scene) { s.Unit = "nomad" }), packagedFound},
		"a broken config":  {all(packaged, terraform, terraformUnit, file("/opt/nomad/config/z.hcl", "{")), "z.hcl"},
		"a first boot":     {all(file("/opt/nomad/config/a.hcl", ""), terraformUnit), agentconf.ErrNoClient.Error()},

		"a server runs":         {all(packaged, server, process(10, "nomad.service", "", "-config /etc/server.d")), packagedFound},
		"a server has the unit": {all(packaged, server, unit("nomad agent -config /etc/server.d")), packagedFound},

		"two run, one in the unit":            {all(terraform, terraformRuns, second, secondRuns), terraformFound},
		"two run, one from /etc/nomad.d":      {all(packaged, process(40, "", "/var/lib/nomad", "-config /etc/nomad.d"), second, secondRuns), packagedFound},
		"two others run":                      {all(second, secondRuns, third), "/second and /third: pass one of those as DIR"},
		"two run with one --config":           {all(file("/c/c.hcl", ""), client("/a"), client("/b"), process(1, "", "/a", "-config /c -data-dir /a"), process(2, "", "/b", "-config /c -data-dir /b"), configFlag("/c")), "several"},
		"stopped beside a second":             {all(packaged, second, secondRuns), packagedFound},
		"failed beside a second":              {all(longUnused, unit("nomad agent -config /etc/nomad.d"), func(s *scene) { s.CapturedUnit.ActiveState = "failed" }, second, secondRuns), packagedFound},
		"its unit stopped beside a second":    {all(longUnused, unit("nomad agent -config /etc/nomad.d"), func(s *scene) { s.CapturedUnit.ActiveState = "inactive" }, second, secondRuns), packagedFound},
		"a hook beside a second":              {all(longUnused, second, secondRuns, hook), packagedFound},
		"leftovers beside the only one":       {all(longUnused, second, secondRuns), "/second from /etc/second.d"},
		"prestart beside one with its config": {all(packaged, client("/d"), process(10, "", "/d", "-config /etc/nomad.d -data-dir /d"), hook, func(s *scene) { s.BeforeStart = true }), packagedFound},
		"moved with -data-dir":                {all(packaged, client("/d"), process(10, "", "/d", "-config /etc/nomad.d -data-dir /d")), "/d from /etc/nomad.d"},
		"--unit beside a running agent":       {all(terraform, terraformUnit, second, secondRuns, func(s *scene) { s.Unit = "nomad" }), terraformFound},
		"DIR picks its agent":                 {all(packaged, second, secondRuns, third, dir("/second")), "/second from /etc/second.d"},
		"DIR picks its unit":                  {all(packaged, terraform, terraformUnit, dir("/opt/nomad/data/client/state.db")), terraformFound},
		"DIR with the agent's -state-dir":     {all(file("/d/alloc/x", ""), file("/s/state.db", ""), unit("nomad agent -data-dir /d -state-dir /s"), dir("/d")), "/d from "},
		"a copy":                              {all(packaged, client("/copy"), dir("/copy")), "/copy from /etc/nomad.d"},
		"a copy on a node of another kind":    {all(terraform, terraformRuns, client("/copy"), dir("/copy")), "/copy from /opt/nomad/config"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, c.node)
			a, err := Find(t.Context(), s.Query)
			if err != nil {
				if strings.Contains(c.want, " from ") || !strings.Contains(s.unrooted(err.Error()), c.want) {
					t.Fatalf("got %v, want %s", err, c.want)
				}
				return
			}
			Equal(t, s.unrooted(a.Layout.DataDir, "from", strings.Join(a.Config.Paths, ",")), c.want)
		})
	}
}

func TestOnlyThisClientsFlagsCount(t *testing.T) {
	s := newScene(t, packaged, second, process(20, "", "/second", "-config /etc/second.d -servers theirs"), configFlag("/etc/nomad.d"))
	Equal(t, s.find().Config.Servers, nil)

	process(10, "", "/var/lib/nomad", "-config /etc/nomad.d -servers ours -alloc-dir /fast")(s)
	a := s.find()
	Equal(t, a.Config.Servers, []string{"ours"})
	Equal(t, a.Host.AllocDir, s.Root+"/fast")

	file("/etc/nomad.d/more.hcl", `client { servers = ["added"] }`)(s)
	fresh, err := a.LoadConfig()
	Must(t, err)
	Equal(t, fresh.Servers, []string{"added", "ours"})
	Equal(t, a.Config.Servers, []string{"ours"})
}

func TestDirIsEnoughWithABrokenConfig(t *testing.T) {
	a := newScene(t, packaged, file("/etc/nomad.d/z.hcl", "{"), dir("/var/lib/nomad")).find()
	Equal(t, a.ConfigErr != nil, true)
	Equal(t, a.Config.Paths, nil)
}

func TestNamedConfigs(t *testing.T) {
	for name, c := range map[string]struct {
		node change
		want string
	}{
		"none given":            {all(terraform, terraformUnit), ""},
		"the default":           {all(packaged, configFlag("/etc/nomad.d")), ""},
		"the unit's":            {all(terraform, terraformUnit, configFlag("/opt/nomad/config")), ""},
		"the settings'":         {all(second, withSettings(settings.Settings{Config: []string{"/etc/second.d"}}), configFlag("/etc/second.d")), ""},
		"against the settings":  {all(packaged, withSettings(settings.Settings{Config: []string{"/etc/second.d"}}), configFlag("/etc/nomad.d")), "/etc/nomad.d"},
		"a second client's":     {all(packaged, second, configFlag("/etc/second.d")), "/etc/second.d"},
		"found while that runs": {all(packaged, second, secondRuns, configFlag("/etc/second.d")), "/etc/second.d"},
	} {
		s := newScene(t, c.node)
		if got := s.unrooted(s.find().NamedConfigs...); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestARunningAgentsConsulVariablesAreRead(t *testing.T) {
	s := newScene(t, terraform, terraformRuns, file("/proc/10/environ", "HOME=/\x00CONSUL_HTTP_ADDR=unix:///run/a=b\x00"))
	a, err := Find(t.Context(), s.Query)
	Must(t, err)
	if env := a.Config.ConsulEnv; len(env) != 1 || env["CONSUL_HTTP_ADDR"] != "unix:///run/a=b" {
		t.Errorf("got %q", env)
	}
}
