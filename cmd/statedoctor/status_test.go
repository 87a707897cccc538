package main

import (
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/agentconf"
	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/settings"
	"github.com/statedoctor/statedoctor/internal/status"
)

func hookLine(words string) []systemd.Command {
	return []systemd.Command{{Path: "/usr/bin/statedoctor", Args: strings.Fields("/usr/bin/statedoctor " + words), IgnoresErrors: true}}
}

// protectedBench has Nomad's unit with the shipped drop-in, and a server that takes any token.
func protectedBench(t *testing.T) *bench {
	b := newBench(t, "1.11.3")
	b.write(b.path("usr/bin/statedoctor"), "")
	must(t, os.Chmod(b.path("usr/bin/statedoctor"), 0o755))
	token := " --token-file " + b.path(settings.TokenPath)
	b.unit = &systemd.Unit{
		Name: systemd.DefaultUnit, StartTimeout: 90 * time.Second, StartPre: hookLine("prestart" + token), StartPost: hookLine("poststart" + token),
		Agent: agentconf.Flags{Configs: []string{"/etc/nomad.d"}, Complete: true},
		Stop:  node.UnitStop{Unit: systemd.DefaultUnit, KillMode: "process", Signals: []int{2}},
	}
	b.refuse(func(*http.Request) bool { return false })
	return b
}

// refuse has the server deny some requests, and know no job that status asks about.
func (b *bench) refuse(denied func(*http.Request) bool) {
	b.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case denied(r):
			http.Error(w, "Permission denied", http.StatusForbidden)
		case strings.Contains(r.URL.Path, "statedoctor-probe"):
			http.Error(w, "job not found", http.StatusNotFound)
		default:
			return false
		}
		return true
	})
}

