package settings

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

const sample = `# Observing since Monday.
dry_run = true # for now
skip    = ["start.vault", "db.bloated"]
allow   = "cni.broken-sandbox"
config  = ["/etc/nomad", "/etc/nomad extra"]
budget  = "2s"
`

func file(t *testing.T, content string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "settings.hcl")
	if err := os.WriteFile(name, []byte(content), 0o640); err != nil {
		t.Fatal(err)
	}
	return name
}

func savedForms(content string) map[string]string {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(content, "\n", "\r\n"))
	return map[string]string{
		"clean": content, "BOM": "\ufeff" + content, "CRLF": strings.ReplaceAll(content, "\n", "\r\n"), "CR": strings.ReplaceAll(content, "\n", "\r"),
		"UTF-16": utf16, "no last newline": strings.TrimSpace(content), "dash": strings.Replace(content, "dry_run", "dry-run", 1),
		"quoted": strings.Replace(content, "true", `"True"`, 1), "one string": strings.Replace(content, `vault", "`, "vault, ", 1),
	}
}

func TestEverySavedFormReadsAlike(t *testing.T) {
	want := Settings{
		DryRun: true, Skip: []string{"start.vault", "db.bloated"}, Allow: []string{"cni.broken-sandbox"},
		Config: []string{"/etc/nomad", "/etc/nomad extra"}, Budget: "2s",
	}
	for form, content := range savedForms(sample) {
		name := file(t, content)
		got, err := Read(name)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", form, err, diff)
		}
		changed, err := SetDryRun(name, false)
		got, _ = Read(name)
		if got.DryRun = !got.DryRun; !changed || err != nil || !cmp.Equal(want, got) {
			t.Errorf("%s: turning on gives %t, %v, %+v", form, changed, err, got)
		}
	}
	if again, err := Read(file(t, strings.Join(want.Lines(), "\n"))); err != nil || !cmp.Equal(want, again) {
		t.Errorf("Lines reads back as %+v, %v", again, err)
	}
}

func TestAMistakeMeansObserving(t *testing.T) {
	const secret, on = "hunter2", "dry_run = false\n"
	for content, want := range map[string]string{
		"":                                           "does not set dry_run",
		"# dry_run = true":                           "does not set dry_run",
		"dryrun = true":                              "line 1: dryrun is not a setting",
		"dry_run = yes":                              "line 1, column 11 is not valid HCL",
		"dry_run: true":                              "not valid HCL",
		"dry_run = 0":                                "must be true or false",
		"dry_run = true\n" + on:                      "line 2: dry_run is already set on line 1",
		on + "skip =":                                "line 2 has no value",
		on + `skip = ["start.valt"]`:                 `"start.valt", which is not a check`,
		on + `skip = [“start.vault”]`:                "line 2",
		on + `skip = ["start.vault"`:                 "not valid HCL",
		on + `only = ""`:                             "only is empty",
		on + `only = []`:                             "line 2: only is an empty list",
		on + "only = [\n  # \"start.vault\",\n]":     "only is an empty list",
		on + `only = [""]`:                           "only is empty",
		on + `only = [" "]`:                          "only is empty",
		on + `only = [","]`:                          "not a check",
		on + `only = "[]"`:                           "not a check",
		on + `only = [[]]`:                           "double quotes",
		on + `only {}`:                               "double quotes",
		on + `config = "nomad.d"`:                    "starts with /",
		on + `budget = 3`:                            "double quotes",
		on + `budget = "3"`:                          `such as "30s"`,
		on + `hooks { skip = [] }`:                   "hooks is not a setting",
		on + `token = "` + secret + `"`:              "belongs in " + TokenPath,
		on + `address = ` + secret:                   "line 2",
		on + `unit = "\400"`:                         "not valid HCL",
		on + "/* skip = []":                          "not valid HCL",
		on + "only = " + strings.Repeat("[", 60_000): "nested more than",
		on + strings.Repeat("#", maxBytes):           "larger than",
	} {
		name := file(t, content)
		s, err := Read(name)
		if !s.DryRun || err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), secret) {
			t.Errorf("%.60q gives dry_run %t and %v; want %q", content, s.DryRun, err, want)
		}
		if !errors.Is(err, ErrNoMode) {
			_, err = SetDryRun(name, false)
			if after, _ := os.ReadFile(name); err == nil || string(after) != content {
				t.Errorf("%.60q was edited: %v", content, err)
			}
		}
	}
}

func TestAnEmptyListThatMeansNoneIsNoMistake(t *testing.T) {
	if s, err := Read(file(t, "dry_run = false\nskip = []\nallow = []\n")); s.DryRun || err != nil {
		t.Errorf("%+v, %v", s, err)
	}
}

func TestNoPartOfAnObservingFileRepairs(t *testing.T) {
	for i := range sample {
		for _, content := range []string{sample[:i], sample[i:], sample[:i] + sample[i+1:]} {
			if s, err := Read(file(t, content)); !s.DryRun {
				t.Fatalf("%q repairs (%v)", content, err)
			}
		}
	}
}

func TestOnlyAnAbsentFileIsNoMistake(t *testing.T) {
	dir := t.TempDir()
	link := filepath.Join(dir, "link")
	if s, err := Read(link); s.DryRun || err != nil {
		t.Errorf("no file gives %+v, %v", s, err)
	}
	if err := os.Symlink("gone", link); err != nil {
		t.Skip(err)
	}
	for _, name := range []string{link, dir} {
		if s, err := Read(name); !s.DryRun || err == nil {
			t.Errorf("%s gives %+v, %v", name, s, err)
		}
	}
}

func TestSetDryRunChangesOnlyThat(t *testing.T) {
	set := func(name string, dryRun, wantChanged bool) string {
		t.Helper()
		changed, err := SetDryRun(name, dryRun)
		if s, readErr := Read(name); changed != wantChanged || err != nil || readErr != nil || s.DryRun != dryRun {
			t.Fatalf("setting %t gives %t, %v, and then %+v, %v", dryRun, changed, err, s, readErr)
		}
		content, _ := os.ReadFile(name)
		return string(content)
	}
	fresh := filepath.Join(t.TempDir(), "statedoctor", "settings.hcl")
	set(fresh, false, false)
	created := set(fresh, true, true)
	set(fresh, true, false)
	var examples string
	for line := range strings.Lines(created) {
		if strings.Contains(line, "= ") {
			examples += strings.TrimPrefix(line, "# ")
		}
	}
	if s, err := Read(file(t, examples)); err != nil || s.Allow == nil {
		t.Errorf("the new file's examples give %+v, %v", s, err)
	}

	name := file(t, sample)
	if got := set(name, false, true); got != strings.Replace(sample, "true", "false", 1) {
		t.Errorf("the file is now:\n%s", got)
	}
	if info, err := os.Stat(name); err != nil || info.Mode().Perm() != 0o640 {
		t.Errorf("its mode is now %v, %v", info.Mode(), err)
	}
	set(file(t, `config = "/etc/nomad"`), false, true)
}
