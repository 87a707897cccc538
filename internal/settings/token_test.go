package settings

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const secretID = "8a6f2c1e-77b0-4d3a-9c55-0e1f2a3b4c5d"

func tokenFile(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestTokensAsPeopleTypeThem(t *testing.T) {
	for _, form := range []string{"ID", "ID\n", "\ufeffID\r\n", " \tID \n\n", `"ID"`, "'ID'\n", "“ID”", "‘ID’", "„ID“", "«\u00a0ID\u00a0»", "`ID`", `"'ID'"`, `" ID "`, "ID\u200b"} {
		typed := strings.Replace(form, "ID", secretID, 1)
		if got, err := CleanToken(typed); got != secretID || err != nil {
			t.Errorf("%q gives %q, %v", form, got, err)
		}
		if got, err := ReadToken(tokenFile(t, typed)); got != secretID || err != nil {
			t.Errorf("a file of %q gives %q, %v", form, got, err)
		}
	}
}

func TestWhatIsNoTokenIsNamedButNotRepeated(t *testing.T) {
	for form, cause := range map[string]string{
		`{"SecretID": "ID"}`:                "JSON",
		"Accessor ID = x\nSecret ID = ID\n": "more than one line",
		`NOMAD_TOKEN="ID"`:                  "an =",
		"Bearer ID":                         "a space",
		`ID"x`:                              "a character",
		"ID–x":                              "a character",
		"ID\x00":                            "a character",
	} {
		got, err := ReadToken(tokenFile(t, strings.ReplaceAll(form, "ID", secretID)))
		if got != "" || err == nil || !strings.Contains(err.Error(), "but has "+cause) || strings.Contains(err.Error(), secretID[:8]) {
			t.Errorf("%q gives %q, %v", form, got, err)
		}
	}
	if _, err := ReadToken(filepath.Join(t.TempDir(), "absent")); !errors.Is(err, ErrNoTokenFile) {
		t.Errorf("an absent file gives %v", err)
	}
}
