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
	if u := Freeable(t.Context(), dir); u.Bytes>>20 != 1 || u.Inodes != 4 || u.Partial || u.Largest != dir+"/own" {
		t.Errorf("got %+v", u)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if !Freeable(ended, dir).Partial {
		t.Error("a count that was cut short is called whole")
	}
}
