package text

import (
	"os/exec"
	"strings"
	"testing"
)

func TestPlain(t *testing.T) {
	for in, want := range map[string]string{
		"web café 日本":    "web café 日本",
		"a\x1b[2Jb":      `a\x1b[2Jb`,
		"one\n<3>two":    `one\n<3>two`,
		"\u202egnp.exe":  `\u202egnp.exe`,
		"\u009b1m\xff\r": `\u009b1m\xff\r`,
	} {
		if got := Plain(in); got != want {
			t.Errorf("Plain(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestCommandSurvivesAShell(t *testing.T) {
	words := []string{"plain", "two words", "it's", "$(echo no)", "`echo no`", "a;b", "*", "", "~", "#"}
	out, err := exec.Command("sh", "-c", Command(append([]string{"printf", `%s|`}, words...)...)).Output()
	if want := strings.Join(words, "|") + "|"; err != nil || string(out) != want {
		t.Fatalf("the shell saw %q (%v), want %q", out, err, want)
	}
}

func TestFromFile(t *testing.T) {
	for _, raw := range []string{"a=1", "\ufeffa=1", "\xff\xfea\x00=\x001\x00", "\xfe\xff\x00a\x00=\x001"} {
		if got := string(FromFile([]byte(raw))); got != "a=1" {
			t.Errorf("FromFile(%q) = %q", raw, got)
		}
	}
}
