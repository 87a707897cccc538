package fsutil

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAFolderThatIsSwappedForASymlinkLeadsNowhere(t *testing.T) {
	root := t.TempDir()
	at := func(name string) string { return filepath.Join(root, name) }
	for _, name := range []string{"inside", "outside"} {
		if err := errors.Join(os.MkdirAll(at(name+"/deep"), 0o755), os.WriteFile(at(name+"/deep/file"), nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	parent, err := os.Open(root)
	if err != nil {
		t.Fatal(err)
	}
	defer parent.Close()
	dir, err := OpenDirAt(parent, "inside")
	if err != nil {
		t.Fatal(err)
	}
	defer dir.Close()
	if err := errors.Join(os.Rename(at("inside"), at("moved")), os.Symlink(at("outside"), at("inside")), EmptyDir(dir)); err != nil {
		t.Fatal(err)
	}
	left, _ := os.ReadDir(at("moved"))
	if _, err := os.Stat(at("outside/deep/file")); err != nil || len(left) > 0 {
		t.Errorf("the folder that was opened has %v, and the file outside: %v", left, err)
	}
	if _, err := OpenDirAt(parent, "inside"); err == nil {
		t.Error("the symlink was followed")
	}
}
