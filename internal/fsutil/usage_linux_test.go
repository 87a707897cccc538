package fsutil

import (
	"context"
	"crypto/rand"
	"errors"
	"os"
	"testing"
)

func TestFreeableCountsOnlyWhatDeletingGivesBack(t *testing.T) {
	dir, outside, content := t.TempDir(), t.TempDir()+"/file", make([]byte, 1<<20)
	_, _ = rand.Read(content)
	if err := errors.Join(
		os.WriteFile(dir+"/own", content, 0o600), os.WriteFile(outside, content, 0o600),
		os.Link(outside, dir+"/linked"), os.Symlink(outside, dir+"/symlink"),
		os.WriteFile(dir+"/sparse", nil, 0o600), os.Truncate(dir+"/sparse", 1<<30),
	); err != nil {
		t.Fatal(err)
	}
	if bytes, inodes, whole := Freeable(t.Context(), dir); bytes>>20 != 1 || inodes != 4 || !whole {
		t.Errorf("got %d bytes, %d inodes, whole: %t", bytes, inodes, whole)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, whole := Freeable(ended, dir); whole {
		t.Error("a count that was cut short is called whole")
	}
}