func TestStatus(t *testing.T) {
	moveConfig := func(b *bench) {
		must(b.t, os.Rename(b.path("etc/nomad.d"), b.path("etc/nomad")))
		b.unit.Agent.Configs = []string{"/etc/nomad"}
	}
	for name, c := range map[string]struct {
		bend func(*bench)
		// want is the one item that is worse than a notice, as "name status".
		want        string
		unprotected bool
		says        string
	}{
		"as shipped": {bend: func(*bench) {}, says: "This node is protected."},
		"off":        {func(b *bench) { b.unit.StartPre, b.unit.StartPost = nil, nil }, "hooks error", true, "sudo statedoctor hooks on"},
		"no unit":    {func(b *bench) { b.unit = nil }, "hooks error", true, "no unit nomad.service"},
		"cleared": {func(b *bench) {
			b.unit.StartPre, b.unit.DropIns = nil, []string{"/etc/systemd/system/nomad.service.d/statedoctor.conf"}
		}, "hooks error", true, "A later drop-in"},
		"no poststart":  {func(b *bench) { b.unit.StartPost = nil }, "hooks warning", false, "does not run statedoctor poststart"},
		"mistyped flag": {func(b *bench) { b.unit.StartPre = hookLine("prestart --timeot 5s") }, "hooks error", true, "-timeot"},
		"unknown check": {func(b *bench) { b.unit.StartPost = hookLine("poststart --skip nope") }, "hooks error", true, `"nope"`},
		"not installed": {func(b *bench) { b.unit.StartPre[0].Path = "/opt/statedoctor" }, "hooks error", true, "/opt/statedoctor does not exist"},
		"not reloaded":  {func(b *bench) { b.unit.NeedsReload = true }, "hooks warning", false, "daemon-reload"},
		"not root":      {func(b *bench) { b.unit.User = "nomad" }, "hooks warning", false, "runs as nomad"},
		"observing":     {func(b *bench) { b.setSettings("dry_run = true") }, "settings warning", true, "the hooks only observe"},
		"mistake":       {func(b *bench) { b.setSettings("dry_run = no") }, "settings error", true, "line 1"},
		"short timeout": {bend: func(b *bench) { b.unit.StartTimeout = 45 * time.Second }, says: "40s of its 1m0s"},
		"no timeout":    {bend: func(b *bench) { b.unit.StartTimeout = 0 }},
		"long wait":     {bend: func(b *bench) { b.setSettings("dry_run = false\nprestart_timeout = \"10m\"") }, says: "1m25s of its 10m0s"},
		"KillMode":      {func(b *bench) { b.unit.Stop.KillMode = "control-group" }, "stop error", true, "KillMode=control-group"},
		"drains": {func(b *bench) {
			b.write(b.path("etc/nomad.d/drain.hcl"), "leave_on_interrupt = true\nclient {\ndrain_on_shutdown {}\n}")
		}, "stop warning", false, "drain_on_shutdown"},
		"drains, behind a wrapper": {func(b *bench) {
			b.write(b.path("etc/nomad.d/drain.hcl"), "leave_on_interrupt = true\nclient {\ndrain_on_shutdown {}\n}")
			b.unit.Agent = agentconf.Flags{}
		}, "stop warning", false, "drain_on_shutdown"},
		"other config, found in the unit": {bend: moveConfig},
		"other config, as advised": {bend: func(b *bench) {
			moveConfig(b)
			b.setSettings("dry_run = false\n" + `config = ["/etc/nomad"]`)
		}},
		"less config than the agent's": {func(b *bench) {
			b.write(b.path("etc/more.hcl"), `client { servers = ["127.0.0.9"] }`)
			b.unit.Agent.Configs = append(b.unit.Agent.Configs, "/etc/more.hcl")
			b.setSettings("dry_run = false\n" + `config = ["/etc/nomad.d"]`)
		}, "config warning", false, "sets other values"},
		"another data directory than the agent's": {func(b *bench) {
			b.unit.Agent.DataDir = "/srv/nomad"
			b.setSettings("dry_run = false\n" + `data_dir = "/var/lib/nomad"`)
		}, "config error", true, "but the agent uses"},
		"other data directory, as advised": {bend: func(b *bench) {
			b.write(b.path("etc/nomad.d/zz.hcl"), `data_dir = "/unused"`)
			b.unit.Agent.DataDir = "/var/lib/nomad"
			b.setSettings("dry_run = false\n" + `data_dir = "/var/lib/nomad"`)
		}},
		"outage":         {(*bench).outage, "servers warning", false, "The cluster is down"},
		"bad token file": {func(b *bench) { b.write(b.path(settings.TokenPath), "a = b") }, "token warning", false, "secret ID and nothing else"},
		"good token":     {bend: func(b *bench) { b.write(b.path(settings.TokenPath), "hunter2") }, says: "have this node's jobs evaluated"},
		"read-only token": {func(b *bench) {
			b.write(b.path(settings.TokenPath), "hunter2")
			b.refuse(func(r *http.Request) bool { return r.Method != http.MethodGet })
		}, "token warning", false, "may not have jobs evaluated in namespace default"},
		"failed start": {func(b *bench) { b.run("prestart", "--typo") }, "last-start warning", false, "prestart failed: flag provided but not defined"},
	} {
		runOnFakeClock(t, name, func(t *testing.T) {
			b := protectedBench(t)
			c.bend(b)
			before := b.files()
			var d report.StatusDocument
			must(t, json.Unmarshal([]byte(b.run("status", "--format=json").stdout), &d))
			var got []string
			for _, item := range d.Items {
				if item.Level == status.Warning || item.Level == status.Error {
					got = append(got, item.Name+" "+string(item.Level))
				}
			}
			code := report.ExitClean
			if c.want != "" {
				code = report.ExitFindings
			}
			table := b.run("status").exits(code, c.says)
			if strings.Join(slices.Compact(got), ", ") != c.want || d.Protected == c.unprotected || d.ExitCode != code {
				t.Errorf("got %v, protected %t; want %q:\n%s", got, d.Protected, c.want, table.stdout)
			}
			b.is(before)
		})
	}
}
