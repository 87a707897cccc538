package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/statedoctor/statedoctor/internal/node"
	"github.com/statedoctor/statedoctor/internal/report"
)

// scans are the JSON reports of real runs, one for each way that a scan can end.
type scans struct{ sick, cured, blind, failed string }

func newScans(t *testing.T) (*bench, scans) {
	b, other := newBench(t, "demo"), newBench(t, "1.9.7")
	s := scans{sick: b.run("scan", "--format=json").exits(report.ExitFindings).stdout}
	b.run("repair", "--yes").exits(report.ExitClean)
	s.cured = b.run("scan", "--format=json").exits(report.ExitClean).stdout
	s.blind = other.run("scan", "--format=json").exits(report.ExitIncomplete).stdout
	s.failed = b.run("scan", b.path("absent"), "--format=json").exits(report.ExitCannotRun).stdout
	return b, s
}

// merge runs report on files with these contents.
func (b *bench) merge(format string, contents ...string) outcome {
	args := []string{"report", "--format", format}
	for i, content := range contents {
		path := b.path(string(rune('a'+i)) + ".json")
		b.write(path, content)
		args = append(args, path)
	}
	return b.run(args...)
}

func TestReportMergesNodes(t *testing.T) {
	b, s := newScans(t)
	b.merge("table", s.blind, s.sick).fitsTerminal().exits(report.ExitFindings,
		"2 nodes: 1 with errors or warnings, 0 clean, 1 not fully scanned", "error service.zombie node1 "+b.ID[:8]+" 1 1", "NOT CHECKED node1", "docker:")
	rows := decoded[report.Fleet](b.merge("json", s.blind, s.sick)).Rows
	if len(rows) < len(demoFaults) || !slices.IsSortedFunc(rows, func(a, b report.FleetRow) int { return a.Severity.Compare(b.Severity) }) {
		t.Errorf("want every fault, worst first: %v", rows)
	}
	b.merge("table", s.cured).exits(report.ExitClean, "1 clean")
	b.merge("table", s.cured, s.blind).exits(report.ExitIncomplete)
	b.merge("table", s.cured, s.failed, s.failed).exits(report.ExitIncomplete, "3 nodes", "2 not fully scanned", "absent")
}

func TestReportKeepsTheLaterScanOfANode(t *testing.T) {
	b, s := newScans(t)
	b.merge("table", s.sick, s.cured).exits(report.ExitClean, "1 node:")
	b.merge("table", s.cured, s.sick).exits(report.ExitClean, "1 node:")
}

func TestReportReadsFilesAsTheyWereCollected(t *testing.T) {
	b, s := newScans(t)
	want := b.merge("table", s.sick, s.blind).stdout
	for _, b.stdin = range []string{
		s.sick + s.blind,
		"[" + s.sick + "," + s.blind + "]\n",
		"\ufeff" + strings.ReplaceAll(s.sick+s.blind, "\n", "\r\n"),
		asUTF16(t, s.sick+s.blind),
	} {
		if got := b.run("report", "-"); got.stdout != want {
			t.Errorf("%.20q... gives\n%s%s", b.stdin, got.stdout, got.stderr)
		}
	}
}

func TestReportNamesBadFilesAndMergesTheRest(t *testing.T) {
	b, s := newScans(t)
	for _, bad := range []struct{ content, says string }{
		{"", "is empty"},
		{"[]", "is empty"},
		{s.blind[:len(s.blind)/2], "not the output of scan"},
		{"[" + s.blind, "cut short"},
		{s.blind + "}", "more than reports"},
		{b.run("scan").stdout, "not the output of scan"},
		{b.run("show", b.Allocs["healthy"], "--format=json").stdout, "not the output of scan"},
		{contentOf(t, firstBundle), "not the output of scan"},
		{`{"schema": 2, "findings": 7}`, "needs a newer statedoctor"},
		{strings.Repeat("[", 1<<20), "not the output of scan"},
	} {
		b.merge("table", bad.content, s.sick).isPlain().exits(report.ExitCannotRun, "a.json", bad.says, "service.zombie")
		b.merge("table", bad.content).exits(report.ExitCannotRun, bad.says)
	}
	b.run("report").exits(report.ExitCannotRun, "needs files")
	b.run("report", b.path("absent")).exits(report.ExitCannotRun, "no such file")
}

