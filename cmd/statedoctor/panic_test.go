package main

import (
	"strings"
	"testing"
)

// panickyWriter panics in its first writes.
type panickyWriter struct {
	strings.Builder
	panics int
}

func (w *panickyWriter) Write(p []byte) (int, error) {
	if w.panics--; w.panics >= 0 {
		panic("planted")
	}
	return w.Builder.Write(p)
}

func TestAPanicOnTheMainGoroutineDoesNotFailAHook(t *testing.T) {
	for _, hook := range []string{"prestart", "poststart"} {
		// Help is written on the main goroutine, and so is the log of an error.
		for _, panics := range []int{1, 1000} {
			var stderr strings.Builder
			stdout := &panickyWriter{panics: panics}
			code := (&program{stdout: stdout, stderr: &stderr}).run(t.Context(), []string{hook, "--help"})
			if said := stdout.String() + stderr.String(); code != 0 || !strings.Contains(said, "internal error") || !strings.Contains(said, "planted") {
				t.Errorf("%s with %d panics: exit %d, and %q", hook, panics, code, said)
			}
		}
	}
}
