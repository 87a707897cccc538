package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.etcd.io/bbolt"

	"github.com/statedoctor/statedoctor/checks"
)

// boltFile makes a bbolt database that holds value at path.
func boltFile(t *testing.T, name, value string, path ...string) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), name)
	db, err := bbolt.Open(file, 0o600, nil)
	must(t, err)
	must(t, db.Update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucket([]byte(path[0]))
		for _, inner := range path[1 : len(path)-1] {
			must(t, err)
			bucket, err = bucket.CreateBucket([]byte(inner))
		}
		must(t, err)
		if path[0] == "logs" {
			_, err = tx.CreateBucket([]byte("conf"))
			must(t, err)
		}
		return bucket.Put([]byte(path[len(path)-1]), []byte(value))
	}))
	must(t, db.Close())
	return file
}

func TestBadInputGetsOneLineAndChangesNothing(t *testing.T) {
	b := newBench(t, "demo")
	b.write(b.path("broken.hcl"), "client {\n  enabled = \n")
	b.write(b.path("token.json"), `{"SecretID": "x"}`)
	b.write(b.path("notes.txt"), strings.Repeat("These are not the pages you are looking for.\n", 500))
	before := b.files()
	for says, args := range map[string][]string{
		"does not exist":           {b.path("var/lib/nomda")},
		"no state.db or client-id": {b.path("etc")},
		"broken.hcl: line":         {"--config", b.path("broken.hcl")},
		"no such file":             {"--config", b.path("absent.hcl")},
		"no token file":            {"--token-file", b.path("absent")},
		"secret ID and nothing":    {"--token-file", b.path("token.json")},
		"TLS files":                {"--ca-cert", b.path("absent.pem")},
		"not defined: -frobnicate": {"--frobnicate"},
		"--timeout is 0s":          {"--timeout=0s"},
		"is not a state.db":        {b.path("notes.txt")},
		"Raft log":                 {boltFile(t, "raft.db", "x", "logs", "1")},
		"Nomad 0.8":                {boltFile(t, "state.db", "\x80", "allocations", b.ID, "immutable")},
		"schema newer":             {boltFile(t, "state.db", "4", "meta", "version")},
		"another program's":        {boltFile(t, "etcd.db", "x", "key", "k")},
	} {
		t.Run(says, func(t *testing.T) {
			b := *b
			b.t = t
			for _, command := range [][]string{{"scan"}, {"repair", "--yes"}} {
				result := b.run(append(command, args...)...).exits(3, says)
				if strings.Count(result.stderr, "\n") != 1 || result.stdout != "" {
					t.Errorf("not one line:\n%s%s", result.stdout, result.stderr)
				}
			}
			if d := b.run(append([]string{"scan", "--format", "json"}, args...)...).exits(3).document(); d.Schema != 1 || !strings.Contains(d.Error, says) {
				t.Errorf("JSON: %+v", d)
			}
		})
	}
	b.run("scan", "--format=yaml").exits(3, "must be one of")
	b.run("scna").exits(3, `no command "scna"`)
	b.untouched(before)
}

func TestMovedDirectoriesAreFollowed(t *testing.T) {
	b := newBench(t, "demo")
	must(t, os.Rename(filepath.Dir(b.stateDB()), b.path("state")))
	b.write(b.path("etc/nomad.d/moved.json"), "\ufeff{\r\n\"client\": {\"state_dir\": \"/state/\"}}\r\n")
	b.finds(demoFaults...)
	b.run("repair", "--yes", b.dataDir()+"/").exits(0)
	b.run("undo", b.path("state")).exits(0, "is undone")
}

func TestEveryCheckIsExplainedAndEveryHelpFits(t *testing.T) {
	b := newBench(t, "demo")
	outputs := []outcome{b.run("--help").exits(0, "prestart"), b.run("explain").exits(0), b.run("version").exits(0, "statedoctor")}
	for _, check := range checks.All() {
		if check.Title == "" || check.Finds == "" || check.Fixes == "" {
			t.Errorf("%s is not fully described", check.ID)
		}
		outputs = append(outputs, b.run("explain", check.ID).exits(0, check.Title, check.Fixes))
	}
	for _, command := range new(program).app().Commands {
		outputs = append(outputs, b.run(command.Name, "somewhere", "--help").exits(0, "statedoctor "+command.Name))
	}
	for _, output := range outputs {
		for line := range strings.Lines(output.stdout) {
			if len(line) > 81 {
				t.Errorf("wider than 80 columns: %q", line)
			}
		}
	}
}