func TestReportListsEmptyFilesAsNotChecked(t *testing.T) {
	b, s := newScans(t)
	b.merge("table", s.cured, "").exits(report.ExitCannotRun, "1 clean, 1 not fully scanned", "NOT CHECKED "+b.path("b.json")+": the file is empty")
	b.merge("table", "", "\ufeff\r\n").exits(report.ExitCannotRun, "2 not fully scanned", "NOT CHECKED 2 nodes: the file is empty "+b.path("a.json")+" "+b.path("b.json"))
}

func TestReportCallsNoNodeCleanAfterAnEventfulStart(t *testing.T) {
	b, s := newScans(t)
	fixed := []node.StartFix{{Hook: "prestart", Check: "cni.stale-reservation", Status: node.FixApplied, Count: 2}}
	for _, c := range []struct {
		start   node.LastStart
		verdict report.Verdict
		exit    int
		says    string
	}{
		{node.LastStart{}, report.VerdictClean, report.ExitClean, "1 with repairing hooks, 0 only observed"},
		{node.LastStart{Fixes: fixed}, report.VerdictStartFixes, report.ExitClean, "cni.stale-reservation applied 1 2"},
		{node.LastStart{DryRun: true, Fixes: []node.StartFix{{Check: "a", Status: node.FixPlanned, Count: 3}}}, report.VerdictStartFixes, report.ExitClean, "a would have applied 1 3"},
		{
			node.LastStart{Fixes: fixed, NotSurvivedCount: 9, NotSurvived: []node.LostAlloc{{Job: "web\x1b[2J"}}},
			report.VerdictBadStart, report.ExitFindings, `9 allocations did not survive (web\x1b[2J)`,
		},
		{node.LastStart{Prestart: &node.HookRun{Outcome: node.HookFailed, Error: "no such flag"}}, report.VerdictBadStart, report.ExitFindings, "prestart failed: no such flag"},
		{node.LastStart{Poststart: &node.HookRun{Outcome: node.HookUnfinished}}, report.VerdictBadStart, report.ExitFindings, "poststart failed: it never finished"},
		{node.LastStart{Fixes: []node.StartFix{{Status: node.FixFailed, Count: 1}}}, report.VerdictBadStart, report.ExitFindings, "1 fix failed"},
		{node.LastStart{UnconfirmedStarts: 4, Fixes: fixed, Outdated: true}, report.VerdictClean, report.ExitClean, "1 clean"},
		{
			node.LastStart{Poststart: &node.HookRun{Outcome: node.HookUnfinished, Time: time.Now()}},
			report.VerdictNotChecked, report.ExitIncomplete, "poststart is still watching it",
		},
		{node.LastStart{UnconfirmedStarts: 4}, report.VerdictBadStart, report.ExitFindings, "not seen to come up"},
	} {
		d := outcome{t: t, stdout: s.cured}.document()
		d.LastStart = &c.start
		var scan strings.Builder
		must(t, report.JSON(&scan, d))
		table := b.merge("table", scan.String()).isPlain().fitsTerminal().exits(c.exit, c.says)
		n := decoded[report.Fleet](b.merge("json", scan.String())).Nodes[0]
		if n.Verdict != c.verdict || n.LastStart == nil || strings.Contains(table.stdout, "1 clean") != (c.verdict == report.VerdictClean) {
			t.Errorf("the verdict is %s, want %s:\n%s", n.Verdict, c.verdict, table.stdout)
		}
	}
}
