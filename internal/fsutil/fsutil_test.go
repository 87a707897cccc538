package fsutil

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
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

func TestRestoreFileClearsAwayWhatAKilledRunLeft(t *testing.T) {
	dir := t.TempDir()
	saved := SavedFile{Path: filepath.Join(dir, "f"), Content: []byte("saved"), Mode: 0o640, UID: -1, ModTime: time.Unix(1e9, 0)}
	killed, err := newOnlyTemp(saved.Path)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(killed.Close(), RestoreFile(saved)); err != nil {
		t.Fatal(err)
	}
	got, err := ReadSmall(saved.Path)
	entries, _ := os.ReadDir(dir)
	if err != nil || string(got.Content) != "saved" || got.Mode != saved.Mode || !got.ModTime.Equal(saved.ModTime) || len(entries) != 1 {
		t.Fatalf("error %v, file %+v, entries %v", err, got, entries)
	}
}

func TestRemoveTempsTakesOnlyThoseOfItsTarget(t *testing.T) {
	dir := t.TempDir()
	var names []string
	for _, target := range []string{"a", "a", "ab"} {
		temp, err := NewTemp(filepath.Join(dir, target))
		if err != nil {
			t.Fatal(err)
		}
		names = append(names, filepath.Base(temp.Name()))
		temp.Close()
	}
	err := RemoveTemps(filepath.Join(dir, "a"))
	if entries, _ := os.ReadDir(dir); err != nil || len(entries) != 1 || entries[0].Name() != names[2] {
		t.Fatalf("error %v, entries %v of %v", err, entries, names)
	}
}
