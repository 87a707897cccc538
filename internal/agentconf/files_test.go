package agentconf

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestChangedSince(t *testing.T) {
	const servers, other = `client { servers = ["a"] }`, `leave_on_interrupt = true`
	type file struct {
		name, content string
		minute        int
	}
	// The agent started at minute 0.
	for name, c := range map[string]struct {
		files   []file
		dirAt   int
		changed string
	}{
		"nothing":                    {[]file{{"a.hcl", other, -1}}, -1, ""},
		"a setting":                  {[]file{{"a.hcl", other, 1}}, -1, "a.hcl"},
		"a file was removed":         {[]file{{"a.hcl", other, -1}}, 1, "."},
		"the servers":                {[]file{{"a.hcl", servers, 1}}, 1, ""},
		"the servers, and a removal": {[]file{{"a.hcl", servers, 1}}, 2, "."},
		"two files of servers":       {[]file{{"a.hcl", servers, 2}, {"b.hcl", servers, 1}}, 2, ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir, started := t.TempDir(), time.Now().Add(-time.Hour)
			touch := func(path string, minute int) {
				if err := os.Chtimes(path, time.Time{}, started.Add(time.Duration(minute)*time.Minute)); err != nil {
					t.Fatal(err)
				}
			}
			for _, f := range c.files {
				if err := os.WriteFile(filepath.Join(dir, f.name), []byte(f.content), 0o600); err != nil {
					t.Fatal(err)
				}
				touch(filepath.Join(dir, f.name), f.minute)
			}
			touch(dir, c.dirAt)
			want := c.changed
			if want != "" {
				want = filepath.Join(dir, want)
			}
			if got := (&Config{Paths: []string{dir}}).ChangedSince(started); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}
