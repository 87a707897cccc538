package main

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/statedoctor/statedoctor/internal/report"
)

const bundleStart = `{"format":"statedoctor-bundle","version":1,"evidence":{"state":{"allocs":[`

func TestAnOversizedJournalIsRefusedAndLeftAlone(t *testing.T) {
	b := newBench(t, "demo")
	b.run("repair", "--yes").exits(0)
	journal := filepath.Join(b.runs()[0], "journal.json")
	must(t, os.Truncate(journal, 257<<20))
	b.run("undo").exits(report.ExitCannotRun, "journal.json is larger than the limit of 256 MiB")
	b.run("undo", "--list").exits(0, "unreadable")
	b.run("repair", "--yes").exits(0)
	if _, err := os.Stat(journal); err != nil {
		t.Errorf("expiry took it before its time: %v", err)
	}
}

func TestABundleThatWouldFillMemoryIsRefused(t *testing.T) {
	b := newBench(t, "demo")
	b.stdin = bundleStart + strings.Repeat("{},", 1<<20) + "{}]}}}"
	b.run("scan", "--bundle=-").exits(report.ExitCannotRun, "larger than the limit")
}

// writeLarge writes start, and then pieces until they make so many MiB.
func writeLarge(b *testing.B, path, start string, mib int, piece func() string) {
	file, err := os.Create(path)
	must(b, err)
	var out io.WriteCloser = file
	if strings.HasSuffix(path, ".gz") {
		out, _ = gzip.NewWriterLevel(file, gzip.BestSpeed)
	}
	w := bufio.NewWriterSize(out, 1<<20)
	for size, _ := w.WriteString(start); size < mib<<20; {
		n, err := w.WriteString(piece())
		must(b, err)
		size += n
	}
	must(b, errors.Join(w.Flush(), out.Close()))
	file.Close()
}

// BenchmarkOversizedInput gives the peak memory of the real program as it refuses each input, and fails above 200 MiB.
func BenchmarkOversizedInput(b *testing.B) {
	dir := b.TempDir()
	program := filepath.Join(dir, "statedoctor")
	if output, err := exec.Command("go", "build", "-o", program, ".").CombinedOutput(); err != nil {
		b.Fatalf("%v: %s", err, output)
	}
	repeat := func(text string) func() string {
		block := strings.Repeat(text, 4096)
		return func() string { return block }
	}
	raw := make([]byte, 3000)
	random := func() string {
		_, _ = rand.Read(raw)
		return `{"id":"` + base64.StdEncoding.EncodeToString(raw) + `"},`
	}
	records := repeat(`{"id":"` + strings.Repeat("a", 500) + `"},`)
	const run = "data/statedoctor/0001-20260101T000000Z"
	must(b, errors.Join(os.MkdirAll(filepath.Join(dir, run), 0o700), os.MkdirAll(filepath.Join(dir, "data/client"), 0o700)))
	must(b, os.WriteFile(filepath.Join(dir, "data/client/state.db"), nil, 0o600))
	const journalStart = `{"version":2,"id":"0001-20260101T000000Z","steps":[`
	for _, c := range []struct {
		name, file, start string
		mib               int
		piece             func() string
		// The file is also piped to the command's input.
		command, says string
	}{
		{"file", "b.json", bundleStart, 520, records, "scan --bundle=b.json", "larger"},
		{"pipe", "b.json", bundleStart, 520, records, "scan --bundle=-", "larger"},
		{"pipe-of-noise", "b.json", bundleStart, 520, random, "scan --bundle=-", "large"},
		{"gzip-bomb", "b.gz", bundleStart, 520, repeat(" "), "scan --bundle=b.gz", "larger"},
		{"gzip-bomb-pipe", "b.gz", bundleStart, 520, records, "scan --bundle=-", "larger"},
		{"one-string", "b.gz", bundleStart + `"`, 400, repeat("x"), "scan --bundle=b.gz", "larger"},
		{"one-list", "b.gz", bundleStart, 400, repeat("{},"), "scan --bundle=b.gz", "larger"},
		{"nesting", "b.gz", bundleStart, 400, repeat("["), "scan --bundle=b.gz", "depth"},
		{"cut-short", "b.gz", bundleStart, 400, records, "scan --bundle=b.gz", "not a whole"},
		{"overwrite", "b.gz", bundleStart, 520, records, "bundle --output=b.gz data", "left alone"},
		{"journal", run + "/journal.json", journalStart, 300, records, "undo data", "larger"},
		{"journal-list", run + "/journal.json", journalStart, 200, repeat("{},"), "undo --list data", "unreadable"},
		{"reports-pipe", "r.json", "[", 300, random, "report -", "large"},
	} {
		b.Run(c.name, func(b *testing.B) {
			path := filepath.Join(dir, c.file)
			writeLarge(b, path, c.start, c.mib, c.piece)
			defer os.Remove(path)
			for b.Loop() {
				input, err := os.Open(path)
				must(b, err)
				cmd := exec.Command(program, strings.Fields(c.command)...)
				cmd.Dir, cmd.Stdin = dir, struct{ io.Reader }{input}
				output, _ := cmd.CombinedOutput()
				input.Close()
				peak := float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
				if b.ReportMetric(peak, "peak-MiB"); peak > 200 || !bytes.Contains(output, []byte(c.says)) {
					b.Fatalf("it took %.0f MiB, and said: %.300s", peak, output)
				}
			}
		})
	}
}
