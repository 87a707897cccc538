package validate

import (
	"os"
	"path/filepath"
	"testing"
)

func TestReleaseRunsNoOtherProgram(t *testing.T) {
	script, mark := filepath.Join(t.TempDir(), "nomad"), filepath.Join(t.TempDir(), "ran")
	if err := os.WriteFile(script, []byte("#!/bin/sh\n: > "+mark+"\necho Nomad v1.9.7\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	if release, err := Release(t.Context(), script); err == nil {
		t.Errorf("a script has release %q", release)
	}
	if _, err := os.Stat(mark); err == nil {
		t.Error("the script was run")
	}
}
