package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/statedoctor/statedoctor/checks"
	"github.com/statedoctor/statedoctor/fixtures"
	"github.com/statedoctor/statedoctor/internal/damage"
	"github.com/statedoctor/statedoctor/internal/report"
)

// decoded is the one JSON value that a command printed.
func decoded[T any](o outcome) (value T) {
	o.t.Helper()
	if err := json.Unmarshal([]byte(o.stdout), &value); err != nil {
		o.t.Fatalf("%v:\n%s%s", err, o.stdout, o.stderr)
	}
	return value
}

// isPlain fails the test if a terminal would act on anything in the output.
func (o outcome) isPlain() outcome {
	o.t.Helper()
	all := o.stdout + o.stderr
	if !utf8.ValidString(all) || strings.ContainsFunc(all, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
		o.t.Fatalf("not plain text: %q", all)
	}
	return o
}

func (o outcome) fitsTerminal() outcome {
	o.t.Helper()
	for line := range strings.SplitSeq(o.stdout, "\n") {
		if utf8.RuneCountInString(line) > 80 {
			o.t.Fatalf("wider than 80 columns:\n%s", line)
		}
	}
	return o
}

func TestViewsOfEveryCapturedNode(t *testing.T) {
	for _, name := range fixtures.Names() {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, name)
			before := b.files()
			list := b.run("allocs").exits(0).fitsTerminal()
			for _, id := range b.Allocs {
				list.exits(0, id[:8])
				b.run("show", strings.ToUpper(id[:8])).exits(0, id, "main: Started").fitsTerminal()
			}
			if dump := b.run("dump").exits(0).stdout; !json.Valid([]byte(dump)) {
				t.Errorf("the dump is not JSON:\n%s", dump)
			}
			b.untouched(before)
		})
	}
}

