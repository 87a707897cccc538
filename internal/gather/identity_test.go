package gather

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/statedoctor/statedoctor/internal/node"
)

func TestAFailedReadSaysNothingOfTheID(t *testing.T) {
	dir := t.TempDir()
	loop, large := filepath.Join(dir, "loop"), filepath.Join(dir, "large")
	if err := os.Symlink(loop, loop); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(large, []byte(strings.Repeat("x", 5000)), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]node.IDState{loop: node.IDUnreadable, large: node.IDMalformed, dir: node.IDMalformed, dir + "/none": node.IDMissing} {
		if _, got := readUUID(path); got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
}
