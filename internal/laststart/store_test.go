package laststart

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/statedoctor/statedoctor/internal/node"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newStore(t *testing.T) Store { return Store{Root: t.TempDir(), DataDir: t.TempDir()} }

func plant(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	must(t, os.WriteFile(path, []byte(content), 0o600))
}

// The file is frozen: every later release must read it, and keep its fields.
func TestVersion1IsRead(t *testing.T) {
	frozen, err := os.ReadFile("testdata/version-1.json")
	must(t, err)
	s := newStore(t)
	plant(t, s.path(), string(frozen))
	record, err := s.Read()
	must(t, err)
	if record.CountFixes(node.FixApplied) != 2 || record.Poststart.Outcome != node.HookFailed || record.WaitedFor[0] != node.AwaitedLeader {
		t.Errorf("read %+v", record)
	}
	again, err := json.Marshal(record)
	must(t, err)
	if diff := cmp.Diff(strings.TrimSpace(string(frozen)), string(again)); diff != "" {
		t.Error(diff)
	}
}

func TestUnreadableRecordSaysWhy(t *testing.T) {
	for content, want := range map[string]string{
		"": "is damaged", "{}": "is damaged", `{"version":1,"fixes":7}`: "is damaged",
		`{"version":2,"fixes":7}`: "needs a newer statedoctor", strings.Repeat(" ", 2<<20): "larger than",
	} {
		s := newStore(t)
		plant(t, s.path(), content)
		if record, err := s.Read(); record != nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q gives %v, %v; want %q", content, record, err, want)
		}
	}
}
