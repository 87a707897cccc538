package main

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/host/systemd"
	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/report"
)

func TestEveryCommandAgreesOnTheHooks(t *testing.T) {
	shell := func(script string) func(*bench) {
		return func(b *bench) {
			b.write(b.path("bin/sh"), "")
			must(b.t, os.Chmod(b.path("bin/sh"), 0o755))
			b.unit.StartPre = []systemd.Command{{Path: "/bin/sh", Args: strings.Fields("/bin/sh -c " + script), IgnoresErrors: true}}
		}
	}
	hooks := func(mode node.HookMode, gaps ...node.Gap) node.Hooks {
		return node.Hooks{Mode: mode, Unprotected: gaps}
	}
	for name, c := range map[string]struct {
		bend func(*bench)
		want node.Hooks
		says string
	}{
		"on":             {func(*bench) {}, hooks(node.HooksRepair), "The hooks are on."},
		"off":            {func(b *bench) { b.unit.StartPre, b.unit.StartPost = nil, nil }, hooks(node.HooksOff, node.GapOff), "NOT PROTECTED the hooks are off"},
		"observing":      {func(b *bench) { b.setSettings("dry_run = true") }, hooks(node.HooksObserve, node.GapObserve), "only observe"},
		"mistake":        {func(b *bench) { b.setSettings("dry_run = no") }, hooks(node.HooksObserve, node.GapSettings), "has a mistake"},
		"secret in line": {func(b *bench) { b.unit.StartPre = hookLine("prestart --token = hunter2 x") }, hooks(node.HooksOff, node.GapCannotRun), "cannot run"},
		"not executable": {func(b *bench) { must(b.t, os.Chmod(b.path("usr/bin/statedoctor"), 0o644)) }, hooks(node.HooksOff, node.GapCannotRun), "cannot run"},
		"bad poststart":  {func(b *bench) { b.unit.StartPost = hookLine("poststart --nope") }, hooks(node.HooksRepair, node.GapCannotRun), "cannot run"},
		"KillMode":       {func(b *bench) { b.unit.Stop.KillMode = "mixed" }, hooks(node.HooksRepair, node.GapKillsTasks), "kills its tasks"},
		"another DIR":    {func(b *bench) { b.unit.StartPre = hookLine("prestart /srv/other") }, hooks(node.HooksRepair, node.GapConfig), "the agent's config"},
		"limited": {
			func(b *bench) { b.setSettings("dry_run = false\n" + `skip = ["start.vault"]`) },
			node.Hooks{Mode: node.HooksRepair, Skip: []string{"start.vault"}}, "prestart skips start.vault",
		},
		"a shell that observes":   {shell("statedoctor prestart $FLAGS '--dry-run'; true"), hooks(node.HooksObserve, node.GapObserve), "only observe"},
		"a shell that does not":   {shell("statedoctor prestart --dry-run=false || other --dry-run"), hooks(node.HooksRepair), "The hooks are on."},
		"a shell with its limits": {shell("statedoctor prestart --only db.damaged --offline"), node.Hooks{Mode: node.HooksRepair, Only: []string{"db.damaged"}, Offline: true}, "acts only on db.damaged"},
	} {
		runOnFakeClock(t, name, func(t *testing.T) {
			b := protectedBench(t)
			code := b.run("scan").code
			c.bend(b)
			c.want.Unit = systemd.DefaultUnit
			b.run("scan").exits(code, c.says)
			scan := b.run("scan", "--format=json")
			outputs := map[string]outcome{"scan": scan}
			// A mistake in the settings ends the other two, which must still tell of it.
			outputs["forecast"] = b.run("forecast", "--format=json")
			if outputs["bundle"] = b.run("bundle", "--format=json", "-o", b.path("bundle.json")); outputs["bundle"].code == 0 {
				outputs["bundle"] = b.run("scan", "--format=json", "--bundle", b.path("bundle.json"))
			}
			for command, got := range outputs {
				if h := got.document().Hooks; h == nil || !reflect.DeepEqual(*h, c.want) || strings.Contains(got.stdout, "hunter2") {
					t.Errorf("%s has %+v, want %+v", command, h, c.want)
				}
			}
			var s report.StatusDocument
			must(t, json.Unmarshal([]byte(b.run("status", "--format=json").stdout), &s))
			if s.Mode != c.want.Mode || s.Protected != (c.want.Unprotected == nil) {
				t.Errorf("status has the mode %s, and protected %t", s.Mode, s.Protected)
			}
			if merged := decoded[report.Fleet](b.merge("json", scan.stdout)).Nodes[0].Hooks; !reflect.DeepEqual(merged, c.want) {
				t.Errorf("report has %+v", merged)
			}
			series := []string{fmt.Sprintf("statedoctor_hooks_mode{mode=%q} 1", c.want.Mode)}
			for _, gap := range c.want.Unprotected {
				series = append(series, fmt.Sprintf("statedoctor_unprotected{reason=%q} 1", gap))
			}
			b.run("scan", "--format=prometheus").exits(code, series...)
		})
	}
}

func TestOnlyThisNodeHasThisMachinesHooks(t *testing.T) {
	b := protectedBench(t)
	must(t, os.CopyFS(b.path("copy/client"), os.DirFS(b.path("var/lib/nomad/client"))))
	for _, args := range [][]string{{b.path("copy")}, {b.path("absent")}, {"--bundle", firstBundle}} {
		if h := b.run(append([]string{"scan", "--format=json"}, args...)...).document().Hooks; h == nil || h.Mode != node.HooksUnknown {
			t.Errorf("scan %v has %+v", args, h)
		}
	}
	if metrics := b.run("scan", b.path("copy"), "--format=prometheus").stdout; strings.Contains(metrics, "statedoctor_unprotected") {
		t.Errorf("a copy is called protected or not:\n%s", metrics)
	}
}

func TestAScanThatFailsStillTellsOfTheHooks(t *testing.T) {
	b := protectedBench(t)
	b.setSettings("dry_run = true")
	b.write(b.path("etc/nomad.d/zz.hcl"), "client {")
	b.run("scan", "--format=prometheus").exits(report.ExitCannotRun, `statedoctor_hooks_mode{mode="observe"} 1`, `statedoctor_unprotected{reason="config"} 1`)
}

func TestReportCountsTheHooksAsTheyAreNow(t *testing.T) {
	b, s := newScans(t)
	var files []string
	for i := range 300 {
		d := outcome{t: t, stdout: s.cured}.document()
		d.Node.ID, d.Node.Name = fmt.Sprintf("%08x", i), fmt.Sprint("node", i)
		d.LastStart = &node.LastStart{Fixes: []node.StartFix{{Check: "cni.stale-reservation", Status: node.FixApplied, Count: 1}}}
		// The last stands for a report of an earlier release.
		d.Hooks = []*node.Hooks{{Mode: node.HooksRepair}, {Mode: node.HooksOff, Unprotected: []node.Gap{node.GapOff}}, nil}[i%3]
		var scan strings.Builder
		must(t, report.JSON(&scan, d))
		files = append(files, scan.String())
	}
	got := b.merge("table", strings.Join(files, "")).fitsTerminal().exits(report.ExitClean,
		"HOOKS 100 on, 0 observing, 100 off, 100 unknown", "NOT PROTECTED 100 nodes: the hooks are off", "and 95 more", "cni.stale-reservation applied 300 300")
	if lines := strings.Count(got.stdout, "\n"); lines > 40 {
		t.Errorf("it takes %d lines:\n%s", lines, got.stdout)
	}
}