func TestAllocsMarksDisagreements(t *testing.T) {
	b := newBench(t, "demo")
	db := damage.Open(t, b.stateDB())
	db.Garble("allocations", b.Allocs["zombie"], "alloc")
	db.Delete("allocations", b.Allocs["healthy"])
	got := map[string][4]string{}
	for _, row := range decoded[report.AllocList](b.run("allocs", "--format=json")).Allocations {
		got[row.ID] = [4]string{row.Local, row.Host, row.Server, row.Disagreement}
	}
	want := map[string][4]string{
		b.Allocs["stale-reservation"]: {"running", "leftovers", "run/running", "state.db has it running, and nothing is alive"},
		b.Allocs["replayed-delete"]:   {"complete", "nothing", "run/complete", ""},
		b.Allocs["orphaned"]:          {"complete", "nothing", "gone", "the server no longer has it"},
		b.Allocs["zombie"]:            {"corrupt", "nothing", "run/failed", "its record cannot be read"},
		b.Allocs["healthy"]:           {"absent", "nothing", "run/running", "the server has it running, and state.db does not"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	b.run("allocs").exits(0, "the views of 4 disagree", "! "+b.Allocs["orphaned"][:8]+" billing complete nothing gone")
	for _, id := range b.Allocs {
		b.run("show", id).exits(0, "TASK").fitsTerminal()
	}
}

func TestViewsMarkWhatChecksFound(t *testing.T) {
	b := newBench(t, "demo")
	worst := map[string]checks.Severity{}
	for _, f := range slices.Backward(decoded[report.Document](b.run("scan", "--format=json")).Findings) {
		worst[f.AllocID] = f.Severity
	}
	for _, row := range decoded[report.AllocList](b.run("allocs", "--format=json")).Allocations {
		if row.Severity != worst[row.ID] {
			t.Errorf("%s has the severity %q, and its worst finding %q", row.Job, row.Severity, worst[row.ID])
		}
	}
	// The three views of this one agree.
	zombie := b.Allocs["zombie"][:8]
	listed := b.run("allocs").fitsTerminal().exits(0, "! "+zombie+" api failed nothing run/failed error", "service.zombie: "+zombie, "checks found a fault in")
	if harmless := b.Allocs["replayed-delete"][:8]; strings.Contains(listed.stdout, "!  "+harmless) {
		t.Errorf("a notice is marked:\n%s", listed.stdout)
	}
	b.run("show", zombie).exits(0, "Found error: service.zombie")

	must(t, os.Remove(filepath.Join(filepath.Dir(b.stateDB()), "secret-id")))
	for _, args := range [][]string{{"allocs"}, {"show", zombie}} {
		b.run(args...).exits(0, "The node itself has a fault", "node.identity")
	}
}

func TestShowTellsOneStory(t *testing.T) {
	b := newBench(t, "demo")
	shown := b.run("show", b.Allocs["zombie"]).exits(0,
		"api in job, Nomad catalog", "main raw_exec failed 0 PID", "ERROR service.zombie", "main: Terminated (signal 9)")
	if strings.Contains(shown.stdout, "alloc.orphaned") {
		t.Errorf("another allocation's finding is shown:\n%s", shown.stdout)
	}
	b.run("show", b.Allocs["stale-reservation"]).exits(0, "172.26.64.2 in state.db, reservation")
	timeline := decoded[report.Story](b.run("show", b.Allocs["zombie"], "--format=json")).Timeline
	for i := 1; i < len(timeline); i++ {
		if timeline[i].Time.Before(timeline[i-1].Time) {
			t.Errorf("out of order: %v", timeline)
		}
	}

	b.run("show").exits(report.ExitCannotRun, "needs the start of an allocation's ID")
	b.run("show", "zz").exits(report.ExitCannotRun, `no allocation's ID starts with "zz"`)
	// With more allocations than hexadecimal digits, some first digit is shared.
	ids, err := damage.Grow(b.stateDB(), b.Allocs["orphaned"], 40)
	must(t, err)
	b.run("show", ids[0][:1]).exits(report.ExitCannotRun, "could be any of")
}

func TestViewsOfCapturedNodesHideSecrets(t *testing.T) {
	const secret = "PLANTED-SECRET"
	for _, name := range fixtures.Names() {
		b := newBench(t, name)
		id, planted := b.Allocs["secrets"]
		if !planted {
			continue
		}
		b.run("dump", "--show-secrets").exits(0, secret)
		for _, args := range [][]string{{"dump"}, {"allocs"}, {"show", id}, {"scan"}, {"bundle", "--output=-"}} {
			if o := b.run(append(args, "--format=json", "--verbose")...); o.stdout == "" || strings.Contains(o.stdout, secret) {
				t.Errorf("%s: %v shows nothing, or a secret:\n%s%s", name, args, o.stdout, o.stderr)
			}
		}
	}
}

func TestHostileTextStaysText(t *testing.T) {
	const hostile = "\x1b[2J\r\n\u202e\u009b\"\\{} %s"
	quoted, err := json.Marshal(hostile)
	must(t, err)
	names := regexp.MustCompile(`"(name|job_id|group|label|type|state|namespace|desired_status|host_ip)": ?"`)
	b := newBench(t, "demo")
	b.stdin = names.ReplaceAllStringFunc(b.run("bundle", "--output=-").stdout, func(key string) string {
		return key + strings.Trim(string(quoted), `"`)
	})

	for _, format := range []string{"--format=table", "--format=json"} {
		b.run("scan", "--bundle=-", "--verbose", format).isPlain().exits(report.ExitFindings, "[2J")
		b.run("allocs", "--bundle=-", format).isPlain().exits(0, "[2J")
		for _, id := range b.Allocs {
			b.run("show", id, "--bundle=-", format).isPlain().exits(0, "[2J")
		}
	}
	b.run("allocs", "--bundle=-").fitsTerminal()
	if job := decoded[report.AllocList](b.run("allocs", "--bundle=-", "--format=json")).Allocations[0].Job; job != hostile+"api" {
		t.Errorf("JSON changed the name to %q", job)
	}
	sample := regexp.MustCompile(`^(# (HELP|TYPE) .*|statedoctor_\w+(\{(\w+="([^"\\]|\\["\\])*",?)+\})? \d+)\n$`)
	for line := range strings.Lines(b.run("scan", "--bundle=-", "--format=prometheus").isPlain().exits(report.ExitFindings, "[2J").stdout) {
		if !sample.MatchString(line) {
			t.Errorf("not a metric: %s", line)
		}
	}
	b.stdin = b.run("scan", "--bundle=-", "--format=json").stdout
	b.run("report", "-").isPlain().fitsTerminal().exits(report.ExitFindings, "[2J")
}

func TestMetricsSayWhatWasNotChecked(t *testing.T) {
	b := newBench(t, "demo")
	const zombies = `statedoctor_findings{check="service.zombie",severity="error"}`
	b.run("scan", "--format=prometheus").exits(report.ExitFindings,
		zombies+" 1", `statedoctor_findings{check="db.damaged",severity="error"} 0`, "statedoctor_allocations 5", "statedoctor_exit_code 1")
	b.outage()
	blind := b.run("scan", "--format=prometheus").exits(report.ExitFindings,
		`statedoctor_check_ran{check="service.zombie"} 0`, `statedoctor_source_unavailable{source="server"} 1`)
	if strings.Contains(blind.stdout, zombies) {
		t.Error("a check that did not run has a count, which would clear its alert")
	}
}

func TestProgressIsShownOnlyForLongWorkAndErased(t *testing.T) {
	for delay, want := range map[time.Duration]string{time.Hour: "", 0: "\rreading: 1 of 2\x1b[K\r\x1b[K"} {
		var terminal bytes.Buffer
		p := newProgress(&terminal, delay)
		p.report("reading", 1, 2)
		p.report("reading", 2, 2)
		if terminal.String() != want {
			t.Errorf("with a delay of %s: %q, want %q", delay, &terminal, want)
		}
	}
}

func TestShowTakesAJobsName(t *testing.T) {
	b := newBench(t, "demo")
	b.run("show", "api").exits(0, b.Allocs["zombie"], "Why task main stopped: ended by signal 9.")
	b.run("show", "api", "--offline").exits(0, "Why task main stopped: ended by signal 9.")
	b.run("show", "apis").exits(report.ExitCannotRun, "no job of that name")
	_, err := damage.Grow(b.stateDB(), b.Allocs["orphaned"], 7)
	must(t, err)
	story := decoded[report.Story](b.run("show", "billing", "--format=json", "--offline"))
	if story.Allocation.Job != "billing" || len(story.Others) != 2 {
		t.Fatalf("%+v, and %d others", story.Allocation, len(story.Others))
	}
	b.run("show", "billing", "--offline").exits(0, "other allocation", story.Others[0].ID[:8]).fitsTerminal()
}

// lastCommand is the last command that the output offers, as arguments.
func (o outcome) lastCommand() []string {
	lines := strings.Split(strings.TrimSpace(o.stdout), "\n")
	return strings.Fields(lines[len(lines)-1])[1:]
}

func TestSuggestedViewsWorkAsPasted(t *testing.T) {
	onFakeClock(t, func(t *testing.T) {
		b := newBench(t, "demo")
		b.run(b.run("explain").lastCommand()...).exits(0, "Finds")
		b.runAgent()
		b.run(b.run("allocs", "--live").lastCommand()...).exits(0, "Timeline")
	})
}
