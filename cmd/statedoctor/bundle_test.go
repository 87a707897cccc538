package main

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/statedoctor/statedoctor/fixtures"
	"github.com/statedoctor/statedoctor/internal/bundle"
	"github.com/statedoctor/statedoctor/internal/damage"
	"github.com/statedoctor/statedoctor/internal/report"
)

// firstBundle is the demo node as version 1 saved it. Never write it again.
const firstBundle = "testdata/bundle-v1.json"

func contentOf(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

func asUTF16(t *testing.T, s string) string {
	t.Helper()
	encoded, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
	must(t, err)
	return encoded
}

func TestBundleGivesTheSameAnswersElsewhere(t *testing.T) {
	faults := map[string]func(*bench, *damage.DB, string){
		"as captured":  func(*bench, *damage.DB, string) {},
		"no server":    func(b *bench, _ *damage.DB, _ string) { b.outage() },
		"garbled":      func(_ *bench, db *damage.DB, id string) { db.Garble("allocations", id, "alloc") },
		"missing":      func(_ *bench, db *damage.DB, id string) { db.Delete("allocations", id) },
		"no schema":    func(_ *bench, db *damage.DB, _ string) { db.Delete("meta", "version") },
		"bad freelist": func(_ *bench, db *damage.DB, _ string) { db.Zero(db.Freelist()) },
		"bad leaf":     func(_ *bench, db *damage.DB, id string) { db.Zero(db.Leaf("allocations", id, "alloc")) },
		"no state.db":  func(b *bench, _ *damage.DB, _ string) { must(b.t, os.Remove(b.stateDB())) },
	}
	laptop := newBench(t, "1.3.14")
	laptop.outage()
	same := func(t *testing.T, b *bench) {
		file := b.path("node.json.gz")
		b.run("bundle", "-o", file).exits(0, "statedoctor scan --bundle="+file)
		for _, command := range []string{"scan", "allocs"} {
			here, there := b.run(command, "--verbose"), laptop.run(command, "--verbose", "--bundle", file)
			// The last line is the next command, which for a bundle names the directory or the file.
			next := map[string]string{"scan": "statedoctor repair", "allocs": "statedoctor show"}[command]
			here.stdout, _, _ = strings.Cut(here.stdout, next)
			there.stdout, _, _ = strings.Cut(there.stdout, next)
			if diff := cmp.Diff(here.stdout, there.stdout); diff != "" || here.code != there.code {
				t.Errorf("%s exits %d and %d (-node +bundle):\n%s%s", command, here.code, there.code, diff, there.stderr)
			}
		}
	}
	for _, name := range fixtures.Names() {
		t.Run(name, func(t *testing.T) { same(t, newBench(t, name)) })
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, "demo")
			fault(b, damage.Open(t, b.stateDB()), b.Allocs["healthy"])
			same(t, b)
		})
	}
}

// walkJSON calls visit for every value below a decoded JSON value, with a function that replaces it.
func walkJSON(path string, value any, visit func(path string, value any, set func(any))) {
	switch parent := value.(type) {
	case map[string]any:
		for key, child := range parent {
			visit(path+"/"+key, child, func(v any) { parent[key] = v })
			walkJSON(path+"/"+key, child, visit)
		}
	case []any:
		for i, child := range parent {
			visit(fmt.Sprint(path, "/", i), child, func(v any) { parent[i] = v })
			walkJSON(fmt.Sprint(path, "/", i), child, visit)
		}
	}
}

