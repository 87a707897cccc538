package main

import (
	"encoding/json"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/settings"
)

const staleReservation = "cni.stale-reservation"

func (b *bench) setSettings(content string) { b.write(b.path(settings.Path), content) }

func (b *bench) lastStart(args ...string) *node.LastStart {
	b.t.Helper()
	d := b.run(append([]string{"scan", "--offline", "--format=json"}, args...)...).document()
	if d.LastStart == nil {
		b.t.Fatalf("no start is recorded; error %q", d.Error)
	}
	return d.LastStart
}

// checksWith lists the checks that have a fix of this status.
func checksWith(s *node.LastStart, status node.FixStatus) (ids []string) {
	for _, f := range s.Fixes {
		if f.Status == status {
			ids = append(ids, f.Check)
		}
	}
	return ids
}

func TestDryRunOnlyRecords(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "demo")
		before := b.files()
		b.run("prestart", "--dry-run", "--write-servers", b.path("etc/nomad.d/servers.hcl")).exits(0, staleReservation, "would ").omits("done:")
		b.onlyRecorded(before)
		planned := b.lastStart()
		if !planned.DryRun || !slices.Contains(checksWith(planned, node.FixPlanned), staleReservation) || planned.CountFixes(node.FixApplied) > 0 {
			t.Fatalf("%+v", planned)
		}
		b.run("scan").exits(report.ExitFindings, "LAST START", "observed only", "Would have applied: "+staleReservation)

		b.run("prestart").exits(0, "done in run")
		applied := b.lastStart()
		for _, check := range checksWith(planned, node.FixPlanned) {
			if !slices.Contains(checksWith(applied, node.FixApplied), check) {
				t.Errorf("%s was planned, but is not in %+v", check, applied.Fixes)
			}
		}
		if applied.DryRun || applied.Prestart.Outcome != node.HookOK || !strings.HasSuffix(b.runs()[0], applied.Prestart.Run) {
			t.Errorf("%+v", applied.Prestart)
		}
		b.run("scan", "--format=prometheus").omits(`fixes{status="applied"} 0`).exits(0,
			"statedoctor_last_start_dry_run 0", `statedoctor_last_start_hook_failed{hook="prestart"} 0`, `statedoctor_last_start_info{version="`+programVersion())
	})
}

func TestObservingPrestartHoldsNoStartBack(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "1.11.3")
		b.outage()
		before := b.files()
		b.run("prestart", "--require-server", "--timeout=1h", "--dry-run").exits(0, "would defer its Nomad services").omits(leaderWait)
		b.onlyRecorded(before)
		b.run("prestart", "--require-server", "--timeout=1h", "--skip=start.no-servers").exits(0, "left out by --skip").omits(leaderWait)
	})
}

func TestOnlyAndSkipChooseTheFixes(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		for name, run := range map[string]func(b *bench, flag string){
			"flag": func(b *bench, flag string) { b.run("prestart", "--"+flag, staleReservation).exits(0) },
			"file": func(b *bench, flag string) {
				b.setSettings("dry_run = false\n" + flag + ` = ["` + staleReservation + `"]`)
				b.run("prestart").exits(0)
			},
		} {
			for _, flag := range []string{"only", "skip"} {
				b := newBench(t, "demo")
				run(b, flag)
				s := b.lastStart()
				chosen, others := checksWith(s, node.FixApplied), checksWith(s, node.FixHeld)
				if flag == "skip" {
					chosen, others = others, chosen
				}
				if !slices.Equal(chosen, []string{staleReservation}) || len(others) == 0 {
					t.Errorf("%s by %s: %+v", flag, name, s.Fixes)
				}
				if left := slices.Contains(found(b.run("scan", "--format=json").document()), staleReservation); left != (flag == "skip") {
					t.Errorf("%s by %s: the finding remains: %t", flag, name, left)
				}
			}
		}
	})
}

func TestAllowAppliesAFixThatNeedsConfirming(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "1.11.3")
		must(t, os.Truncate(b.stateDB(), 5000))
		b.run("prestart").exits(0)
		if held := checksWith(b.lastStart(), node.FixHeld); !slices.Contains(held, "db.damaged") {
			t.Fatalf("held: %v", held)
		}
		b.run("prestart", "--allow=db.bloated").exits(0).omits("db.damaged: done")
		b.run("prestart", "--allow=db.damaged").exits(0, "db.damaged: done")
		if slices.Contains(found(b.run("scan", "--format=json").document()), "db.damaged") {
			t.Error("state.db is still damaged")
		}
	})
}

