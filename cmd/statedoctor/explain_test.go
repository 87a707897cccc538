package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/report"
)

func TestExplainTakesAnErrorOrALog(t *testing.T) {
	const line = `[ERROR] client.alloc_runner: prerun failed: alloc_id=0f745a79-1a78-e40f-12b5-9de561cd3dd7 token=hunter2 ` +
		`error="pre-run hook \"network\" failed: 172.26.64.2 has been allocated to 0f745a79, duplicate allocation is not allowed"` + "\x1b[2J"
	b := newBench(t, "demo")
	b.stdin = "starting\n" + line + "\npanic: invalid freelist page: 0\n"
	for _, args := range [][]string{
		{"-"}, {line}, strings.Fields("duplicate allocation is not allowed"), {"172.26.64.2 is taken, duplicate\n  allocation is not allowed"},
	} {
		o := b.run(append([]string{"explain"}, args...)...).exits(0, "cni.stale-reservation", "statedoctor scan").isPlain().fitsTerminal()
		if strings.Contains(o.stdout, "hunter2") {
			t.Errorf("the log is repeated:\n%s", o.stdout)
		}
	}
	e := decoded[report.Explanation](b.run("explain", "-", "--format=json"))
	if len(e.Matches) != 2 || len(e.Checks) != 3 || e.Matches[0].FirstLine != 2 || len(e.Matches[0].AllocIDs) != 1 ||
		!slices.Equal(e.Matches[1].Commands, []string{"statedoctor repair"}) {
		t.Errorf("%+v", e)
	}

	b.stdin = "[INFO] client: node registration complete\n"
	b.run("explain", "-").exits(0, "no error that statedoctor knows")
	b.run("explain", "cni.stale-reservaton").exits(report.ExitCannotRun, "there is no check")
	if o := b.run("explain", "login failed for hunter2").exits(report.ExitCannotRun, "scan"); strings.Contains(o.stderr, "hunter2") {
		t.Errorf("the text is repeated: %s", o.stderr)
	}
}

func TestExplainNamesTheAllocationOfAnUnknownLine(t *testing.T) {
	b := newBench(t, "1.11.3")
	id := b.Allocs["bridge"]
	line := "[ERROR] client.alloc_runner: the moon is out: token=hunter2 alloc_id=" + id
	for _, text := range []string{line, "[INFO] all is well with " + id, "no word from " + id[:8] + " today"} {
		o := b.run("explain", text).exits(0, "does not know", "statedoctor show "+id).isPlain()
		if strings.Contains(o.stdout, "hunter2") {
			t.Errorf("the line is repeated:\n%s", o.stdout)
		}
	}
	foreign := strings.Replace(line, id, "0f745a79-1a78-e40f-12b5-9de561cd3dd7", 1)
	b.run("explain", foreign).exits(report.ExitCannotRun, "neither a check nor an error")

	b.stdin = strings.Join([]string{"[INFO] started: alloc_id=" + b.Allocs["system"], foreign, line, "missed heartbeat", line}, "\n")
	e := decoded[report.Explanation](b.run("explain", "-", "--format=json"))
	if len(e.Matches) != 1 || len(e.Unknown) != 1 || e.Unknown[0].AllocID != id || e.Unknown[0].Lines != 2 || e.Unknown[0].FirstLine != 3 {
		t.Fatalf("%+v", e)
	}
	b.run(strings.Fields(e.Unknown[0].Commands[0])[1:]...).exits(0, id[:8])
}
