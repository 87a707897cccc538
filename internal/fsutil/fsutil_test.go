package fsutil

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAFailedWriteKeepsTheOldFileAndLeavesNoLitter(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "f")
	if err := WriteFile(path, 0o640, []byte("old")); err != nil {
		t.Fatal(err)
	}
	broken := errors.New("broken")
	err := WriteAtomic(path, 0o600, func(w io.Writer) error {
		_, _ = io.WriteString(w, strings.Repeat("new", 1<<16))
		return broken
	})
	content, _ := os.ReadFile(path)
	entries, _ := os.ReadDir(dir)
	if !errors.Is(err, broken) || string(content) != "old" || len(entries) != 1 {
		t.Fatalf("error %v, content %q, entries %v", err, content, entries)
	}
}

func TestReadAllStopsAtItsLimit(t *testing.T) {
	if data, err := ReadAll(strings.NewReader("1234"), "input", 4); err != nil || len(data) != 4 {
		t.Errorf("at the limit: %q, %v", data, err)
	}
	if _, err := ReadAll(strings.NewReader("12345"), "input", 4); err == nil || !strings.Contains(err.Error(), "input is larger") {
		t.Errorf("past the limit: %v", err)
	}
}