func TestAHookThatCouldNotRunIsRecorded(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		for says, args := range map[string][]string{
			"tokn-file":      {"prestart", "--tokn-file", "TOKEN"},
			"is not a check": {"prestart", "--skip", "start.valt"},
			"invalid value":  {"poststart", "--timeout", "soon"},
			"absent.hcl":     {"poststart", "--config", "/absent.hcl"},
			"token file":     {"prestart", "--token-file", "TOKEN", "--dry-run"},
		} {
			b := newBench(t, "demo")
			b.write(b.path("token"), "not a token")
			if i := slices.Index(args, "TOKEN"); i > 0 {
				args[i] = b.path("token")
			}
			before := b.files()
			b.run(args...).exits(0, says)
			b.onlyRecorded(before)
			b.run("scan").exits(report.ExitFindings, args[0]+" failed:", says)
			b.run("scan", "--format=prometheus").exits(report.ExitFindings, `statedoctor_last_start_hook_failed{hook="`+args[0]+`"} 1`)
		}
		b := newBench(t, "demo")
		before := b.files()
		b.run("prestart", "--help").exits(0)
		b.untouched(before)
	})
}

func TestAMistakeInTheSettingsNeverRepairs(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		for _, content := range []string{"dry_run = ture", "", "dry_run = false\nskip = [\"start.valt\"]"} {
			b := newBench(t, "demo")
			b.setSettings(content)
			before := b.files()
			b.run("prestart", "--dry-run=false", "--require-server").exits(0, "only observing", settings.Path)
			b.onlyRecorded(before)
			if s := b.lastStart(); !s.DryRun || !strings.Contains(s.Prestart.Error, settings.Path) || s.CountFixes(node.FixPlanned) == 0 {
				t.Errorf("%q: %+v", content, s)
			}
			b.run("settings").exits(report.ExitCannotRun, settings.Path)
			if content != "" {
				b.run("repair", "--yes").exits(report.ExitCannotRun, settings.Path)
			}
		}
	})
}

func TestEveryCommandReadsTheSettingsAndTheToken(t *testing.T) {
	b := newBench(t, "1.11.3")
	want := found(b.run("scan", "--format=json").document())
	must(t, os.Rename(b.path("etc/nomad.d"), b.path("etc/elsewhere")))
	b.run("scan").exits(report.ExitCannotRun, "data_dir")
	// What stages the hooks does not limit a person.
	b.setSettings("dry_run = true\nonly = \"db.bloated\"\nconfig = \"/etc/elsewhere\"")
	b.write(b.path(settings.TokenPath), "\ufeffthe-usual-token\r\n")
	var token atomic.Value
	b.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if sent := r.Header.Get("X-Nomad-Token"); sent != "" {
			token.Store(sent)
		}
		return false
	})
	b.finds(want...)
	for _, command := range [][]string{{"allocs"}, {"undo", "--list"}, {"dump"}} {
		b.run(command...).exits(0)
	}
	if token.Load() != "the-usual-token" {
		t.Errorf("the token was %v", token.Load())
	}
	if b.run("allocs", "--token=given"); token.Load() != "given" {
		t.Errorf("with --token, the token was %v", token.Load())
	}
	b.run("scan", "--config", b.path("absent")).exits(report.ExitCannotRun, "absent")

	b = newBench(t, "demo")
	b.setSettings("dry_run = true\nonly = \"db.bloated\"")
	b.run("repair", "--yes").exits(0, "FIXED "+staleReservation)
}

func TestUndoListsChecksAndAllocations(t *testing.T) {
	b := newBench(t, "demo")
	repairs := b.run("repair", "--yes", "--format=json").document().Repairs
	var list runList
	must(t, json.Unmarshal([]byte(b.run("undo", "--list", "--format=json").stdout), &list))
	table, run := b.run("undo", "--list"), list.Runs[0]
	if len(run.Repairs) != len(repairs) || len(repairs) == 0 {
		t.Fatalf("%d fixes are listed as %+v", len(repairs), run)
	}
	for _, r := range repairs {
		table.exits(0, r.Check+": "+r.Fix.Summary, r.AllocID)
		if !slices.Contains(run.Checks, r.Check) || r.AllocID != "" && !slices.Contains(run.Allocations, r.AllocID) {
			t.Errorf("%s of %s is not in %+v", r.Check, r.AllocID, run)
		}
	}
}

func TestTheUnitInTheSettingsAsksForNoRestart(t *testing.T) {
	b := newBench(t, "1.11.3")
	want := b.run("repair", "--dry-run")
	b.setSettings("dry_run = false\n" + `unit = "nomad-client.service"`)
	b.run("repair", "--dry-run").exits(want.code)
	b.run("repair", "--dry-run", "--unit", "nomad-client.service").exits(want.code)
}
