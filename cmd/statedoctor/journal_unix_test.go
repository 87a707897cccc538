//go:build unix

package main

import (
	"fmt"
	"os"
	"regexp"
	"syscall"
	"testing"
)

func TestOnlyTheJournalGetsPriorities(t *testing.T) {
	for name, want := range map[string]string{
		"the journal":    `^(<[3-6]>prestart: .*\n)*<5>prestart: cni.stale-reservation: .*\n(<[3-6]>prestart: .*\n)*$`,
		"another stream": `^(statedoctor prestart: .*\n)+$`,
	} {
		runOnFakeClock(t, name, func(t *testing.T) {
			b := newBench(t, "demo")
			out, err := os.CreateTemp(t.TempDir(), "stdout")
			must(t, err)
			defer out.Close()
			var stat syscall.Stat_t
			must(t, syscall.Stat(out.Name(), &stat))
			if name != "the journal" {
				stat.Ino++
			}
			t.Setenv("JOURNAL_STREAM", fmt.Sprintf("%d:%d", stat.Dev, stat.Ino))

			p := &program{stdout: out, stderr: out, root: b.root, dial: b.network.Dial}
			code := p.run(t.Context(), []string{"prestart"})
			log, err := os.ReadFile(out.Name())
			must(t, err)
			if code != 0 || !regexp.MustCompile(want).Match(log) {
				t.Errorf("exit code %d, and want %s:\n%s", code, want, log)
			}
		})
	}
}
