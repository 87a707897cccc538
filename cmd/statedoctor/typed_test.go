package main

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/statedoctor/statedoctor/internal/report"
	"github.com/statedoctor/statedoctor/internal/settings"
)

// These tests give commands their input as people type it, and as other tools pass it on.

func TestAQuotedTokenWorksFromEverySource(t *testing.T) {
	b := newBench(t, "demo")
	var sent atomic.Value
	b.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if token := r.Header.Get("X-Nomad-Token"); token != "" {
			sent.Store(token)
		}
		return false
	})
	wantSent := func(want string, flags ...string) {
		t.Helper()
		if b.run(append([]string{"allocs"}, flags...)...); sent.Load() != want {
			t.Errorf("the token was %q, want %q", sent.Load(), want)
		}
	}
	b.write(b.path(settings.TokenPath), "\"in-file\"\n")
	wantSent("in-file")
	t.Setenv("NOMAD_TOKEN", "'in-variable'")
	wantSent("in-variable")
	wantSent("in-flag", "--token", "“in-flag”")

	b.run("scan", "--token", "Secret ID = hunter2").exits(report.ExitCannotRun, "--token must hold").omits("hunter2")
	t.Setenv("NOMAD_TOKEN", "Bearer hunter2")
	b.run("scan").exits(report.ExitCannotRun, "NOMAD_TOKEN must hold").omits("hunter2")
	wantSent("in-file", "--token-file", b.path(settings.TokenPath))
}

func TestAnEmptyOnlyNeverMeansEverything(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "demo")
		before := b.files()
		for _, only := range []string{"--only=", "--only= ", "--only=,"} {
			b.run("repair", "--yes", only).exits(report.ExitCannotRun, "check")
			b.run("prestart", only).exits(0, "not a check")
		}
		b.is(before)

		b.write(b.path(settings.Path), "dry_run = false\nonly = []\n")
		before = b.files()
		b.run("settings").exits(report.ExitCannotRun, "line 2: only is an empty list")
		b.run("prestart").exits(0, "only observing", "line 2: only is an empty list")
		b.is(before)
	})
}

func TestExplainNamesWhatIsNoLog(t *testing.T) {
	b := newBench(t, "demo")
	b.run("explain", "-").exits(report.ExitCannotRun, "standard input: it is empty")
	b.run("explain", b.stateDB()).exits(report.ExitCannotRun, "statedoctor explain - <")
}

func TestReportSkipsTheTextAroundReports(t *testing.T) {
	b, s := newScans(t)
	want := b.merge("table", s.sick, s.blind).stdout
	const banner = "Welcome to Ubuntu {22.04} [LTS]\n\n * token: hunter2\n    #1) Respect the privacy of others.\n[sudo] password for ann: "
	recorded := func(stdout string) string {
		raw, err := json.Marshal(map[string]string{"cmd": "statedoctor", "stdout": stdout})
		must(t, err)
		return string(raw)
	}
	for _, dress := range []func(string) string{
		func(scan string) string { return banner + scan },
		func(scan string) string {
			return strings.ReplaceAll(banner+scan+"Connection to node1 closed.\n", "\n", "\r\n")
		},
		func(scan string) string { return "[INFO] collected\n[" + scan + "]\n[INFO] done" },
		func(scan string) string {
			return "\x1b[0;31mnode1 | FAILED | rc=1 >>\n" + strings.TrimSpace(scan) + "non-zero return code\x1b[0m\n"
		},
		func(scan string) string { return "node1 | CHANGED => " + recorded(banner+scan) + "\n" },
	} {
		if got := b.merge("table", dress(s.sick), dress(s.blind)); got.stdout != want || got.stderr != "" {
			t.Errorf("%.40q... gives\n%s%s", dress(""), got.stdout, got.stderr)
		}
		if got := b.merge("table", dress(s.sick)+dress(s.blind)).exits(report.ExitFindings, "has 2 reports, and").omits("hunter2"); got.stdout != want {
			t.Errorf("two of %.40q... give\n%s", dress(""), got.stdout)
		}
	}

	for content, says := range map[string]string{
		strings.Replace(s.blind, `"exit_code": 4`, `"exit_code": "hunter2"`, 1): "exit_code is not as statedoctor wrote it",
		banner:                            "4 lines of text and no JSON",
		banner + s.blind[:len(s.blind)/2]: "starts on line 5 is cut short",
		s.blind + "{\n  \"":               "is cut short",
		"n1: " + strings.ReplaceAll(s.blind, "\n", "\nn1: "):                              "a prefix on each line",
		"n1 | FAILED | rc=127 >>\nhunter2: not found\nn2 | CHANGED | rc=0 >>\n" + s.blind: "has no report from n1;",
		"n1 | UNREACHABLE! => {\n \"msg\": \"hunter2\"\n}\n":                              "has no report from n1;",
		"\n" + recorded("hunter2"):                                                        "line 2 starts some other JSON",
		"\x1f\x8b\x08\x00":                                                                "zcat FILE | statedoctor report -",
	} {
		b.merge("table", content, s.sick).exits(report.ExitCannotRun, says, "service.zombie").omits("hunter2")
	}
}
