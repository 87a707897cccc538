package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/report"
)

func TestMetricsFileIsReplacedWhateverTheScanFinds(t *testing.T) {
	b := newBench(t, "demo")
	path := b.path("textfiles", "statedoctor.prom")
	b.run("scan", "--metrics-file", path).exits(report.ExitFindings, "ERROR service.zombie")
	first := contentOf(t, path)
	if !strings.Contains(first, `statedoctor_findings{check="service.zombie",severity="error"} 1`) {
		t.Fatalf("the file lacks the finding:\n%s", first)
	}
	// A second name for the file stands for a reader that has it open.
	must(t, os.Link(path, b.path("open")))

	b.run("scan", b.path("absent"), "--metrics-file", path).exits(report.ExitCannotRun, "absent")
	if got := contentOf(t, path); !strings.Contains(got, "statedoctor_exit_code 3\n") || strings.Contains(got, "statedoctor_findings") {
		t.Errorf("after a scan that failed, the file has:\n%s", got)
	}
	if contentOf(t, b.path("open")) != first {
		t.Error("the file was rewritten in place")
	}
	info, err := os.Stat(path)
	must(t, err)
	if entries, _ := os.ReadDir(filepath.Dir(path)); len(entries) != 1 || info.Mode() != 0o644 {
		t.Errorf("want one file that node_exporter can read; got %v, mode %s", entries, info.Mode())
	}
}

func TestMetricsFileReplacesNothingElse(t *testing.T) {
	b := newBench(t, "demo")
	before := b.files()
	b.run("scan", "--metrics-file", b.stateDB()).exits(report.ExitCannotRun, "must end in .prom")
	b.run("scan", "--metrics-file", b.stateDB()+"/a.prom").exits(report.ExitCannotRun, "--metrics-file", "not a directory")
	b.untouched(before)
}