func TestFirstBundleStillOpens(t *testing.T) {
	b, original := newBench(t, "demo"), contentOf(t, firstBundle)
	for _, b.stdin = range []string{original, "\ufeff" + strings.ReplaceAll(original, "\n", "\r\n"), asUTF16(t, original)} {
		got := found(b.run("scan", "--bundle=-", "--format=json").exits(report.ExitFindings).document())
		for _, check := range demoFaults {
			if !slices.Contains(got, check) {
				t.Errorf("%s is not among %v", check, got)
			}
		}
	}

	// A renamed field would be dropped without a word.
	node, err := bundle.Read(strings.NewReader(original))
	must(t, err)
	var rewritten strings.Builder
	must(t, bundle.Write(&rewritten, node, false))
	var then, now any
	must(t, json.Unmarshal([]byte(original), &then))
	must(t, json.Unmarshal([]byte(rewritten.String()), &now))
	kept := map[string]bool{}
	walkJSON("", now, func(path string, _ any, _ func(any)) { kept[path] = true })
	walkJSON("", then, func(path string, _ any, _ func(any)) {
		if !kept[path] {
			t.Errorf("%s is no longer read", path)
		}
	})
}

func TestBundleWithAnyPartMissingDoesNotCrash(t *testing.T) {
	if testing.Short() {
		t.Skip("reads a bundle once for each of its fields")
	}
	b := newBench(t, "demo")
	var whole any
	must(t, json.Unmarshal([]byte(contentOf(t, firstBundle)), &whole))
	walkJSON("", whole, func(path string, value any, set func(any)) {
		switch value.(type) {
		case string, float64, bool:
			// It would be read as a zero. Only a null can be followed into nothing.
			return
		}
		set(nil)
		defer set(value)
		holed, err := json.Marshal(whole)
		must(t, err)
		b.stdin = string(holed)
		for _, command := range []string{"scan", "allocs"} {
			if o := b.run(command, "--bundle=-"); o.code == report.ExitCannotRun && !strings.Contains(o.stderr, "statedoctor bundle") {
				t.Errorf("%s without %s: %s", command, path, o.stderr)
			}
		}
	})
}

func TestBadBundlesAreRefused(t *testing.T) {
	b, good := newBench(t, "demo"), contentOf(t, firstBundle)
	b.run("bundle", "-o", b.path("good.gz")).exits(0)
	packed := contentOf(t, b.path("good.gz"))
	for _, bad := range []struct{ content, says string }{
		{"", "empty"},
		{good[:len(good)/2], "not a whole"},
		{good + good, "more follows"},
		{packed[:len(packed)-4], "not a whole"},
		{packed[:len(packed)-8] + "12345678", "checksum"},
		{packed[:3], "not a whole"},
		{contentOf(t, b.stateDB()), "not a whole"},
		{b.run("scan", "--format=json").stdout, "not a statedoctor bundle"},
		{`{"format": "statedoctor-bundle", "version": 1}`, "a part is missing"},
		{`{"format": "statedoctor-bundle", "version": 2, "evidence": []}`, "needs a newer statedoctor"},
		{strings.Repeat("[", 1<<20), "max depth"},
	} {
		b.write(b.path("bad"), bad.content)
		b.run("scan", "--bundle", b.path("bad")).isPlain().exits(report.ExitCannotRun, b.path("bad"), bad.says)
	}
	b.run("scan", "--bundle", b.path("absent")).exits(report.ExitCannotRun, "no such file")
	b.run("scan", "--bundle", firstBundle, b.dataDir()).exits(report.ExitCannotRun, "with DIR or --live")
	b.run("show", "1", "--bundle", firstBundle, "--show-secrets").exits(report.ExitCannotRun, "holds no secrets")
}

func TestBundleReplacesOnlyABundle(t *testing.T) {
	b := newBench(t, "demo")
	before := b.files()
	b.run("bundle").exits(report.ExitCannotRun, "needs --output")
	b.run("bundle", "-o", b.stateDB()).exits(report.ExitCannotRun, "left alone")
	b.run("bundle", "-o", b.dataDir()).exits(report.ExitCannotRun, "left alone")
	b.untouched(before)
	for range 2 {
		b.run("bundle", "-o", b.path("node.json")).exits(0, "5 allocations")
	}
	if mode := b.files()["/node.json"]; !strings.HasPrefix(mode, "-rw------- ") {
		t.Errorf("the bundle is %s", mode)
	}
}
