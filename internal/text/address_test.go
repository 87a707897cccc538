package text

import "testing"

func TestWithoutPassword(t *testing.T) {
	for address, want := range map[string]string{
		"http://host:1/path":           "http://host:1/path",
		"tcp://user:secret@host:1":     "tcp://host:1",
		"user:secret@host:1":           "host:1",
		"https://secret@host":          "https://host",
		"tcp://user:s@e/c?r#e%t@[::1]": "tcp://[::1]",
		"user:sec://ret@host":          "host",
		"unix:///run/user@1/d.sock":    "unix:///run/user@1/d.sock",
		"unix://user:secret@/d.sock":   "unix:///d.sock",
	} {
		if got := WithoutPassword(address); got != want {
			t.Errorf("%s: got %s, want %s", address, got, want)
		}
	}
}
